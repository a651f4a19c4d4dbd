"""Walks the graph from the latest node to the earliest, recording each one's pullback."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from heapq import heappop, heappush
from typing import Any
from weakref import ref

from irgrad.dialects.errors import ShapeError
from irgrad.frontend.eager import primitives
from irgrad.frontend.eager.graph import Edge, Node, nodes_behind, tensor_of
from irgrad.frontend.eager.primitives import Rows
from irgrad.frontend.eager.pullback import Flags
from irgrad.frontend.eager.trace import Slot
from irgrad.frontend.eager.writes import set_slot
from irgrad.frontend.mode import thread
from irgrad.frontend.tensor import Tensor
from irgrad_runtime.forks import fork_safe_lock

MAX_PASSES_BY_ROWS = 16
"""A gradient that keeps growing, and is never cleared, becomes a whole table after so many."""

_accumulating = fork_safe_lock()


class Walk:
    """One backward pass. Its cotangents are slots, or tensors if it is `recorded` itself."""

    def __init__(self, recorded: bool) -> None:
        self.recorded = recorded
        self.leaves: dict[Tensor, Any] = {}
        self._pending: dict[Node, list[Any]] = {}
        self._order: list[tuple[int, Node]] = []

    def send(self, edge: Edge, cotangent: Any) -> None:
        if not isinstance(edge, tuple):
            earlier = self.leaves.get(edge)
            self.leaves[edge] = cotangent if earlier is None else self._add(earlier, cotangent)
            return
        node, at = edge
        if (sums := self._pending.get(node)) is None:
            sums = self._pending[node] = [None] * node.result_count
            heappush(self._order, (-node.number, node))
        sums[at] = cotangent if sums[at] is None else self._add(sums[at], cotangent)

    def _add(self, left: Any, right: Any) -> Any:
        if self.recorded:
            return left + right
        if type(left) is type(right) is Rows:
            return Rows(left.spec, [*left.parts, *right.parts])
        return primitives.add(left, right)

    def run(
        self, retains: bool, routes: Mapping[Node, Flags] | None = None, kept: Iterable[Edge] = ()
    ) -> dict[Edge, Any]:
        """Follows all edges, or only those of `routes`. It gives the cotangents of `kept` edges."""
        outer, thread.grad_enabled = thread.grad_enabled, self.recorded and thread.grad_enabled
        reached: dict[Node, list[Any]] = {e[0]: [] for e in kept if isinstance(e, tuple)}
        try:
            while self._order:
                node = heappop(self._order)[1]
                cotangents = self._pending.pop(node)
                for at, hooks in (node.hooks or {}).items():
                    if cotangents[at] is not None:
                        cotangents[at] = self._hooked(hooks, cotangents[at], routes is None)
                if routes is None:
                    self._pull(node, cotangents, None, retains)
                    continue
                if node in reached:
                    reached[node] = cotangents
                if node in routes:
                    self._pull(node, cotangents, routes[node], retains)
            for leaf, cotangent in self.leaves.items():
                if leaf._hooks:
                    self.leaves[leaf] = self._hooked(leaf._hooks, cotangent, False)
        finally:
            thread.grad_enabled = outer
        found: dict[Any, Any] = self.leaves
        for node, sums in reached.items():
            found = found | {(node, at): cotangent for at, cotangent in enumerate(sums)}
        return found

    def _pull(self, node: Node, cotangents: list[Any], wanted: Flags | None, retains: bool) -> None:
        if (edges := node.edges) is None:
            raise node.freed_error()
        pulled = (node.pull_tensors if self.recorded else node.pull_slots)(cotangents, wanted)
        for at, cotangent in enumerate(pulled):
            if cotangent is not None and (wanted is None or wanted[at]):
                self.send(edges[at], cotangent)
        if not retains:
            node.free()

    def _hooked(self, hooks: Mapping[Any, Any], cotangent: Any, accumulates: bool) -> Any:
        """A `Retainer` among the hooks comes last, and only in a pass that fills in `.grad`."""
        gradient = cotangent if self.recorded else tensor_of(cotangent)
        for hook in list(hooks.values()):
            if not isinstance(hook, Retainer) and (changed := hook(gradient)) is not None:
                if not isinstance(changed, Tensor) or changed.spec != gradient.spec:
                    given = changed.spec if isinstance(changed, Tensor) else type(changed).__name__
                    raise ShapeError(f"a hook must give None or {gradient.spec}, but gives {given}")
                gradient = changed
        if accumulates and Retainer in hooks:
            hooks[Retainer](gradient)
        return gradient if self.recorded else gradient._slot


class Retainer:
    """Keeps the gradient of a tensor that is no leaf, for as long as that tensor lives."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = ref(tensor)

    def __call__(self, gradient: Tensor) -> None:
        if (tensor := self._tensor()) is not None:
            accumulate({tensor: gradient if thread.grad_enabled else gradient._slot})


def routes_to(
    targets: Collection[Edge], roots: Sequence[Edge], blocked: Collection[Edge]
) -> dict[Node, Flags]:
    """The nodes on the way from `roots` to `targets`, each with which of its edges are."""
    routes: dict[Node, Flags] = {}
    for node in nodes_behind(roots):
        if node.edges is None:
            # Nothing is known of what lay behind it, but a target would have to be older.
            if any(not isinstance(edge, tuple) or edge[0].number < node.number for edge in targets):
                routes[node] = ()
            continue
        leads = tuple(
            [
                edge not in blocked
                and (edge in targets or (isinstance(edge, tuple) and edge[0] in routes))
                for edge in node.edges
            ]
        )
        if any(leads):
            routes[node] = leads
    return routes


def accumulate(gradients: Mapping[Tensor, Slot | Tensor]) -> None:
    """Adds each gradient to the `.grad` of its tensor."""
    with _accumulating:
        for tensor, new in gradients.items():
            total = tensor._grad
            if tensor.stop_gradient:
                continue
            if isinstance(new, Tensor):
                tensor._grad = new.clone() if total is None else total.add(new)
            elif total is None:
                tensor._grad = tensor_of(new)
            else:
                set_slot(total, _sum(total._slot, new))


def _sum(total: Slot, term: Slot) -> Slot:
    if isinstance(total, Rows):
        if not total.parts:
            return term
        if isinstance(term, Rows) and total.passes < MAX_PASSES_BY_ROWS:
            return Rows(total.spec, [*total.parts, *term.parts], total.passes + 1)
    return primitives.add_to(total, term)
