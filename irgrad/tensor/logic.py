"""Comparisons, and functions of truth values and bits."""

import math
import operator
from collections.abc import Callable
from typing import Any

from irgrad.dialects.specs import BOOL, FLOAT64, common_shape
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.tensor.outputs import with_out
from irgrad.tensor.promotion import unify
from irgrad.tensor.reductions import all as all_of
from irgrad.tensor.sizes import smaller

__all__ = [
    "allclose",
    "bitwise_and",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "equal",
    "equal_all",
    "greater_equal",
    "greater_than",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "less_equal",
    "less_than",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
]


def _binary(
    name: str, formula: Callable[[Value, Value], Value], meaning: str
) -> Callable[..., Any]:
    def body(x: Any, y: Any) -> Value:
        return formula(*unify(x, y))

    body.__doc__ = f"{meaning}, for each pair of elements."
    return operation(body, name)


def _on_truths(formula: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda x, y: formula(x.astype(BOOL), y.astype(BOOL))


equal = _binary("equal", Value.equal, "`x == y`")
not_equal = _binary("not_equal", lambda x, y: ~x.equal(y), "`x != y`")
less_than = _binary("less_than", operator.lt, "`x < y`")
less_equal = _binary("less_equal", operator.le, "`x <= y`")
greater_than = _binary("greater_than", operator.gt, "`x > y`")
greater_equal = _binary("greater_equal", operator.ge, "`x >= y`")
bitwise_and = with_out(_binary("bitwise_and", operator.and_, "`x & y`"))
bitwise_or = with_out(_binary("bitwise_or", operator.or_, "`x | y`"))
bitwise_xor = with_out(_binary("bitwise_xor", operator.xor, "`x ^ y`"))
logical_and = _binary("logical_and", _on_truths(operator.and_), "Whether both are nonzero")
logical_or = _binary("logical_or", _on_truths(operator.or_), "Whether either is nonzero")
logical_xor = _binary("logical_xor", _on_truths(operator.xor), "Whether just one is nonzero")


def _is_in_width(distance: Value) -> Value:
    return (distance >= 0) & (distance < 8 * distance.dtype.itemsize)


@with_out
@operation
def bitwise_left_shift(x: Any, y: Any, is_arithmetic: bool = True) -> Value:
    """`x << y`, which is the same for both kinds of shift. A distance out of range gives 0."""
    x, y = unify(x, y)
    return _is_in_width(y).where(x << y, 0)


@with_out
@operation
def bitwise_right_shift(x: Any, y: Any, is_arithmetic: bool = True) -> Value:
    """`x >> y`, which shifts in the sign, or else zeros. A distance out of range shifts all out."""
    x, y = unify(x, y)
    fill = (x < 0).where(~x.full_like(0), 0) if is_arithmetic else x.full_like(0)
    return _is_in_width(y).where((x ^ fill) >> y, 0) ^ fill


@with_out
@operation
def bitwise_not(x: Value) -> Value:
    """`~x`."""
    return ~x


@operation
def logical_not(x: Value) -> Value:
    """Whether each element is zero."""
    return ~x.astype(BOOL)


@operation
def isnan(x: Value) -> Value:
    """Whether each element is NaN."""
    return x.isnan()


@operation
def isinf(x: Value) -> Value:
    """Whether each element is infinite."""
    return abs(x).equal(math.inf) if x.spec.is_float else x.full_like(False, BOOL)


@operation
def isfinite(x: Value) -> Value:
    """Whether each element is neither infinite nor NaN."""
    return abs(x) < math.inf if x.spec.is_float else x.full_like(True, BOOL)


@operation
def isposinf(x: Value) -> Value:
    """Whether each element is positive infinity."""
    return isinf(x) & (x > 0)


@operation
def isneginf(x: Value) -> Value:
    """Whether each element is negative infinity."""
    return isinf(x) & (x < 0)


@operation
def isclose(
    x: Value, y: Value, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Value:
    """Whether `|x - y| <= atol + rtol * |y|`. An infinity is close only to itself."""
    x, y = (each.astype(FLOAT64) for each in unify(x, y))
    is_close = x.equal(y) | isfinite(y) & (abs(x - y) <= abs(y) * rtol + atol)
    return is_close | x.isnan() & y.isnan() if equal_nan else is_close


@operation
def allclose(
    x: Value, y: Value, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Value:
    """Whether `isclose` holds for every pair."""
    return all_of(isclose(x, y, rtol, atol, equal_nan))


@operation
def equal_all(x: Value, y: Value) -> Value:
    """Whether two tensors have one shape, and equal elements."""
    if common_shape(x.shape, y.shape) is None:
        return x.emitter.full((), False, BOOL)
    shared = tuple(map(smaller, x.sizes, y.sizes))  # open sizes may still differ
    result = all_of(equal(*(each.slice((0,) * x.rank, shared) for each in (x, y))))
    for sizes in zip(x.sizes, y.sizes, strict=True):
        result &= equal(*sizes)
    return result
