"""Elements chosen by their rank: the largest few, medians, quantiles and modes."""

from typing import Any, NamedTuple, cast

import numpy as np

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import loop
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.ordering import in_blocks, joined, sort_keys
from irgrad.dialects.specs import FLOAT32, FLOAT64, INT64, widened
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import lerp
from irgrad.tensor.binning import searchsorted
from irgrad.tensor.creation import counting
from irgrad.tensor.manipulation import moveaxis, narrow
from irgrad.tensor.ordering import along_last_axis, argsort, pick, sort
from irgrad.tensor.promotion import as_float, constant
from irgrad.tensor.reductions import argmax
from irgrad.tensor.sizes import product, replaced, to_axes, to_axis, to_size

__all__ = ["kthvalue", "median", "mode", "nanmedian", "nanquantile", "quantile", "topk"]

_FEW = 64
"""So many passes over a long row cost less than sorting it."""
_BLOCK = 32
_SIFTED_SHARE = 4
"""Blocks are sifted where at most one in so many remains."""


class Ranked(NamedTuple):
    """Some elements, and where they are along an axis."""

    values: Any
    indices: Any


def _require_rank(k: Any, least: int, x: Value, axis: int) -> None:
    size = x.shape[to_axis(axis, x)] if x.rank else 1
    if isinstance(k, int) and (k < least or (isinstance(size, int) and k > size)):
        raise ShapeError(f"needs k from {least} to the size of axis {axis} of {x.spec}, not {k}")


def _one_by_one(keys: Value, count: int) -> Value:
    """The start of `argsort`. Each trip finds the least element that comes after the last one."""
    last, limits = (keys.rank - 1,), np.iinfo(keys.dtype)

    def find_next(key: Value, place: Value, _: Value) -> list[Value]:
        key, places = spread(key, last, keys), keys.positions(*last)
        is_left = (keys > key) | keys.equal(key) & (places > spread(place, last, keys))
        key = is_left.where(keys, limits.max).min(last)
        is_next = is_left & keys.equal(spread(key, last, keys))
        place = is_next.where(places, np.iinfo(INT64).max).min(last)
        return [key, place, place]

    builder = cast(Builder, keys.emitter)
    start = builder.full(keys.sizes[:-1], limits.min, keys.dtype)
    found = loop(builder, find_next, [start, start.full_like(-1, INT64)], [counting(count)])
    return moveaxis(found[-1], 0, -1)


def _among_best_blocks(rows: Value, count: int, descending: bool) -> Value:
    """The best `count` elements lie in the `count` blocks whose own best ones come first."""
    keys, last, length = sort_keys(rows, descending), rows.rank - 1, cast(int, rows.shape[-1])
    worst = np.iinfo(keys.dtype).max
    leaders = in_blocks(keys, _BLOCK, worst).min([last + 1])
    best = sort(_best(leaders, count))  # so that ties keep their order
    blocks = best.unsqueeze((last + 1,)).broadcast((*best.sizes, _BLOCK))
    places = joined(blocks * _BLOCK + blocks.positions(last + 1))
    # To pick from the keys would store them all.
    picked = sort_keys(pick(rows, places.minimum(length - 1), last), descending)
    return pick(places, _best((places < length).where(picked, worst), count), last)


