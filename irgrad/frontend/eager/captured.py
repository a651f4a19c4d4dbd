"""A recorded piece of code, as eager mode calls it."""

from __future__ import annotations

from collections.abc import Sequence

from irgrad.dialects.errors import IRError
from irgrad.frontend.eager.graph import Node, apply_rule, edge_of, nodes_behind, tensor_of
from irgrad.frontend.eager.pullback import Flags, rule_for
from irgrad.frontend.eager.template import Template
from irgrad.frontend.eager.trace import Slot, loose, record
from irgrad.frontend.eager.writes import set_slot, write
from irgrad.frontend.generator import process_generator
from irgrad.frontend.tensor import Tensor


class Captured:
    """Its template takes the arguments, the `implicit` tensors, and a random state if it draws.

    The results are the outputs, and then the new values of the inputs that it assigns to.
    """

    def __init__(
        self,
        template: Template,
        wanted: tuple[int, ...],
        passing: Flags,
        implicit: Sequence[Tensor],
        draws: int,
        differentiated: Sequence[Tensor],
    ) -> None:
        self.template, self.implicit, self.draws = template, implicit, draws
        self.passing = passing
        self.rule = rule_for(template, wanted, passing) if wanted and any(passing) else None
        self.output_count = len(passing) - len(template.updates)
        self._differentiated = differentiated
        self._recorded = [(x.spec, x.stop_gradient) for x in implicit]

    def is_current(self) -> bool:
        """Whether the implicit tensors are still as they were recorded."""
        return [(x.spec, x.stop_gradient) for x in self.implicit] == self._recorded

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The arguments must have the specs and the `stop_gradient` flags that were recorded."""
        if self.implicit:
            tensors = [*tensors, *self.implicit]
        if self._differentiated:
            self._require_inner_paths(tensors)
        operands = [tensor._slot for tensor in tensors]
        if self.draws:
            operands.append(loose(process_generator.reserve_draws(self.draws)))
        if self.rule is None:
            results, node = record(self.template, operands), None
        else:
            results, node = apply_rule(self.rule, tensors, operands)
        if len(self.passing) == self.output_count == 1:
            return [tensor_of(results[0], None if node is None else (node, 0))]
        for old, new in self.template.updates:
            self._update(tensors[old], results[new], node if self.passing[new] else None, new)
        return [
            tensor_of(results[at], (node, at) if node and self.passing[at] else None)
            for at in range(self.output_count)
        ]

    @staticmethod
    def _update(tensor: Tensor, slot: Slot, node: Node | None, at: int) -> None:
        if node is None and tensor._origin is None and slot.spec is tensor.spec:
            set_slot(tensor, slot)
        else:
            write(tensor, tensor_of(slot, None if node is None else (node, at)))

    def _require_inner_paths(self, tensors: Sequence[Tensor]) -> None:
        """The recorded gradients know nothing of how one input came from another."""
        targets = set(map(edge_of, self._differentiated))
        for node in nodes_behind([edge_of(x) for x in tensors if not x.stop_gradient]):
            if not targets.isdisjoint(node.edges or ()):
                raise IRError(
                    "a gradient inside a function that is recorded whole is taken by a tensor from "
                    "which an input of the function was computed: compute that input inside too"
                ).at(self.template.location)
