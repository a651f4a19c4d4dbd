"""What `Tensor.grad_fn` shows of the graph that `backward` walks."""

from __future__ import annotations

from dataclasses import dataclass

from irgrad.dialects.errors import describe_location
from irgrad.frontend.eager.graph import CallNode, Edge, Node
from irgrad.frontend.tensor import Tensor


@dataclass(frozen=True, eq=False)
class GradNode:
    """The call that made a tensor, or the leaf where a gradient ends."""

    _source: Node | Tensor

    @staticmethod
    def at(edge: Edge) -> GradNode:
        return GradNode(edge if isinstance(edge, Tensor) else edge[0])

    @property
    def node_ptr(self) -> int:
        """A number that tells it from all other live nodes."""
        return id(self._source)

    @property
    def next_functions(self) -> list[GradNode]:
        """Where it sends gradients. That is nowhere once `backward` has freed it."""
        edges = None if isinstance(self._source, Tensor) else self._source.edges
        return list(map(GradNode.at, edges or ()))

    def name(self) -> str:
        """A call is named by its place in the user's code."""
        if isinstance(self._source, Tensor):
            return "GradNodeAccumulation"
        if isinstance(self._source, CallNode) and (place := self._source.rule.forward.location):
            return f"GradNode at {describe_location(place)}"
        return "GradNode"

    __repr__ = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GradNode) and self._source is other._source

    def __hash__(self) -> int:
        return self.node_ptr
