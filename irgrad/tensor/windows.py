"""Parts of a tensor, and its elements under other axes."""

from typing import Any

from irgrad.dialects.core import GatherOp, WindowsOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.recording import operation
from irgrad.tensor import manipulation
from irgrad.tensor.manipulation import flatten, moveaxis, reshape
from irgrad.tensor.selection import position_from_front
from irgrad.tensor.sizes import replaced, to_axis, to_size, to_sizes
from irgrad.tensor.views import viewing

__all__ = ["as_strided", "crop", "narrow", "unflatten", "unfold"]


@viewing
@operation
def narrow(input: Value, dim: int, start: Any, length: Any) -> Value:
    """`length` entries of an axis from `start`, which counts from the end if it is negative."""
    axis = to_axis(dim, input)
    return manipulation.narrow(
        input, axis, position_from_front(to_size(start), input.size(axis)), to_size(length)
    )


@operation
def crop(x: Value, shape: Any = None, offsets: Any = None) -> Value:
    """The block of `shape` that starts at `offsets`. A size of -1 takes the rest of its axis."""
    starts = (0,) * x.rank if offsets is None else to_sizes(offsets)
    sizes = (-1,) * x.rank if shape is None else to_sizes(shape)
    if not len(starts) == len(sizes) == x.rank:
        raise ShapeError(f"needs a size and an offset for each axis of {x.spec}")
    triples = zip(sizes, starts, x.sizes, strict=True)
    return x.slice(starts, tuple(all - at if size == -1 else size for size, at, all in triples))


@viewing
@operation
def unflatten(x: Value, axis: int, shape: Any) -> Value:
    """Makes several axes of one. One of their sizes may be -1, for the rest."""
    return reshape(x, replaced(x.sizes, to_axis(axis, x), *to_sizes(shape)))


@viewing
@operation
def unfold(x: Value, axis: int, size: int, step: int) -> Value:
    """Windows of `size` entries, `step` apart, along `axis`. Each lies along a new last axis."""
    axis = to_axis(axis, x)
    windows = x.emitter.emit(
        WindowsOp, moveaxis(x, axis, -1), window=(size,), stride=(step,), dilation=(1,)
    )
    return moveaxis(windows, -2, axis)


@viewing
@operation
def as_strided(x: Value, shape: Any, stride: Any, offset: int = 0) -> Value:
    """Reads the flattened `x` with a stride for each axis. As in Paddle, `offset` is in bytes."""
    sizes, strides = to_sizes(shape), to_sizes(stride)
    if len(sizes) != len(strides) or offset % x.dtype.itemsize:
        raise ShapeError("needs a stride for each size, and an offset of whole elements")
    places = x.emitter.full(sizes, offset // x.dtype.itemsize, INT64)
    for axis, each in enumerate(strides):
        places += places.positions(axis) * filled_with_size(places, each)
    return x.emitter.emit(GatherOp, flatten(x), places)
