"""The graph that `backward` walks, and the calls on tensors that add to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, TypeAlias

from irgrad.dialects.errors import IRError, ShapeError
from irgrad.frontend.eager.primitives import Rows
from irgrad.frontend.eager.pullback import Differentiable, Flags, rule_for
from irgrad.frontend.eager.template import Template
from irgrad.frontend.eager.trace import Slot, record
from irgrad.frontend.mode import thread
from irgrad.frontend.tensor import Tensor

Edge: TypeAlias = "Tensor | tuple[Node, int]"
"""Where a gradient goes: to a leaf, or to one result of a node."""
Hook = Callable[[Tensor], Any]

_numbers = count()
_new = object.__new__


class FreedGraphError(IRError, RuntimeError, SystemError):
    """A backward pass meets a node that an earlier one has freed. Paddle raises `SystemError`."""


def tensor_of(slot: Slot, origin: Edge | None = None) -> Tensor:
    """An eager tensor. With an `origin` it has a gradient, which goes there."""
    tensor = _new(Tensor)
    tensor._slot = slot
    tensor.spec = slot.spec
    tensor._origin = origin
    tensor.stop_gradient = origin is None
    return tensor


def edge_of(tensor: Tensor) -> Edge:
    return tensor if tensor._origin is None else tensor._origin


class Node:
    """One call. Later nodes have higher numbers. `edges` is None once the node is freed."""

    hooks: dict[int, dict[Any, Hook]] | None = None
    saved: Any = None
    """The slots that a `CallNode` keeps for its pullback."""

    def __init__(self, edges: list[Edge], result_count: int) -> None:
        self.edges: list[Edge] | None = edges
        self.number, self._result_count = next(_numbers), result_count

    @property
    def result_count(self) -> int:
        return self._result_count

    def pull_tensors(self, cotangents: list[Any], wanted: Flags | None) -> list[Any]:
        """What goes along each edge, or None. Each is recorded as any other call would be."""
        raise NotImplementedError

    def pull_slots(self, cotangents: list[Any], wanted: Flags | None) -> list[Any]:
        """As `pull_tensors`, on slots, for a pass that makes no graph of its own."""
        tensors = [None if slot is None else tensor_of(slot) for slot in cotangents]
        return [None if y is None else y._slot for y in self.pull_tensors(tensors, wanted)]

    def free(self) -> None:
        self.edges = self.saved = None

    def freed_error(self) -> FreedGraphError:
        return FreedGraphError(
            "an earlier backward pass has freed the graph here: "
            "pass retain_graph=True to that one, to go through it a second time"
        )


class Packed:
    """Stands for a list of slots, each of which the thread's saving hooks have taken over."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        assert thread.saving_hooks is not None
        pack, self._unpack = hooks = thread.saving_hooks
        self._specs, thread.saving_hooks = [slot.spec for slot in slots], None
        try:
            self._items = [pack(tensor_of(slot)) for slot in slots]
        finally:
            thread.saving_hooks = hooks

    def __getitem__(self, at: int) -> Slot:
        tensor = self._unpack(self._items[at])
        if not isinstance(tensor, Tensor) or tensor.spec != self._specs[at]:
            raise ShapeError(f"unpack_hook must give back {self._specs[at]}, but gives {tensor!r}")
        return tensor._slot


class CallNode(Node):
    def __init__(self, rule: Differentiable, edges: list[Edge], saved: Any) -> None:
        self.rule = rule
        self.edges = edges
        self.saved = saved
        self.number = next(_numbers)

    @property
    def result_count(self) -> int:
        return len(self.rule.passing)

    def pull_slots(self, cotangents: list[Any], wanted: Flags | None) -> list[Any]:
        rule, saved = self.rule, self.saved
        if len(cotangents) == 1:
            pullback = rule.pullback((True,), wanted, True)
        else:
            pullback = rule.pullback(tuple([x is not None for x in cotangents]), wanted, True)
            cotangents = [x for x in cotangents if x is not None]
        results = record(pullback.template, [*map(saved.__getitem__, pullback.takes), *cotangents])
        found: list[Any] = [None] * len(rule.wanted)
        for edge, at, is_rows in pullback.gives:
            if is_rows:
                found[edge] = Rows(rule.forward.inputs[rule.wanted[edge]], results[at : at + 2])
            else:
                found[edge] = results[at]
        return found

    def pull_tensors(self, cotangents: list[Any], wanted: Flags | None) -> list[Any]:
        pullback = self.rule.pullback(tuple([x is not None for x in cotangents]), wanted, False)
        operands = [*map(self._saved, pullback.takes), *(x for x in cotangents if x is not None)]
        results = apply(pullback.template, operands)
        found: list[Any] = [None] * len(self.rule.wanted)
        for edge, at, _ in pullback.gives:
            found[edge] = results[at]
        return found

    def _saved(self, at: int) -> Tensor:
        rule, slot, position = self.rule, self.saved[at], self.rule.saved[at]
        if position in rule.wanted:
            assert self.edges is not None
            return tensor_of(slot, self.edges[rule.wanted.index(position)])
        result = position - len(rule.forward.inputs)
        return tensor_of(slot, (self, result) if result >= 0 and rule.passing[result] else None)

    def freed_error(self) -> FreedGraphError:
        return super().freed_error().at(self.rule.forward.location)


def apply_rule(
    rule: Differentiable, tensors: Sequence[Tensor], operands: list[Slot]
) -> tuple[list[Slot], Node]:
    """Records a call whose `operands` start with the slots of `tensors`."""
    results = record(rule.forward, operands)
    edges = []
    for at in rule.wanted:
        tensor = tensors[at]
        edges.append(tensor if tensor._origin is None else tensor._origin)
    if thread.segment is not None and not rule.forward.communicates:
        return results, thread.segment.node_for(rule, edges, tensors, operands, results)
    operands += results
    saved = []
    for at in rule.saved:
        saved.append(operands[at])
    return results, CallNode(rule, edges, saved if thread.saving_hooks is None else Packed(saved))


def apply(template: Template, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Calls a template, of which each float result passes a gradient."""
    if thread.capture is not None:
        return thread.capture.splice(template, tensors)
    operands = [x._slot for x in tensors]
    wanted = tuple([at for at, x in enumerate(tensors) if not x.stop_gradient and x.spec.is_float])
    if not (wanted and thread.grad_enabled):
        return list(map(tensor_of, record(template, operands)))
    rule = rule_for(template, wanted, tuple([y.is_float for y in template.results]))
    results, node = apply_rule(rule, tensors, operands)
    return [
        tensor_of(results[at], (node, at) if spec.is_float else None)
        for at, spec in enumerate(template.results)
    ]


def nodes_behind(edges: Sequence[Edge]) -> list[Node]:
    """Every node that a gradient along `edges` could reach, earliest first."""
    found: set[Node] = set()
    pending = list(edges)
    while pending:
        if type(edge := pending.pop()) is tuple and edge[0] not in found:
            found.add(edge[0])
            pending += edge[0].edges or ()
    return sorted(found, key=lambda node: node.number)


def depends_on_others(outputs: Sequence[Tensor], variables: Sequence[Tensor]) -> bool:
    """Whether a gradient of `outputs` could reach a leaf that is not among `variables`."""
    edges = [edge_of(y) for y in outputs if not y.stop_gradient]
    edges += [edge for node in nodes_behind(edges) for edge in node.edges or ()]
    return not {edge for edge in edges if isinstance(edge, Tensor)} <= set(variables)