def _best(rows: Value, count: int, descending: bool = False) -> Value:
    """The first `count` of `argsort`, in rows of a known length."""
    length = cast(int, rows.shape[-1])
    if 0 < _SIFTED_SHARE * count * _BLOCK <= length:
        return _among_best_blocks(rows, count, descending)
    if length > _BLOCK and count <= min(_FEW, length // 4):  # a short row sorts quickly
        return _one_by_one(sort_keys(rows, descending), count)
    return narrow(argsort(rows, -1, descending), rows.rank - 1, 0, count)


def _with_ranks(x: Value, axis: int, first: Any, count: Any, descending: bool = False) -> Value:
    """Where the elements of `count` ranks from `first` are."""

    def on_rows(rows: Value) -> Value:
        if isinstance(stop := first + count, int) and isinstance(rows.shape[-1], int):
            order = _best(rows.stop_gradient().astype(widened(rows.dtype)), stop, descending)
        else:
            order = argsort(rows, -1, descending)
        return narrow(order, rows.rank - 1, first, count)

    return along_last_axis(axis, x, on_rows)


def _one_each(x: Value, indices: Value, axis: int, keepdim: bool) -> Ranked:
    found = pick(x, indices, axis), indices
    sizes = indices.sizes if keepdim else replaced(indices.sizes, to_axis(axis, x))
    return Ranked(*(each.reshape(sizes) for each in found))


@operation
def topk(
    x: Value, k: Any, axis: int | None = None, largest: bool = True, sorted: bool = True
) -> Ranked:
    """The `k` largest or smallest elements, always in order. Of equal ones, the first leads."""
    axis, k = -1 if axis is None else axis, to_size(k)
    _require_rank(k, 0, x, axis)
    indices = _with_ranks(x, axis, 0, k, largest)
    return Ranked(pick(x, indices, axis), indices)


@operation
def kthvalue(x: Value, k: int, axis: int | None = None, keepdim: bool = False) -> Ranked:
    """The `k`-th smallest element, counted from 1."""
    axis, k = -1 if axis is None else axis, to_size(k)
    _require_rank(k, 1, x, axis)
    return _one_each(x, _with_ranks(x, axis, k - 1, 1), axis, keepdim)


@operation
def mode(x: Value, axis: int = -1, keepdim: bool = False) -> Ranked:
    """The smallest of the most frequent elements, and the last place where it is."""

    def last_of_commonest(rows: Value) -> Value:
        ordered = pick(rows, order := argsort(rows), -1)
        seen = order.positions(rows.rank - 1) - searchsorted(ordered, ordered)
        return pick(order, argmax(seen, -1, True), -1)

    return _one_each(x, along_last_axis(axis, x, last_of_commonest), axis, keepdim)


class _Samples:
    """The elements of some axes as rows, sorted with NaN last."""

    def __init__(self, x: Value, axis: Any, keepdim: bool, skips_nan: bool) -> None:
        axes = to_axes(axis, x)
        kept = [size for at, size in enumerate(x.sizes) if at not in axes]
        self.sizes = [1 if at in axes else s for at, s in enumerate(x.sizes)] if keepdim else kept
        length = product(map(x.size, axes))
        if 0 in (x.shape[at] for at in axes):
            raise ShapeError(f"has no answer over the empty axes {list(axes)} of {x.spec}")
        self.rows = moveaxis(x, axes, range(len(kept), x.rank)).reshape([product(kept), length])
        self.order = argsort(self.rows)
        count = (~self.rows.isnan()).astype(INT64).sum([1], True)
        self.last = (count - 1).maximum(0)
        """The rank of the largest number in each row."""
        self._first_nan = count
        self._is_spoilt = None if skips_nan else count < filled_with_size(count, length)

    def places(self, ranks: Value) -> Value:
        """Where the elements of some ranks are in each row, or where a NaN is that spoils it."""
        if self._is_spoilt is not None:
            first_nan = self._first_nan.broadcast_like(ranks)
            ranks = self._is_spoilt.broadcast_like(ranks).where(first_nan, ranks)
        return pick(self.order, ranks, 1)

    def at(self, ranks: Value) -> Value:
        return pick(self.rows, self.places(ranks), 1)


def _median(x: Value, axis: Any, keepdim: bool, mode: str, skips_nan: bool) -> Any:
    require_choice("mode", mode, ("avg", "min"))
    if mode == "avg" and not x.spec.is_float:
        x = x.astype(FLOAT32)
    samples = _Samples(x, axis, keepdim, skips_nan)
    lower = samples.at(middle := samples.last // 2)
    if mode == "avg":
        return (lower * 0.5 + samples.at(samples.last - middle) * 0.5).reshape(samples.sizes)
    if len(as_list(axis)) != 1:
        return lower.reshape(samples.sizes)
    return Ranked(lower.reshape(samples.sizes), samples.places(middle).reshape(samples.sizes))


@operation
def median(x: Value, axis: Any = None, keepdim: bool = False, mode: str = "avg") -> Any:
    """The mean of the two middle elements, or for "min" the lower, with its place on one axis."""
    return _median(x, axis, keepdim, mode, skips_nan=False)


@operation
def nanmedian(x: Value, axis: Any = None, keepdim: bool = False, mode: str = "avg") -> Any:
    """The `median` of the elements that are not NaN."""
    return _median(x, axis, keepdim, mode, skips_nan=True)


def _fractions(q: Any) -> Value:
    if isinstance(q, Value):
        if q.rank > 1:
            raise ShapeError(f"needs a number or a vector as q, but gets {q.spec}")
        return q.astype(FLOAT64)
    array = np.array(q, FLOAT64)
    if array.ndim > 1 or not array.size or not ((array >= 0) & (array <= 1)).all():
        raise ShapeError(f"needs one or more numbers from 0 to 1 as q, but gets {q}")
    return constant(array)


def _quantile(
    x: Value, q: Any, axis: Any, keepdim: bool, interpolation: str, skips_nan: bool
) -> Value:
    choices = ("linear", "lower", "higher", "midpoint", "nearest")
    require_choice("interpolation", interpolation, choices)
    samples, q = _Samples(x := as_float(x), axis, keepdim, skips_nan), _fractions(q)
    grid = (samples.rows.size(0), product(q.sizes))
    rank = samples.last.astype(FLOAT64).broadcast(grid) * q.broadcast(grid)
    low, high = rank.floor(), -(-rank).floor()
    if interpolation in ("linear", "midpoint"):
        below, above = samples.at(low.astype(INT64)), samples.at(high.astype(INT64))
        weight = (rank - low).astype(x.dtype) if interpolation == "linear" else 0.5
        result = low.equal(high).where(below, lerp(below, above, weight))
    else:
        chosen = {"lower": low, "higher": high, "nearest": rank.round()}[interpolation]
        result = samples.at(chosen.astype(INT64))
    return result.mT.reshape([*(q.sizes if q.shape != (1,) else ()), *samples.sizes])


@operation
def quantile(
    x: Value, q: Any, axis: Any = None, keepdim: bool = False, interpolation: str = "linear"
) -> Value:
    """The value below which the fraction `q` of the elements lies. Several `q` add a first axis."""
    return _quantile(x, q, axis, keepdim, interpolation, skips_nan=False)


@operation
def nanquantile(
    x: Value, q: Any, axis: Any = None, keepdim: bool = False, interpolation: str = "linear"
) -> Value:
    """The `quantile` of the elements that are not NaN."""
    return _quantile(x, q, axis, keepdim, interpolation, skips_nan=True)
