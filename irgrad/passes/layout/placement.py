"""A tensor whose axes are stored in another order than the program's."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from irgrad.dialects import extents
from irgrad.dialects.families import Bounds, Index, inverse
from irgrad.dialects.kernel import MapOp
from irgrad.dialects.specs import Axes, Number, Shape
from irgrad.dialects.value import Value


class Claim(IntEnum):
    """How strongly an operand asks that a pointwise result keep its order."""

    NONE = 0
    BROADCAST = 1
    CONTRACTION = 2
    PARAMETER = 3  # so that an optimizer's update runs along its arrays, in place


@dataclass(frozen=True)
class Placed:
    """Axis `i` of `stored` is the program's axis `order[i]`."""

    stored: Value
    order: Axes
    claim: Claim = Claim.NONE

    @property
    def shape(self) -> Shape:
        return tuple(self.stored.shape[axis] for axis in inverse(self.order))

    def locate(self, index: Sequence[extents.Size]) -> Index:
        """The index into `stored` of an index in the program's order."""
        return tuple(index[axis] for axis in self.order)

    def view(
        self, shape: Shape, index: Sequence[extents.Size], within: Bounds = (), fill: Number = 0
    ) -> Value:
        """A tensor of `shape` that holds this one's element `index`, in terms of `i0`, `i1`, ..."""
        needed = tuple(bound for bound in within if not extents.lies_within(*bound))
        attrs = {"index": self.locate(index), "within": needed, "fill": fill if needed else 0}
        return self.stored.emitter.emit(MapOp, self.stored, shape=shape, **attrs)

    def in_order(self, order: Sequence[int]) -> Value:
        if tuple(order) == self.order:
            return self.stored
        shape = tuple(self.shape[axis] for axis in order)
        index = extents.axes("i", shape)
        return self.view(shape, [index[axis] for axis in inverse(order)])

    def plain(self) -> Value:
        return self.in_order(range(len(self.order)))


def as_written(value: Value, claim: Claim = Claim.NONE) -> Placed:
    return Placed(value, tuple(range(value.rank)), claim)
