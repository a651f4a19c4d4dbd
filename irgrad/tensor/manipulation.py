"""Functions that change the shape of tensors, join them and cut them up."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from irgrad.dialects.core import ConcatOp, FlipOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import INT64, may_equal
from irgrad.dialects.value import Value, add_sizes, known_size
from irgrad.frontend.arguments import as_list
from irgrad.frontend.recording import current_recorder, operation
from irgrad.frontend.tensor_array import TensorArray
from irgrad.tensor.creation import full
from irgrad.tensor.sizes import product, quotient, replaced, to_axes, to_axis, to_sizes
from irgrad.tensor.views import viewing

__all__ = [
    "broadcast_to",
    "chunk",
    "concat",
    "expand",
    "expand_as",
    "flatten",
    "flip",
    "moveaxis",
    "numel",
    "reshape",
    "shape",
    "split",
    "squeeze",
    "stack",
    "tile",
    "unbind",
    "unsqueeze",
    "unstack",
]


@operation
def shape(input: Value) -> Value:
    """The sizes of `input`, open ones included, as an int64 tensor."""
    return concat([full([1], size, INT64) for size in input.sizes] or [full([0], 0, INT64)])


@operation
def numel(x: Value) -> Value:
    """The number of elements, as a 0-d int64 tensor."""
    return full([], product(x.sizes), INT64)


@viewing
@operation
def reshape(x: Value, shape: Any) -> Value:
    """`x` in another shape. One size may be -1, for the rest; a 0 keeps that axis's size."""
    given = to_sizes(shape)
    keeps = 0 not in x.shape
    sizes = [x.size(at) if s == 0 and keeps and at < x.rank else s for at, s in enumerate(given)]
    if sizes.count(-1) == 1:
        at = sizes.index(-1)
        sizes[at] = quotient(x.sizes, replaced(sizes, at))
    is_negative = any(isinstance(size, int) and size < 0 for size in sizes)
    if is_negative or not may_equal(x.spec.count, x.spec.with_shape(map(known_size, sizes)).count):
        raise ShapeError(f"cannot give {x.spec} the shape {list(map(known_size, given))}")
    return x.reshape(sizes)


@viewing
@operation
def flatten(x: Value, start_axis: int = 0, stop_axis: int = -1) -> Value:
    """Merges the axes from `start_axis` to `stop_axis`, both included."""
    start, stop = to_axis(start_axis, x), to_axis(stop_axis, x) + 1
    if start >= stop:
        raise ShapeError(f"start_axis {start_axis} comes after stop_axis {stop_axis}")
    sizes = x.sizes
    return x.reshape([*sizes[:start], product(sizes[start:stop]), *sizes[stop:]])


@viewing
@operation
def squeeze(x: Value, axis: Any = None) -> Value:
    """Drops those of the given axes, by default all, whose size is known to be 1."""
    axes = to_axes(axis, x)
    return x.reshape(size for at, size in enumerate(x.sizes) if at not in axes or size != 1)


@viewing
@operation
def unsqueeze(x: Value, axis: Any) -> Value:
    """Adds axes of size 1, one after another."""
    sizes = list(x.sizes)
    for added, each in enumerate(as_list(axis), 1):
        sizes.insert(to_axis(each, x, added), 1)
    return x.reshape(sizes)


@viewing
@operation
def transpose(x: Value, perm: Sequence[int]) -> Value:
    """Reorders the axes: axis `i` of the result is axis `perm[i]` of `x`."""
    return x.transpose(to_axis(axis, x) for axis in perm)


