"""Ops that make tensors, read their shapes, or move their elements by a fixed rule."""

from typing import Any

import numpy as np

from irgrad import tensor
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import BOOL, FLOAT32, FLOAT64, INT64, Axes
from irgrad.dialects.value import Sizes, Value, broadcast_sizes, filled_with_size
from irgrad.nn.functional.geometry import divided
from irgrad.nn.functional.padding import padded
from irgrad.onnx.importing.errors import chosen, require_among, require_known_sizes
from irgrad.onnx.importing.graph import dtype_of
from irgrad.onnx.importing.registry import convert_each, converts
from irgrad.onnx.importing.scope import Scope
from irgrad.tensor.creation import counting
from irgrad.tensor.diagonals import offsets_of
from irgrad.tensor.sizes import larger, product, quotient, replaced, smaller, to_axes, to_axis

convert_each(
    {
        "Concat": lambda *xs, axis: tensor.concat(xs, axis),
        "Transpose": lambda x, *, perm=None: x.transpose(perm or range(x.rank)[::-1]),
    }
)


def scalar(x: Value) -> Value:
    """Exporters often give a number as a tensor of one element."""
    return x.reshape(()) if x.rank else x


@converts("Constant")
def constant(
    *,
    scope: Scope,
    value: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
) -> Value:
    choices: list[Any] = [(value, None), (value_int, INT64), (value_ints, INT64)]
    choices += [(value_float, FLOAT32), (value_floats, FLOAT32)]
    (array,) = (np.asarray(given, dtype) for given, dtype in choices if given is not None)
    return scope.facts.constant(array)


@converts("ConstantOfShape")
def filled(shape: Sizes, *, value: Any = None) -> Value:
    number = np.zeros(1, FLOAT32) if value is None else value
    return tensor.full(shape, number.item(), number.dtype)


@converts("EyeLike")
def eye_like(x: Value, *, k: int, dtype: int | None = None) -> Value:
    return offsets_of(x).equal(k).astype(x.dtype if dtype is None else dtype_of(dtype))


