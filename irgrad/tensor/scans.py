"""Running products and extremes, differences, and integrals along an axis."""

from collections.abc import Callable, Sequence
from typing import Any

from irgrad.dialects.core import GatherOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import BOOL, INT64, widened
from irgrad.dialects.value import Value
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import multiply
from irgrad.tensor.creation import counting
from irgrad.tensor.manipulation import concat, flatten, moveaxis, narrow
from irgrad.tensor.ordering import along_last_axis, cumsum, pick
from irgrad.tensor.outputs import with_out
from irgrad.tensor.promotion import as_float
from irgrad.tensor.repetition import bit_length, repeat
from irgrad.tensor.segments import across_rows
from irgrad.tensor.sizes import larger, product, smaller, to_axes, to_axis
from irgrad.tensor.special import logaddexp

__all__ = [
    "cummax",
    "cummin",
    "cumprod",
    "cumulative_trapezoid",
    "diff",
    "logcumsumexp",
    "prod",
    "trapezoid",
]


def running(
    combine: Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]], *tensors: Value
) -> list[Value]:
    """Folds each row with all before it, by an associative function of (earlier, later).

    Each trip doubles the stretch that a row covers, so the rows are worked on in parallel.
    """
    count = tensors[0].size(0)

    def double(trip: Value, *later: Value) -> list[Value]:
        rows = counting(count)
        sources = rows - (rows.full_like(1) << trip.broadcast_like(rows))
        earlier = [x.emitter.emit(GatherOp, x, sources.maximum(0)) for x in later]
        pairs = zip(combine(earlier, later), later, strict=True)
        return [across_rows(sources >= 0, old).where(new, old) for new, old in pairs]

    return repeat(bit_length(count - 1), double, tensors)


def _accumulated(combine: Callable[[Value, Value], Value], x: Value, axis: int | None) -> Value:
    def on_rows(rows: Value) -> Value:
        first = moveaxis(rows, -1, 0).astype(widened(x.dtype))
        (result,) = running(lambda earlier, later: [combine(earlier[0], later[0])], first)
        return moveaxis(result, 0, -1).astype(x.dtype)

    return on_rows(flatten(x)) if axis is None else along_last_axis(axis, x, on_rows)


@operation
def cumprod(x: Value, dim: int | None = None, dtype: Any = None) -> Value:
    """The running product along `dim`, or of the flattened tensor. Zeros have exact gradients."""
    return _accumulated(multiply, x.astype(to_dtype(dtype, x.dtype)), dim)


@operation
def logcumsumexp(x: Value, axis: int | None = None, dtype: Any = None) -> Value:
    """`log(cumsum(exp(x)))`, without overflow."""
    return _accumulated(logaddexp, as_float(x.astype(to_dtype(dtype, x.dtype))), axis)


def _product_of_rows(rows: Value) -> Value:
    """Multiplies one half by the other, until one row is left. It never divides."""
    rest = (0,) * (rows.rank - 1)
    if not isinstance(rows.shape[0], int):
        return narrow(cumprod(rows.pad((1, *rest), (0, *rest), 1), 0), 0, rows.size(0), 1)
    while (count := rows.size(0)) != 1:
        half = max((count + 1) // 2, 1)
        rows = rows.pad((0, *rest), (2 * half - count, *rest), 1)
        rows = narrow(rows, 0, 0, half) * narrow(rows, 0, half, half)
    return rows


@with_out
@operation
def prod(x: Value, axis: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
    """The product. Booleans multiply as int64, and zeros have exact gradients."""
    x, axes = x.astype(to_dtype(dtype, INT64 if x.dtype == BOOL else x.dtype)), to_axes(axis, x)
    kept = [size for at, size in enumerate(x.sizes) if at not in axes]
    rows = moveaxis(x, axes, range(len(axes))).reshape([product(map(x.size, axes)), *kept])
    result = _product_of_rows(rows.astype(widened(x.dtype))).reshape(kept).astype(x.dtype)
    return result.unsqueeze(axes) if keepdim else result


def _running_extreme(
    x: Value, axis: int | None, dtype: Any, wins: Callable[[Value, Value], Value]
) -> tuple[Value, Value]:
    def better(earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        is_later = wins(later[0], earlier[0]) | later[0].isnan()
        return [is_later.where(new, old) for new, old in zip(later, earlier, strict=True)]

    def winners(rows: Value) -> Value:
        first = moveaxis(rows.stop_gradient(), -1, 0)
        return moveaxis(running(better, first, first.positions(0))[1], 0, -1)

    if axis is None:
        x, axis = flatten(x), 0
    indices = along_last_axis(axis, x, winners)
    return pick(x, indices, axis), indices.astype(to_dtype(dtype))


@operation
def cummax(x: Value, axis: int | None = None, dtype: Any = "int64") -> tuple[Value, Value]:
    """The largest element so far, and the last place where it was. NaN stays once it is met."""
    return _running_extreme(x, axis, dtype, Value.__ge__)


@operation
def cummin(x: Value, axis: int | None = None, dtype: Any = "int64") -> tuple[Value, Value]:
    """The smallest element so far, and the last place where it was. NaN stays once it is met."""
    return _running_extreme(x, axis, dtype, Value.__le__)


def _neighbours(x: Value, axis: int) -> tuple[Value, Value]:
    size = x.size(axis := to_axis(axis, x))
    count = larger(size - 1, 0)
    return narrow(x, axis, 0, count), narrow(x, axis, smaller(size, 1), count)


@operation
def diff(x: Value, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Value:
    """Each element less the one before it, taken `n` times, after joining on the given ends."""
    if n < 0 or not x.rank:
        raise ShapeError(f"cannot take {n} differences of {x.spec}")
    x = concat([piece for piece in (prepend, x, append) if piece is not None], axis)
    for _ in range(n):
        before, after = _neighbours(x, axis)
        x = after ^ before if x.dtype == BOOL else after - before
    return x


def _trapezoids(y: Value, x: Value | None, dx: Any, axis: int) -> Value:
    before, after = _neighbours(as_float(y), axis)
    if x is None:
        return multiply((before + after) * 0.5, 1 if dx is None else dx)
    if dx is not None:
        raise ShapeError("needs x or dx, but gets both")
    if x.rank == 1:
        x = x.unsqueeze(tuple(at for at in range(y.rank) if at != to_axis(axis, y)))
    return multiply((before + after) * 0.5, diff(as_float(x), 1, axis))


@operation
def trapezoid(y: Value, x: Any = None, dx: Any = None, axis: int = -1) -> Value:
    """The integral of samples `y`, at the points `x` or `dx` apart, by the trapezoid rule."""
    return _trapezoids(y, x, dx, axis).sum([to_axis(axis, y)])


@operation
def cumulative_trapezoid(y: Value, x: Any = None, dx: Any = None, axis: int = -1) -> Value:
    """`trapezoid` up to each sample but the first."""
    return cumsum(_trapezoids(y, x, dx, axis), axis)