@viewing
@operation
def moveaxis(x: Value, source: Any, destination: Any) -> Value:
    """Moves some axes to new places, and keeps the order of the others."""
    sources, places = ([to_axis(a, x) for a in as_list(axes)] for axes in (source, destination))
    if sources == places:
        return x
    perm = [axis for axis in range(x.rank) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        perm.insert(place, axis)
    return x.transpose(perm)


@operation
def flip(x: Value, axis: Any) -> Value:
    """Reverses the order of the elements along some axes."""
    return x.emitter.emit(FlipOp, x, axes=to_axes(axis, x)) if as_list(axis) else x


@operation
def expand(x: Value, shape: Any) -> Value:
    """Broadcasts `x` to `shape`, in which -1 keeps the size of an axis."""
    sizes = to_sizes(shape)
    own = enumerate(sizes, x.rank - len(sizes))
    return x.broadcast(x.size(at) if size == -1 and at >= 0 else size for at, size in own)


broadcast_to = expand


@operation
def expand_as(x: Value, y: Value) -> Value:
    """Broadcasts `x` to the shape of `y`."""
    return x.broadcast_like(y)


@operation
def tile(x: Value, repeat_times: Any) -> Value:
    """Repeats the whole of `x` along each axis."""
    repeats = to_sizes(repeat_times)
    sizes = (1,) * (len(repeats) - x.rank) + x.sizes
    pairs = list(zip((1,) * (x.rank - len(repeats)) + repeats, sizes, strict=True))
    spaced = x.reshape(each for size in sizes for each in (1, size))
    return spaced.broadcast(each for pair in pairs for each in pair).reshape(map(product, pairs))


def tensor_list(given: Any) -> list[Value]:
    if not isinstance(given, list | tuple) or not given:
        raise TypeError("expected a list or tuple of at least one Tensor, as in [a, b]")
    if strays := [type(x).__name__ for x in given if not isinstance(x, Value)]:
        raise TypeError(f"expected a list of Tensors, but it holds a {strays[0]}")
    return list(given)


@operation
def concat(x: Sequence[Value] | TensorArray, axis: int = 0) -> Value:
    """Joins tensors, or the entries of an array, along an axis that they have."""
    if isinstance(x, TensorArray):
        if (rows := x.entries(current_recorder())).rank == 1:
            raise ShapeError("cannot join 0-d entries along an axis that they have: use stack")
        axis = to_axis(axis, rows, -1)
        return flatten(moveaxis(rows, 0, axis), axis, axis + 1)
    first, *others = tensor_list(x)
    return first.emitter.emit(ConcatOp, first, *others, axis=to_axis(axis, first))


@operation
def stack(x: Sequence[Value] | TensorArray, axis: int = 0) -> Value:
    """Joins tensors of one shape, or the entries of an array, along a new axis."""
    if isinstance(x, TensorArray):
        return moveaxis(x.entries(current_recorder()), 0, axis)
    return concat([unsqueeze(piece, axis) for piece in tensor_list(x)], axis)


def narrow(x: Value, axis: int, start: Any, count: Any) -> Value:
    """`count` elements from `start` along one axis."""
    return x.slice(replaced([0] * x.rank, axis, start), replaced(x.sizes, axis, count))


@operation
def split(x: Value, num_or_sections: Any, axis: int = 0) -> list[Value]:
    """Cuts an axis into a number of equal pieces, or into given sizes, of which one may be -1."""
    axis = to_axis(axis, x)
    size = x.size(axis)
    if isinstance(num_or_sections, list | tuple):
        counts = list(to_sizes(num_or_sections))
        if counts.count(-1) == 1:
            at = counts.index(-1)
            counts[at] = size - add_sizes(*replaced(counts, at))
    else:
        counts = [size // max(num_or_sections, 1)] * num_or_sections
    total = add_sizes(*counts)
    is_negative = any(isinstance(count, int) and count < 0 for count in counts)
    if is_negative or not may_equal(known_size(total), known_size(size)):
        raise ShapeError(f"cannot split axis {axis} of {x.spec} into {num_or_sections}")
    if isinstance(size, Value):  # fails the run unless the pieces add up
        x = x.reshape(replaced(x.sizes, axis, total))
    starts = accumulate(counts[:-1], add_sizes, initial=0)
    return [narrow(x, axis, start, count) for start, count in zip(starts, counts, strict=True)]


@operation
def chunk(x: Value, chunks: int, axis: int = 0) -> list[Value]:
    """Cuts an axis into `chunks` equal pieces."""
    return split(x, chunks, axis)


@operation
def unstack(x: Value, axis: int = 0, num: int | None = None) -> list[Value]:
    """The slices of `x` along an axis. An open axis needs its size as `num`."""
    axis = to_axis(axis, x)
    count = x.shape[axis] if num is None else num
    if not isinstance(count, int):
        raise ShapeError(f"needs a known size on axis {axis}, but gets {x.spec}")
    return [piece.reshape(replaced(x.sizes, axis)) for piece in split(x, [1] * count, axis)]


@viewing
@operation
def unbind(input: Value, axis: int = 0) -> list[Value]:
    """The slices of `input` along an axis of known size."""
    return unstack(input, axis)
