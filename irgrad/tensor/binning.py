"""Searches in sorted sequences, and counts of what falls into bins."""

import math
from typing import Any

from irgrad.dialects.core import GatherOp, ScatterAddOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32, FLOAT64, INT32, INT64, common_shape, require_kind
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import constant_operation
from irgrad.tensor.arithmetic import lerp
from irgrad.tensor.creation import counting, full
from irgrad.tensor.manipulation import flatten, narrow, reshape
from irgrad.tensor.ordering import pick, sort
from irgrad.tensor.promotion import as_float, unify
from irgrad.tensor.repetition import bit_length, repeat
from irgrad.tensor.sizes import count_up_to, larger, product, to_size

__all__ = [
    "bincount",
    "bucketize",
    "histogram",
    "histogram_bin_edges",
    "histogramdd",
    "isin",
    "searchsorted",
]


def _comparable(*tensors: Value) -> list[Value]:
    if len({x.dtype for x in tensors}) == 1:
        return list(tensors)
    return [x.astype(FLOAT64 if any(y.spec.is_float for y in tensors) else INT64) for x in tensors]


@constant_operation
def searchsorted(
    sorted_sequence: Value,
    values: Value,
    out_int32: bool = False,
    right: bool = False,
    *,
    side: str | None = None,
    sorter: Any = None,
) -> Value:
    """How many elements of a rising row are below each value, or with `right` not above it.

    One row serves all values, or else each row has a row of values. NaN is the largest.
    """
    require_choice("side", side, (None, "right") if right else (None, "left", "right"))
    rows, values = _comparable(sorted_sequence.stop_gradient(), values.stop_gradient())
    batch = rows.rank - 1
    if batch < 0 or (batch and common_shape(rows.shape[:-1], values.shape[:-1]) is None):
        raise ShapeError(f"cannot search {rows.spec} for {values.spec}")
    if sorter is not None:
        rows = pick(rows, sorter, -1)
    length = rows.size(-1)
    trips = bit_length(length)

    def halve(trip: Value, known: Value) -> list[Value]:
        stride = trip.full_like(1) << filled_with_size(trip, trips) - 1 - trip
        tried = (known + stride.broadcast_like(known)).minimum(filled_with_size(known, length))
        met = rows.emitter.emit(GatherOp, rows, tried - 1, batch=batch)
        if right or side == "right":
            return [((met <= values) | values.isnan()).where(tried, known)]
        return [((met < values) | values.isnan() & ~met.isnan()).where(tried, known)]

    (counts,) = repeat(trips, halve, [values.full_like(0, INT64)])
    return counts.astype(INT32 if out_int32 else INT64)


@constant_operation
def bucketize(
    x: Value, sorted_sequence: Value, out_int32: bool = False, right: bool = False
) -> Value:
    """The bucket of each element, among the rising borders of a vector. See `searchsorted`."""
    if sorted_sequence.rank != 1:
        raise ShapeError(f"needs a vector of borders, but gets {sorted_sequence.spec}")
    return searchsorted(sorted_sequence, x, out_int32, right)


@constant_operation
def isin(x: Value, test_x: Value, assume_unique: bool = False, invert: bool = False) -> Value:
    """Whether each element occurs in `test_x`. Repeats do no harm, with `assume_unique` too."""
    known = sort(flatten(test_x))
    found = (searchsorted(known, x) < searchsorted(known, x, right=True)) & ~x.isnan()
    return ~found if invert else found


def _totals(bins: Value, weights: Value | None, count: Any) -> Value:
    terms = bins.full_like(1, INT64) if weights is None else weights.reshape(bins.sizes)
    return bins.emitter.emit(ScatterAddOp, terms, bins, shape=(count,))


@constant_operation
def bincount(x: Value, weights: Any = None, minlength: Any = 0) -> Value:
    """How often each integer from 0 to the largest occurs, or the sum of its weights."""
    require_kind(x.spec, "iu")
    if x.rank != 1:
        raise ShapeError(f"needs a vector, but gets {x.spec}")
    if weights is not None and weights.dtype != FLOAT32:
        weights = weights.astype(FLOAT64)
    return _totals(x, weights, larger(count_up_to(x.astype(INT64) + 1), to_size(minlength)))


