"""Runs a region on a whole batch when only some of its examples should enter it."""

from collections.abc import Sequence

from irgrad.dialects.batching import Batched
from irgrad.dialects.core import GatherOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value


def any_of(mask: Value) -> Value:
    """False for an empty mask, over which there is no maximum."""
    return mask.astype(INT64).sum() > 0


def select(mask: Value, if_true: Value, if_false: Value) -> Batched:
    """Chooses for each example."""
    return Batched.of(spread(mask, tuple(range(1, if_true.rank)), if_true).where(if_true, if_false))


def with_stand_ins(mask: Value, values: Sequence[Value]) -> list[Value]:
    """Gives the examples outside `mask` the values of one inside it, as constants.

    They then do only what that one really does, and so meet no bad index, endless loop or NaN.
    """
    chosen = mask.where(mask.positions(0), 0).pad((0,), (1,)).max()  # the batch may be empty

    def replace(x: Value) -> Value:
        return select(
            mask, x, x.emitter.emit(GatherOp, x.stop_gradient(), chosen).broadcast_like(x)
        )

    return [replace(x) if isinstance(x, Batched) else x for x in values]
