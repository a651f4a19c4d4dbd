"""Pointwise functions of several operands, which broadcast and promote."""

import operator
from functools import reduce
from numbers import Real
from typing import Any

from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.specs import BOOL, FLOAT64, require_kind
from irgrad.dialects.value import Value, broadcast_together
from irgrad.frontend.arguments import as_list, reject
from irgrad.frontend.recording import operation
from irgrad.tensor.promotion import unify

__all__ = [
    "add",
    "add_n",
    "clip",
    "divide",
    "floor_divide",
    "floor_mod",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "pow",
    "remainder",
    "scale",
    "subtract",
    "where",
]

_EXPONENT_BITS = 6  # a larger power of anything but 0, 1 and -1 overflows int64


@operation
def add(x: Any, y: Any) -> Value:
    """`x + y`."""
    x, y = unify(x, y)
    return x | y if x.dtype == BOOL else x + y


@operation
def subtract(x: Any, y: Any) -> Value:
    """`x - y`."""
    return operator.sub(*unify(x, y))


@operation
def multiply(x: Any, y: Any) -> Value:
    """`x * y`."""
    x, y = unify(x, y)
    return x & y if x.dtype == BOOL else x * y


@operation
def divide(x: Any, y: Any) -> Value:
    """`x / y`, which is a float even for integers."""
    return operator.truediv(*unify(x, y, floats=True))


@operation
def floor_divide(x: Any, y: Any) -> Value:
    """`x / y` rounded down."""
    x, y = unify(x, y)
    return (x / y).floor() if x.spec.is_float else x // y


@operation
def remainder(x: Any, y: Any) -> Value:
    """What `floor_divide` leaves, which has the sign of `y`."""
    x, y = unify(x, y)
    if not x.spec.is_float:
        return x % y
    times = (x / y).floor()
    return times.equal(0).where(x, x - times * y)


mod = floor_mod = remainder


@operation
def pow(x: Any, y: Any) -> Value:
    """`x ** y`. For integers, a negative power rounds toward zero."""
    x, y = unify(x, y)
    if x.spec.is_float:
        return x**y
    result, square, is_unit = x.full_like(1), x, abs(x).equal(1)
    exponent = abs(y).minimum((y & 1) + (2**_EXPONENT_BITS - 2))
    for bit in range(_EXPONENT_BITS):
        result = (exponent & 1 << bit).equal(0).where(result, result * square)
        square = square * square
    return ((y < 0) & ~is_unit).where(0, result)


@operation
def maximum(x: Any, y: Any) -> Value:
    """The larger of each pair, or NaN if either is."""
    return Value.maximum(*unify(x, y))


@operation
def minimum(x: Any, y: Any) -> Value:
    """The smaller of each pair, or NaN if either is."""
    return Value.minimum(*unify(x, y))


@operation
def clip(x: Value, min: Any = None, max: Any = None) -> Value:
    """`x` held between two bounds. An element that lies on a bound keeps its gradient."""
    if isinstance(min, Real) and isinstance(max, Real) and max < min:
        raise ShapeError(f"needs min <= max, but gets {min} and {max}")
    for bound, is_beyond in ((min, operator.lt), (max, operator.gt)):
        if bound is not None:
            x, bound = unify(x, bound)
            x = is_beyond(x, bound).where(bound, x)
    return x


@operation
def where(condition: Value, x: Any = None, y: Any = None) -> Value:
    """`x` where `condition` holds, and `y` elsewhere."""
    if x is None or y is None:
        raise DTypeError("needs both x and y")
    require_kind(condition.spec, "b")
    return Value.where(*broadcast_together(condition, *unify(x, y)))


@operation
def scale(
    x: Value, scale: Any = 1.0, bias: float = 0.0, bias_after_scale: bool = True, act: Any = None
) -> Value:
    """`x * scale + bias`, or `(x + bias) * scale`, in the dtype of `x`."""
    reject(act=act)
    wide = x if x.spec.is_float else x.astype(FLOAT64)
    result = multiply(wide, scale) + bias if bias_after_scale else multiply(wide + bias, scale)
    return result.astype(x.dtype)


@operation
def add_n(inputs: Any) -> Value:
    """The sum of some tensors of one shape."""
    if not (terms := as_list(inputs)):
        raise DTypeError("needs at least one tensor")
    return reduce(operator.add, terms)
