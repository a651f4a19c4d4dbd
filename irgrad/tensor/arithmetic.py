"""Pointwise functions of several operands, which broadcast and promote."""

import operator
from functools import reduce
from numbers import Real
from typing import Any, cast

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import loop
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.specs import BOOL, FLOAT64, INT64, require_kind
from irgrad.dialects.value import Value, broadcast_together
from irgrad.frontend.arguments import as_list, reject, require_choice
from irgrad.frontend.recording import operation
from irgrad.frontend.varying import Varying, is_valid
from irgrad.tensor.promotion import unify
from irgrad.tensor.search import nonzero

__all__ = [
    "add",
    "add_n",
    "clip",
    "divide",
    "floor_divide",
    "floor_mod",
    "fmax",
    "fmin",
    "gcd",
    "heaviside",
    "lcm",
    "lerp",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "pow",
    "remainder",
    "scale",
    "subtract",
    "true_divide",
    "where",
]

_EXPONENT_BITS = 6  # a larger power of anything but 0, 1 and -1 overflows int64


@operation
def add(x: Any, y: Any, *, alpha: Any = None) -> Value:
    """`x + y`, or `x + alpha * y`."""
    x, y = unify(x, y if alpha is None else multiply(y, alpha))
    return x | y if x.dtype == BOOL else x + y


@operation
def subtract(x: Any, y: Any, *, alpha: Any = None) -> Value:
    """`x - y`, or `x - alpha * y`."""
    return operator.sub(*unify(x, y if alpha is None else multiply(y, alpha)))


@operation
def multiply(x: Any, y: Any) -> Value:
    """`x * y`."""
    x, y = unify(x, y)
    return x & y if x.dtype == BOOL else x * y


@operation
def divide(x: Any, y: Any, *, rounding_mode: str | None = None) -> Value:
    """`x / y`, which is a float even for integers, unless it is rounded by "floor" or "trunc"."""
    require_choice("rounding_mode", rounding_mode, (None, "floor", "trunc"))
    if rounding_mode is None:
        return operator.truediv(*unify(x, y, floats=True))
    if rounding_mode == "floor":
        return floor_divide(x, y)
    x, y = unify(x, y)
    size = floor_divide(abs(x), abs(y))
    return ((x < 0) ^ (y < 0)).where(-size, size)


@operation
def true_divide(input: Any, other: Any) -> Value:
    """`input / other`."""
    return divide(input, other)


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
def fmax(x: Any, y: Any) -> Value:
    """The larger of each pair, or the one that is not NaN. A tie's gradient goes to `x`."""
    x, y = unify(x, y)
    return ((x >= y) | y.isnan()).where(x, y)


@operation
def fmin(x: Any, y: Any) -> Value:
    """The smaller of each pair, or the one that is not NaN. A tie's gradient goes to `x`."""
    x, y = unify(x, y)
    return ((x <= y) | y.isnan()).where(x, y)


@operation
def heaviside(x: Any, y: Any) -> Value:
    """0 where `x` is negative, 1 where it is positive, and `y` where it is zero."""
    x, y = unify(x, y)
    return x.equal(0).where(y, (x > 0).astype(x.dtype))


@operation
def lerp(x: Any, y: Any, weight: Any) -> Value:
    """The point at the fraction `weight` of the way from `x` to `y`. Both ends are exact."""
    x, y, weight = unify(x, y, weight, floats=True)
    return (weight < 0.5).where(x + weight * (y - x), y - (1 - weight) * (y - x))


@operation
def gcd(x: Any, y: Any) -> Value:
    """The greatest common divisor, which is 0 for two zeros."""
    x, y = unify(x, y)
    require_kind(x.spec, "iu")

    def euclid(_: Value, a: Value, b: Value) -> list[Value]:
        a, b = b.equal(0).where(a, b), a % b
        return [(~b.equal(0)).astype(INT64).sum() > 0, a, b]

    return abs(loop(cast(Builder, x.emitter), euclid, [x.emitter.full((), True, BOOL), x, y])[1])


@operation
def lcm(x: Any, y: Any) -> Value:
    """The least common multiple, which is 0 if either is."""
    x, y = unify(x, y)
    return abs(x // gcd(x, y) * y)


@operation
def clip(x: Value, min: Any = None, max: Any = None) -> Value:
    """`x` held between two bounds. An element that lies on a bound keeps its gradient."""
    are_numbers = isinstance(min, Real | Varying) and isinstance(max, Real | Varying)
    if are_numbers and not is_valid(lambda low, high: not high < low, min, max):
        raise ShapeError(f"needs min <= max, but gets {min} and {max}")
    for bound, is_beyond in ((min, operator.lt), (max, operator.gt)):
        if bound is not None:
            x, bound = unify(x, bound)
            x = is_beyond(x, bound).where(bound, x)
    return x


@operation
def where(condition: Value, x: Any = None, y: Any = None) -> Any:
    """`x` where `condition` holds, and `y` elsewhere. With neither, the indices where it holds."""
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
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
