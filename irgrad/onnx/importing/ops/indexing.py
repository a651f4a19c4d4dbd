"""Ops that read or write at indices."""

from typing import Any

import numpy as np

from irgrad import tensor
from irgrad.dialects.specs import INT64, Axes
from irgrad.dialects.value import Sizes, Value, filled_with_size
from irgrad.onnx.importing.errors import chosen
from irgrad.onnx.importing.registry import converts
from irgrad.onnx.importing.scope import Scope
from irgrad.tensor.creation import counting
from irgrad.tensor.indexing import getitem
from irgrad.tensor.ordering import pick
from irgrad.tensor.selection import true_positions
from irgrad.tensor.sizes import larger, product, replaced, smaller, to_axis

_FAR = 2**62
_ENDS = (2**31 - 1, -(2**31), 1 - 2**31)
"""Like the limits of int64, those of int32 are how exporters say "to the end"."""
_REDUCTIONS = {"none": "assign", "add": "add", "mul": "mul", "max": "amax", "min": "amin"}


def _along(axis: int, x: Value, index: Any) -> Value:
    return getitem(x, (*[slice(None)] * to_axis(axis, x), index))


@converts("Slice")
def strided(
    x: Value,
    starts: Sizes,
    ends: Sizes,
    axes: Axes | None = None,
    steps: Axes | None = None,
    *,
    scope: Scope,
) -> Value:
    index = [slice(None)] * x.rank
    axes = tuple(range(len(starts))) if axes is None else axes
    for axis, *bounds, step in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        # With the limits of int64 themselves, sums would overflow.
        start, end = (
            larger(smaller(b, _FAR), -_FAR) if scope.facts.is_data(b) else b for b in bounds
        )
        if step < 0:  # unlike in NumPy, a start before the first element still takes that
            start = larger(start, -larger(x.size(axis), 1))
        if isinstance(end, int) and (abs(end) >= _FAR or end in _ENDS):
            end = None if (end > 0) == (step > 0) else 0 if step > 0 else -1
        index[to_axis(axis, x)] = slice(None if start == 0 and step > 0 else start, end, step)
    return getitem(x, tuple(index))


@converts("Gather")
def gather(x: Value, indices: Value, *, axis: int) -> Value:
    is_known = indices.splat is not None and not indices.rank
    return _along(axis, x, indices.splat if is_known else indices)


@converts("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int) -> Value:
    return tensor.take_along_axis(x, indices, axis, broadcast=False)


@converts("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    column = indices.emitter.full((*indices.sizes[:-1], 1), 0, INT64)
    batch = [column.positions(axis) for axis in range(batch_dims)]
    return tensor.gather_nd(x, tensor.concat([*batch, indices.astype(INT64)], -1))


@converts("ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int, reduction: str = "none"
) -> Value:
    how = chosen(
        "reduction", reduction, _REDUCTIONS | {"mean": "mean"} if x.spec.is_float else _REDUCTIONS
    )
    return tensor.put_along_axis(x, indices, updates, axis, how, broadcast=False)


@converts("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    if reduction == "none" and indices.shape[-1] != 0:
        return tensor.index_put(x, tensor.unstack(indices, -1), updates)
    places = tensor.gather_nd(counting(product(x.sizes)).reshape(x.sizes), indices)
    flat = map(tensor.flatten, (x, places, updates))
    return scatter_elements(*flat, axis=0, reduction=reduction).reshape(x.sizes)


@converts("TensorScatter")
def write_cache(
    cache: Value, update: Value, starts: Value | None = None, *, axis: int, mode: str
) -> Value:
    places = update.positions(axis := to_axis(axis, cache))
    if starts is not None:
        places += starts.unsqueeze(tuple(range(1, cache.rank))).broadcast_like(places)
    if chosen("mode", mode, {"linear": False, "circular": True}):
        places %= filled_with_size(places, cache.size(axis))
    return scatter_elements(cache, places, update, axis=axis)


@converts("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    return tensor.gather(tensor.flatten(x) if axis is None else x, true_positions(condition), axis)


@converts("NonZero")
def nonzero(x: Value) -> Value:
    return tensor.nonzero(x).mT


@converts("OneHot")
def one_hot(indices: Value, depth: np.ndarray, values: Value, *, axis: int) -> Value:
    axis, count = to_axis(axis, indices, 1), int(depth.item())
    indices = indices.astype(INT64)
    indices = (indices < 0).where(indices + count, indices).unsqueeze((axis,))
    grid = indices.broadcast(replaced(indices.sizes, axis, count))
    off, on = tensor.unstack(values, num=2)
    return tensor.where(grid.equal(grid.positions(axis)), on, off)


@converts("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int, time_axis: int) -> Value:
    others = tuple(axis for axis in range(x.rank) if axis != batch_axis)
    ends, times = lengths.unsqueeze(others).broadcast_like(x), x.positions(time_axis)
    return pick(x, (times < ends).where(ends - 1 - times, times), time_axis)


@converts("TopK")
def top(x: Value, k: Sizes, *, axis: int, largest: int, sorted: int) -> tuple[Value, ...]:
    """Without `sorted`, any order will do."""
    return tuple(tensor.topk(x, *k, axis, bool(largest)))


@converts("Unique")
def unique(x: Value, *, sorted: int, axis: int | None = None) -> tuple[Value, ...]:
    values, firsts, inverse, counts = tensor.unique(x, True, True, True, axis)
    if sorted:
        return values, firsts, inverse, counts
    order = tensor.argsort(firsts)
    firsts, counts = tensor.gather(firsts, order), tensor.gather(counts, order)
    return (
        tensor.gather(values, order, axis),
        firsts,
        tensor.gather(tensor.argsort(order), inverse),
        counts,
    )
