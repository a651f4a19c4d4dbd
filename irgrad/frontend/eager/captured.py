"""A recorded piece of code, as eager mode calls it."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from irgrad.dialects.errors import IRError
from irgrad.frontend.eager.graph import Node, apply_rule, edge_of, nodes_behind, tensor_of
from irgrad.frontend.eager.pullback import Flags, rule_for
from irgrad.frontend.eager.template import Template
from irgrad.frontend.eager.trace import Slot, loose, record
from irgrad.frontend.eager.writes import set_slot, write
from irgrad.frontend.generator import process_generator
from irgrad.frontend.tensor import Tensor

_slot_of = attrgetter("_slot")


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
        (self.rule.forward if self.rule else template).is_users = True
        self._is_single = len(passing) == self.output_count == 1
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
        operands = [*map(_slot_of, tensors)]
        if self.draws:
            operands.append(loose(process_generator.reserve_draws(self.draws)))
        if self.rule is None:
            results, node = record(self.template, operands), None
        else:
            results, node = apply_rule(self.rule, tensors, operands)
        if self._is_single:
            return [tensor_of(results[0], None if node is None else (node, 0))]
        try:
            self._assign(tensors, results, node)
        except KeyboardInterrupt:  # an optimizer must not update only some of its tensors
            self._assign(tensors, results, node)
            raise
        return [
            tensor_of(results[at], (node, at) if node and self.passing[at] else None)
            for at in range(self.output_count)
        ]

    def _assign(self, tensors: Sequence[Tensor], results: list[Slot], node: Node | None) -> None:
        for old, new in self.template.updates:
            tensor, slot = tensors[old], results[new]
            if node is None and tensor._origin is None and slot.spec is tensor.spec:
                set_slot(tensor, slot)
            else:
                write(tensor, tensor_of(slot, (node, new) if node and self.passing[new] else None))

    def _require_inner_paths(self, tensors: Sequence[Tensor]) -> None:
        """The recorded gradients know nothing of how one input came from another."""
        targets = set(map(edge_of, self._differentiated))
        for node in nodes_behind([edge_of(x) for x in tensors if not x.stop_gradient]):
            if not targets.isdisjoint(node.edges or ()):
                raise IRError(
                    "a gradient inside a function that is recorded whole is taken by a tensor from "
                    "which an input of the function was computed: compute that input inside too"
                ).at(self.template.location)