def _even_edges(x: Value, bins: int, bounds: Any) -> Value:
    """In float64. Without `bounds` they span the data, and an empty span grows by 0.5 each way."""
    if bins < 1:
        raise ShapeError(f"needs at least one bin, but gets {bins}")
    if bounds is None:
        low, high = (x.min(), x.max()) if 0 not in x.shape else (full([], 0), full([], 1))
    elif -math.inf < bounds[0] <= bounds[1] < math.inf:
        low, high = (full([], bound, FLOAT64) for bound in bounds)
    else:
        raise ShapeError(f"needs a finite, rising range, but gets {list(bounds)}")
    low, high = low.astype(FLOAT64), high.astype(FLOAT64)
    margin = low.equal(high).astype(FLOAT64) * 0.5
    return lerp(low - margin, high + margin, counting(bins + 1, FLOAT64) / bins)


def _bins_of(x: Value, edges: Value) -> Value:
    """The last bin holds both its edges. What lies outside gets a negative number."""
    count = edges.size(0) - 1
    x, last = unify(x, narrow(edges, 0, count, 1))
    passed = searchsorted(edges, x, right=True)
    return (x <= last).where(passed.minimum(filled_with_size(passed, count)) - 1, -1)


def _binned(columns: list[Value], edges: list[Value], weights: Any, density: bool) -> Value:
    sizes = [each.size(0) - 1 for each in edges]
    cells, is_inside = columns[0].full_like(0, INT64), ~columns[0].isnan()
    for column, borders, size in zip(columns, edges, sizes, strict=True):
        bins = _bins_of(column, borders)
        cells, is_inside = cells * filled_with_size(cells, size) + bins, is_inside & (bins >= 0)
    totals = _totals(is_inside.where(cells + 1, 0), weights, product(sizes) + 1)
    totals = narrow(totals, 0, 1, product(sizes)).reshape(sizes)
    if not density:
        return totals
    shares = totals.astype(FLOAT64) / totals.sum().astype(FLOAT64).broadcast_like(totals)
    for axis, (borders, size) in enumerate(zip(edges, sizes, strict=True)):
        widths = (narrow(borders, 0, 1, size) - narrow(borders, 0, 0, size)).astype(FLOAT64)
        shares /= widths.unsqueeze(tuple(range(1, len(sizes) - axis))).broadcast_like(shares)
    return shares


@constant_operation
def histogram_bin_edges(input: Value, bins: int = 100, min: float = 0.0, max: float = 0.0) -> Value:
    """The edges of the bins of `histogram`, in the default float type."""
    return _even_edges(input, bins, (min, max) if min or max else None).astype(to_dtype(None))


@constant_operation
def histogram(
    input: Value,
    bins: int = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: Any = None,
    density: bool = False,
) -> Value:
    """Counts the elements in equal bins from `min` to `max`, or if both are 0 over all the data.

    With `weight` or `density` the result is float32.
    """
    x = flatten(input if input.spec.is_float else input.astype(FLOAT64))
    edges = _even_edges(x, bins, (min, max) if min or max else None).astype(x.dtype)
    totals = _binned([x], [edges], weight, density)
    return totals if weight is None and not density else totals.astype(FLOAT32)


@constant_operation
def histogramdd(
    x: Value, bins: Any = 10, ranges: Any = None, density: bool = False, weights: Any = None
) -> tuple[Value, list[Value]]:
    """Counts the points that lie along the last axis, and gives the edges for each coordinate.

    `bins` is a count, or for each coordinate a count or a vector of edges. `ranges` lists a lower
    and an upper bound for each.
    """
    if x.rank < 2 or not isinstance(width := x.shape[-1], int):
        raise ShapeError(f"needs points along a last axis of known size, but gets {x.spec}")
    bins = bins if isinstance(bins, list | tuple) else [bins] * width
    if len(bins) != width or (ranges is not None and len(ranges) != 2 * width):
        raise ShapeError(f"needs bins, and any pair of bounds, for each of {width} coordinates")
    points = reshape(as_float(x), [-1, width])
    columns = [flatten(narrow(points, 1, at, 1)) for at in range(width)]
    edges = [
        given if isinstance(given, Value) else _even_edges(column, given, bounds)
        for at, (column, given) in enumerate(zip(columns, bins, strict=True))
        for bounds in [ranges and ranges[2 * at : 2 * at + 2]]
    ]
    edges = [each.astype(points.dtype) for each in edges]
    return _binned(columns, edges, weights, density).astype(points.dtype), edges
