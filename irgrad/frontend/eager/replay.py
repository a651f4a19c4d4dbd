"""A whole backward pass as one call, for a graph whose form has been seen before.

Walking the graph only to tell its form is several times quicker than recording each pullback.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from irgrad.dialects.builder import Builder
from irgrad.dialects.value import Value
from irgrad.frontend.eager import primitives
from irgrad.frontend.eager.backward import Walk
from irgrad.frontend.eager.graph import CallNode
from irgrad.frontend.eager.interpreting import needed_calls
from irgrad.frontend.eager.primitives import Rows
from irgrad.frontend.eager.template import Callee, Specs
from irgrad.frontend.eager.trace import Slot, Trace, current, record
from irgrad.frontend.tensor import Tensor

MAX_REPLAYS = 256


class _CannotWait(Exception):
    """A pullback asks for values."""


class _Rehearsal(Trace):
    """A trace that is never cut, and never runs."""

    def ends_before(self, callee: Callee) -> bool:
        return False

    def run(self) -> NoReturn:
        raise _CannotWait


class _Operands(Callee):
    """Starts a rehearsal. Its results stand for the operands of the replay."""

    def __init__(self, specs: Specs) -> None:
        self.fixed_results, self.result_count = specs, len(specs)


class Replay(Callee):
    """Takes the output and all that the nodes have saved, and gives the leaves' gradients."""

    def __init__(self, rehearsal: Trace, gradients: Sequence[Slot | None]) -> None:
        results: list[Slot] = []
        self.gradients: list[tuple[int, int, int | None]] = []
        """For each leaf that has one: its position, its first result, and their end if `Rows`."""
        for at, slot in enumerate(gradients):
            if isinstance(slot, Rows):
                self.gradients.append((at, len(results), len(results) + len(slot.parts)))
                results += slot.parts
            elif slot is not None:
                self.gradients.append((at, len(results), None))
                results.append(slot)
        self._results = [slot.index for slot in results]
        self._kept = set(self._results)
        is_dead = [index not in self._kept for index in range(len(rehearsal.slots))]
        calls = needed_calls(rehearsal.calls, is_dead)
        self._calls = [call for call in calls if not isinstance(call[0], _Operands)]
        self.communicates = any(call[0].communicates for call in calls)
        self.fixed_results, self.result_count = tuple(x.spec for x in results), len(results)
        self.location = next(filter(None, (call[0].location for call in self._calls)), None)

    def _through(self, operands: Sequence[Any], call: Callable[[Callee, list], list]) -> list:
        values = dict(enumerate(operands))
        last_user = {place: each for each in self._calls for place in each[1]}
        for each in self._calls:
            callee, places, indices = each
            values.update(zip(indices, call(callee, [values[at] for at in places]), strict=True))
            for place in places:
                if last_user[place] is each and place not in self._kept:
                    values.pop(place, None)
        return [values[index] for index in self._results]

    def emit(self, builder: Builder, operands: Sequence[Value]) -> list[Value]:
        return self._through(operands, lambda callee, given: callee.emit(builder, given))

    def evaluate(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._through(arrays, lambda callee, given: callee.evaluate(given))


_replays: dict[tuple, Replay | None] = {}


def replay_backward(output: Tensor, retains: bool) -> dict[Tensor, Slot] | None:
    """The gradient of the sum of `output` by each leaf, or None if the graph has to be walked.

    That is so with hooks, `PyLayer`s, open sizes or freed nodes.
    """
    if type(root := output._origin) is not tuple:
        return None
    nodes: list[Any] = [root[0]]
    operands = [output._slot]
    positions: dict[Any, int] = {root[0]: 0}
    leaves: list[Tensor] = []
    key = [root[1]]
    for node in nodes:
        if node.hooks or type(node.saved) is not list:
            return None
        operands += node.saved
        key.append(node.rule)
        for edge in node.edges:
            if type(edge) is tuple:
                if (at := positions.get(edge[0])) is None:
                    at = positions[edge[0]] = len(nodes)
                    nodes.append(edge[0])
                key += at, edge[1]
            elif (at := positions.get(edge)) is not None:
                key.append(at)
            elif edge._hooks:
                return None
            else:
                key.append(positions.setdefault(edge, ~len(leaves)))
                leaves.append(edge)

    try:
        replay = _replays[found := tuple(key)]
    except KeyError:
        if len(_replays) >= MAX_REPLAYS:
            _replays.clear()
        replay = _replays[found] = _rehearsed(root, nodes, operands, leaves)
    if replay is None:
        return None
    results = record(replay, operands)
    if not retains:
        for node in nodes:
            node.edges = node.saved = None
    return {
        leaves[at]: results[start] if stop is None else Rows(leaves[at].spec, results[start:stop])
        for at, start, stop in replay.gradients
    }


def _rehearsed(
    root: tuple, nodes: Sequence[Any], operands: Sequence[Slot], leaves: Sequence[Tensor]
) -> Replay | None:
    """Walks a copy of the graph, whose saved values are stand-ins."""
    if any(node.rule.forward.fixed_results is None for node in nodes):
        return None
    outer, current.trace = current.trace, (rehearsal := _Rehearsal())
    try:
        stand_ins = iter(record(_Operands(tuple(slot.spec for slot in operands)), ()))
        seed = primitives.ones_like(next(stand_ins))
        saved = {node: [next(stand_ins) for _ in node.saved] for node in nodes}
        twins: dict[Any, CallNode] = {}
        for node in sorted(nodes, key=lambda node: node.number):
            edges = [(twins[e[0]], e[1]) if type(e) is tuple else e for e in node.edges]
            twins[node] = CallNode(node.rule, edges, saved[node])
        (walk := Walk(False)).send((twins[root[0]], root[1]), seed)
        walk.run(retains=True)
    except _CannotWait:
        return None
    finally:
        current.trace = outer
    return Replay(rehearsal, list(map(walk.leaves.get, leaves)))
