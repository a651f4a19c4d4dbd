"""Recomputation in eager mode: nodes that save nothing, and repeat recorded calls to get it back.

No Python runs twice, so the draws are the same, and no state is moved again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from irgrad.dialects.core import after
from irgrad.frontend.eager.graph import CallNode, Edge
from irgrad.frontend.eager.pullback import Differentiable, Flags
from irgrad.frontend.eager.template import Primitive, Template
from irgrad.frontend.eager.trace import Slot, record
from irgrad.frontend.mode import thread
from irgrad.frontend.tensor import Tensor

_AFTER = Primitive(lambda _, x, gradient: after(x, gradient.sum()))


class Segment:
    """The calls that add to the graph during one `recompute`. It numbers their slots."""

    def __init__(self) -> None:
        self.numbers: dict[Slot, int] = {}
        self._fresh = count()
        self._inputs: dict[int, Slot] = {}
        self._waiting: set[int] = set()
        """The inputs that are read only once a gradient has come: all but weights and scalars."""
        self._calls: list[tuple[Template, list[int], list[int]]] = []
        self._saved: WeakKeyDictionary[CallNode, list[int]] = WeakKeyDictionary()

    def node_for(
        self,
        rule: Differentiable,
        edges: list[Edge],
        tensors: Sequence[Tensor],
        operands: Sequence[Slot],
        results: Sequence[Slot],
    ) -> CallNode:
        weights = {x._slot for x in tensors if x.persistable}
        for slot in operands:
            if slot not in self.numbers:
                self._inputs[number := self._number(slot)] = slot
                if slot.spec.rank and slot not in weights:
                    self._waiting.add(number)
        taken, given = [self.numbers[x] for x in operands], list(map(self._number, results))
        self._calls.append((rule.forward, taken, given))
        node = _ForgetfulNode(rule, edges, self)
        self._saved[node] = [(taken + given)[at] for at in rule.saved]
        return node

    def _number(self, slot: Slot) -> int:
        self.numbers[slot] = number = next(self._fresh)
        return number

    def restore(self, gradient: Slot | None) -> None:
        """Gives each node that is still in use what it would have saved."""
        slots = dict(self._inputs)
        if gradient is not None:
            slots |= {at: record(_AFTER, (slots[at], gradient))[0] for at in sorted(self._waiting)}
        for template, taken, given in self._calls:
            slots.update(zip(given, record(template, [slots[at] for at in taken]), strict=True))
        for node, numbers in list(self._saved.items()):
            if node.edges is not None:
                node.saved = [slots[at] for at in numbers]


class _ForgetfulNode(CallNode):
    def __init__(self, rule: Differentiable, edges: list[Edge], segment: Segment) -> None:
        super().__init__(rule, edges, None)
        self._segment = segment

    @contextmanager
    def _remembering(self, gradient: Slot | None) -> Iterator[None]:
        if self.saved is None:
            self._segment.restore(gradient)
        try:
            yield
        finally:
            self.saved = None

    def pull_slots(self, cotangents: list[Any], wanted: Flags | None) -> list[Any]:
        with self._remembering(next((x for x in cotangents if x is not None), None)):
            return super().pull_slots(cotangents, wanted)

    def pull_tensors(self, cotangents: list[Any], wanted: Flags | None) -> list[Any]:
        slots = (x._slot for x in cotangents if x is not None and x.is_eager)
        with self._remembering(next(slots, None)):
            return super().pull_tensors(cotangents, wanted)

    def free(self) -> None:
        super().free()
        self._segment = _SPENT


_SPENT = Segment()


@contextmanager
def forgetting() -> Iterator[None]:
    """The calls meanwhile form a segment, or join the one that is open."""
    if thread.segment is not None:
        yield
        return
    thread.segment = segment = Segment()
    try:
        yield
    finally:
        thread.segment = None
        segment.numbers.clear()
