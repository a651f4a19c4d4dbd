"""Reductions. `axis` is one axis, several, or None for all; `keepdim` keeps them with size 1."""

import math
from typing import Any

import numpy as np

from irgrad.dialects.core.reductions import spread
from irgrad.dialects.specs import BOOL, FLOAT32, FLOAT64, HALVES, INT32, INT64, widened
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.tensor.promotion import as_float
from irgrad.tensor.sizes import larger, product, to_axes, to_axis

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "logsumexp",
    "max",
    "mean",
    "min",
    "std",
    "sum",
    "var",
]


@operation
def sum(x: Value, axis: Any = None, dtype: Any = None, keepdim: bool = False) -> Value:
    """The sum. Booleans and int32 add up as int64, unless `dtype` says otherwise."""
    widened = INT64 if x.dtype in (BOOL, INT32) else x.dtype
    return x.astype(to_dtype(dtype, widened)).sum(to_axes(axis, x), keepdim)


def _count(x: Value, axis: Any) -> Any:
    return product(x.size(each) for each in to_axes(axis, x))


@operation
def mean(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
    """The mean, in the dtype of `x`."""
    total = x.astype(widened(x.dtype) if x.spec.is_float else FLOAT64).sum(
        to_axes(axis, x), keepdim
    )
    return (total / filled_with_size(total, _count(x, axis))).astype(x.dtype)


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