@converts("Range")
def arange(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    require_among("stash_type", stash_type, 1)
    if not start.spec.is_float:
        return tensor.arange(start, limit, delta, start.dtype)
    first, last, step = (scalar(x).astype(FLOAT64) for x in (start, limit, delta))
    steps = counting(tensor.ceil((last - first) / step).astype(INT64).maximum(0), FLOAT64)
    return tensor.add(tensor.multiply(steps, step), first).astype(start.dtype)


@converts("Shape")
def shape_of(x: Value, *, scope: Scope, start: int = 0, end: int | None = None) -> Value:
    pieces = [tensor.full([1], scope.facts.as_size(size), INT64) for size in x.sizes[start:end]]
    return tensor.concat(pieces) if pieces else tensor.zeros([0], INT64)


@converts("Size")
def count(x: Value, *, scope: Scope) -> Value:
    return tensor.full([], scope.facts.as_size(product(x.sizes)), INT64)


@converts("Reshape")
def reshape(x: Value, shape: Sizes, *, scope: Scope, allowzero: int = 0) -> Value:
    """A 0 keeps a size, and a -1 takes what is left. Data may turn out to be either."""
    sizes, is_data = list(shape), list(map(scope.facts.is_data, shape))
    for at, size in enumerate(shape if not allowzero else ()):
        if is_data[at] and at < x.rank:
            sizes[at] = size.equal(0).where(size.like(x.size(at)), size)
        elif size == 0:
            sizes[at] = x.size(at)
    if -1 in sizes:
        at = sizes.index(-1)
        sizes[at] = quotient(x.sizes, replaced(sizes, at))
    elif any(is_data):
        rest = product(x.sizes) // abs(product(sizes))
        sizes = [
            s.equal(-1).where(rest, s) if flag else s
            for s, flag in zip(sizes, is_data, strict=True)
        ]
    return x.reshape(sizes)


@converts("Flatten")
def flatten(x: Value, *, axis: int) -> Value:
    axis = axis if axis == x.rank else to_axis(axis, x)
    return x.reshape([product(x.sizes[:axis]), product(x.sizes[axis:])])


@converts("Squeeze")
def squeeze(x: Value, axes: Axes | None = None) -> Value:
    if axes is None:
        require_known_sizes("without axes, it", *x.sizes)
        return tensor.squeeze(x)
    dropped = to_axes(axes, x) if axes else ()
    return x.reshape(size for at, size in enumerate(x.sizes) if at not in dropped)


@converts("Unsqueeze")
def unsqueeze(x: Value, axes: Axes) -> Value:
    if len(added := {to_axis(axis, x, len(axes)) for axis in axes}) != len(axes):
        raise ShapeError(f"the axes {list(axes)} repeat one")
    return x.unsqueeze(tuple(added))


@converts("Expand")
def expand(x: Value, shape: Sizes) -> Value:
    return x.broadcast(broadcast_sizes(x.sizes, shape) or shape)


@converts("Tile")
def tile(x: Value, repeats: Sizes) -> Value:
    return tensor.tile(x, repeats)


@converts("Split")
def split(
    x: Value, split: Sizes | None = None, *, axis: int, outputs: int, num_outputs: int | None = None
) -> tuple[Value, ...]:
    if not split and num_outputs is not None:  # the last piece may be shorter
        require_among("num_outputs", num_outputs, outputs)
        size = x.size(to_axis(axis, x))
        split = (*[(size + (outputs - 1)) // outputs] * (outputs - 1), -1)
    return tuple(tensor.split(x, split or outputs, axis))


@converts("Pad")
def pad(
    x: Value,
    pads: Sizes,
    constant_value: Value | None = None,
    axes: Axes | None = None,
    *,
    mode: str,
) -> Value:
    require_among("mode", mode, "constant", "reflect", "edge", "wrap")
    own = range(x.rank) if axes is None else [to_axis(axis, x) for axis in axes]
    sides = dict(zip(own, zip(pads[: len(own)], pads[len(own) :], strict=True), strict=True))
    if mode != "constant":
        for axis, (before, after) in sides.items():
            x = _extended(x, axis, before, after, mode)
        return x
    if constant_value is None or 0 in constant_value.shape:
        return padded(x, sides, mode)
    if constant_value.splat is not None:
        return padded(x, sides, mode, constant_value.splat)
    is_own = padded(x.full_like(True, BOOL), sides, mode, False)
    return tensor.where(is_own, padded(x, sides, mode), scalar(constant_value))


def _extended(x: Value, axis: int, before: Any, after: Any, mode: str) -> Value:
    """Negative amounts crop first. What is left may be repeated any number of times."""
    if before == after == 0:
        return x
    x = padded(x, {axis: (smaller(before, 0), smaller(after, 0))}, "constant")
    before, after = larger(before, 0), larger(after, 0)
    places = counting(x.size(axis) + before + after)
    places, size = places - filled_with_size(places, before), filled_with_size(places, x.size(axis))
    if mode == "reflect":
        places = size - 1 - abs(places % (size * 2 - 2) - (size - 1))
    sources = places % size if mode == "wrap" else places.maximum(0).minimum(size - 1)
    return tensor.gather(x, sources, axis)


@converts("Trilu")
def triangle(x: Value, k: Value | None = None, *, upper: int) -> Value:
    diagonal: Any = 0 if k is None else scalar(k).broadcast_like(x)
    return (tensor.triu if upper else tensor.tril)(x, diagonal)


@converts("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str) -> Value:
    (batch, _, height, width), block = x.sizes, (blocksize, blocksize)
    channels = divided(x, 1, blocksize**2)
    layouts = {
        "DCR": ((*block, channels), (3, 4, 1, 5, 2)),
        "CRD": ((channels, *block), (1, 4, 2, 5, 3)),
    }
    depth, order = chosen("mode", mode, layouts)
    blocks = x.reshape([batch, *depth, height, width]).transpose([0, *order])
    return blocks.reshape([batch, channels, height * blocksize, width * blocksize])


@converts("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (batch, channels, _, _), space = x.sizes, [divided(x, axis, blocksize) for axis in (2, 3)]
    depth = chosen("mode", mode, {"DCR": (3, 5, 1), "CRD": (1, 3, 5)})
    blocks = x.reshape([batch, channels, space[0], blocksize, space[1], blocksize])
    return blocks.transpose([0, *depth, 2, 4]).reshape([batch, channels * blocksize**2, *space])
