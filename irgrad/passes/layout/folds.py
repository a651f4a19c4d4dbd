"""Reductions, and the sums of overlapping windows, as `kernel.reduce`."""

from typing import Any

from irgrad.dialects import extents
from irgrad.dialects.extents import axes, ceildiv
from irgrad.dialects.families import drop_axes, inverse
from irgrad.dialects.kernel import MappedReduceOp
from irgrad.dialects.specs import Axes, Shape
from irgrad.passes.layout.placement import Claim, Placed, as_written


def reduce(x: Placed, combine: str, reduced: Axes) -> Placed:
    folded = [at for at, axis in enumerate(x.order) if axis in reduced]
    shape, over = drop_axes(x.stored.shape, folded), tuple(x.stored.shape[at] for at in folded)
    kept, inner = iter(axes("i", shape)), iter(axes("k", over))
    index = tuple(next(inner if at in folded else kept) for at in range(x.stored.rank))
    stored = x.stored.emitter.emit(
        MappedReduceOp, x.stored, combine=combine, over=over, index=index, shape=shape
    )
    remaining = [axis for axis in x.order if axis not in reduced]
    return Placed(
        stored, tuple(map(sorted(remaining).index, remaining)), min(x.claim, Claim.CONTRACTION)
    )


def overlap_add(
    result: Shape, x: Placed, *, stride: Axes, dilation: Axes, low: Axes = (), **_: Any
) -> Placed:
    """Each element gathers from the few windows that can cover it. `low` crops the start."""
    rank, lead = len(result), len(result) - len(stride)
    order = tuple(axis for axis in x.order if axis < rank)
    spans = [(size - 1) * gap + 1 for size, gap in zip(x.shape[rank:], dilation, strict=True)]
    covering = [ceildiv(span, step) for span, step in zip(spans, stride, strict=True)]
    shape = (*(result[axis] for axis in order), *covering)
    stored_index = axes("i", shape)
    index = [stored_index[axis] for axis in inverse(order)]
    for at, cropped in enumerate(low, lead):
        index[at] += cropped
    windows, taps, within = [], [], []
    for at, (back, step, gap) in enumerate(zip(stored_index[rank:], stride, dilation, strict=True)):
        offset = index[lead + at] % step + back * step
        windows.append(index[lead + at] // step - back)
        taps.append(offset // gap)
        within += [(windows[-1], x.shape[lead + at]), (offset % gap, 1)]
        if spans[at] % step != 0 or gap > 1:
            within.append((taps[-1], x.shape[rank + at]))
    terms = x.view(shape, [*index[:lead], *windows, *taps], tuple(within))
    if extents.product(covering) == 1:
        return Placed(terms.reshape(shape[:rank]), order, x.claim)
    return Placed(
        reduce(as_written(terms), "sum", tuple(range(rank, len(shape)))).stored, order, x.claim
    )
