"""Reductions. `axis` is one axis, several, or None for all; `keepdim` keeps them with size 1."""

import math
from typing import Any

import numpy as np

from irgrad.dialects.core.reductions import spread
from irgrad.dialects.nn import SoftmaxOp
from irgrad.dialects.specs import BOOL, FLOAT32, FLOAT64, HALVES, INT32, INT64, widened
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.tensor.outputs import with_last_out
from irgrad.tensor.promotion import as_float
from irgrad.tensor.sizes import larger, product, to_axes, to_axis

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "logsumexp",
    "max",
    "mean",
    "min",
    "nanmean",
    "nansum",
    "reduce_as",
    "softmax",
    "std",
    "sum",
    "var",
]


@with_last_out
@operation
def sum(x: Value, axis: Any = None, dtype: Any = None, keepdim: bool = False) -> Value:
    """The sum. Booleans and int32 add up as int64, unless `dtype` says otherwise."""
    widened = INT64 if x.dtype in (BOOL, INT32) else x.dtype
    return x.astype(to_dtype(dtype, widened)).sum(to_axes(axis, x), keepdim)


def _count(x: Value, axis: Any) -> Any:
    return product(x.size(each) for each in to_axes(axis, x))


@with_last_out
@operation
def mean(x: Value, axis: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Value:
    """The mean, in `dtype` or else that of `x`."""
    x = x.astype(to_dtype(dtype, x.dtype))
    total = x.astype(widened(x.dtype) if x.spec.is_float else FLOAT64).sum(
        to_axes(axis, x), keepdim
    )
    return (total / filled_with_size(total, _count(x, axis))).astype(x.dtype)


@operation
def nansum(x: Value, axis: Any = None, dtype: Any = None, keepdim: bool = False) -> Value:
    """The sum of the elements that are not NaN."""
    return sum(x.isnan().where(0, x), axis, dtype, keepdim)


@operation
def nanmean(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
    """The mean of the elements that are not NaN, or NaN if there are none."""
    x = as_float(x)
    total = nansum(x, axis, widened(x.dtype), keepdim)
    return (total / sum(~x.isnan(), axis, total.dtype, keepdim)).astype(x.dtype)


@operation
def count_nonzero(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
    """How many elements are not zero."""
    return sum(x.astype(BOOL), axis, keepdim=keepdim)


@operation
def reduce_as(x: Value, target: Value) -> Value:
    """The sum over the axes along which `target` would broadcast to `x`."""
    return x.astype(INT64 if x.dtype in (BOOL, INT32) else x.dtype).sum_to(target.sizes)


@operation
def var(x: Value, axis: Any = None, unbiased: bool | None = None, keepdim: bool = False) -> Value:
    """The variance, which divides by one less than the count unless `unbiased` is False."""
    x = as_float(x)
    if x.dtype in HALVES:
        return var(x.astype(FLOAT32), axis, unbiased, keepdim).astype(x.dtype)
    deviation = x - spread(mean(x, axis), to_axes(axis, x), x)
    total = sum(deviation * deviation, axis, keepdim=keepdim)
    count = _count(x, axis)
    return total / filled_with_size(total, count if unbiased is False else larger(count - 1, 0))


@operation
def std(x: Value, axis: Any = None, unbiased: bool = True, keepdim: bool = False) -> Value:
    """The square root of `var`."""
    return var(x, axis, unbiased, keepdim).sqrt()


@operation
def max(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
    """The largest element. Tied elements share the gradient equally."""
    return x.max(to_axes(axis, x), keepdim)


@operation
def min(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
    """The smallest element. Tied elements share the gradient equally."""
    return x.min(to_axes(axis, x), keepdim)


amax, amin = max, min


@operation
def any(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
    """Whether some element is nonzero."""
    return sum(x.astype(BOOL), axis, keepdim=keepdim) > 0


@operation
def all(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
    """Whether every element is nonzero."""
    return ~any(~x.astype(BOOL), axis, keepdim)


@operation
def logsumexp(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
    """`log(sum(exp(x)))`, without overflow. A row that is all -inf has a zero gradient."""
    x, axes = as_float(x), to_axes(axis, x)
    peak = x.max(axes).stop_gradient()
    shift = (abs(peak) < math.inf).where(peak, 0)
    total = (x - spread(shift, axes, x)).exp().sum(axes)
    is_masked = total.equal(0)
    result = is_masked.where(-math.inf, is_masked.where(1, total).log() + shift)
    return result.unsqueeze(axes) if keepdim else result


@operation
def softmax(input: Value, dim: int | None = None, dtype: Any = None) -> Value:
    """`exp(input)` scaled to add up to 1. `dim` is by default 0 for 0, 1 or 3 axes, or else 1."""
    x = input.astype(to_dtype(dtype, input.dtype))
    axis = to_axis(int(x.rank not in (0, 1, 3)) if dim is None else dim, x)
    return x.emitter.emit(SoftmaxOp, x.reshape(x.sizes or [1]), axis=axis).reshape(x.sizes)


def _first_extreme(x: Value, reduce: Any, axis: Any, keepdim: bool, dtype: Any) -> Value:
    kept = to_axes(axis, x)
    if axis is None or not x.rank:
        x, axis = x.reshape([product(x.sizes)]), 0
    axes = (to_axis(axis, x),)
    wins = x.equal(spread(reduce(x, axes), axes, x)) | x.isnan()
    first = wins.where(x.positions(axes[0]), np.iinfo(INT64).max).min(axes)
    return (first.unsqueeze(kept) if keepdim else first).astype(to_dtype(dtype, INT64))


@operation
def argmax(x: Value, axis: int | None = None, keepdim: bool = False, dtype: Any = "int64") -> Value:
    """The index of the first largest element. With no axis, it indexes the flattened tensor."""
    return _first_extreme(x, Value.max, axis, keepdim, dtype)


@operation
def argmin(x: Value, axis: int | None = None, keepdim: bool = False, dtype: Any = "int64") -> Value:
    """The index of the first smallest element. With no axis, it indexes the flattened tensor."""
    return _first_extreme(x, Value.min, axis, keepdim, dtype)
