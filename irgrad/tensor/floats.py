"""Functions of how floats are stored: their signs, exponents, neighbours and limits."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from irgrad.dialects.specs import FLOAT64, INT64
from irgrad.dialects.value import Value
from irgrad.frontend.recording import constant_operation, operation
from irgrad.tensor.arithmetic import clip
from irgrad.tensor.logic import isfinite
from irgrad.tensor.promotion import as_float, unify

__all__ = ["copysign", "frexp", "ldexp", "nan_to_num", "nextafter", "signbit"]

_MANTISSA_BITS, _BIAS = 52, 1023


def _bits(x: Value) -> Value:
    return x.bitcast(np.dtype(f"i{x.dtype.itemsize}"))


@operation
def signbit(x: Value) -> Value:
    """Whether the sign bit of each element is set, as it is for -0.0."""
    return (_bits(x) if x.spec.is_float else x) < 0


@operation
def copysign(x: Any, y: Any) -> Value:
    """The magnitude of `x` with the sign of `y`."""
    x, y = unify(x, y)
    return signbit(y).where(-abs(x), abs(x))


@constant_operation
def nextafter(x: Any, y: Any) -> Value:
    """The float next to `x` in the direction of `y`."""
    x, y = unify(x, y, floats=True)
    start = _bits(x.equal(0).where(copysign(x, y), x))
    grows = x.equal(0) | (x < y).equal(x > 0)
    neighbour = grows.where(start + 1, start - 1).bitcast(x.dtype)
    return (x.isnan() | y.isnan()).where(math.nan, x.equal(y).where(y, neighbour))


def _times_power_of_two(x: Value, exponent: Value) -> Value:
    """In float64, in three steps, since one factor cannot span the range."""
    for steps_left in (3, 2, 1):
        part = exponent // steps_left
        x, exponent = x * (part + _BIAS << _MANTISSA_BITS).bitcast(FLOAT64), exponent - part
    return x


@operation
def ldexp(x: Value, y: Any) -> Value:
    """`x * 2**y`, which is exact for a whole `y`."""
    x = as_float(x)
    wide, power = unify(x.astype(FLOAT64), y.astype(FLOAT64) if isinstance(y, Value) else y)
    power = clip(power, -3 * (_BIAS - 1), 3 * (_BIAS - 1))
    whole = power.isnan().where(0, power.floor())
    scaled = _times_power_of_two(wide, whole.astype(INT64)) * ((power - whole) * math.log(2)).exp()
    is_double = isinstance(y, Value) and y.dtype == FLOAT64
    return scaled if is_double else scaled.astype(x.dtype)


@operation
def frexp(x: Value) -> tuple[Value, Value]:
    """A mantissa, whose magnitude is from 0.5 to below 1, and an exponent, both as floats."""
    x = as_float(x)
    wide = x.astype(FLOAT64)
    is_tiny = abs(wide) < 1  # scaled up, a denormal number shows its exponent
    stored = _bits(abs(is_tiny.where(wide * 2.0**64, wide))) >> _MANTISSA_BITS
    exponent = is_tiny.where(stored - 64, stored) - (_BIAS - 1)
    exponent = (isfinite(x) & ~x.equal(0)).where(exponent, 0)
    return _times_power_of_two(wide, -exponent).astype(x.dtype), exponent.astype(x.dtype)


@operation
def nan_to_num(
    x: Value, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Value:
    """Replaces NaN, and the infinities, which by default become the extreme finite numbers."""
    if not x.spec.is_float:
        return x
    largest = float(ml_dtypes.finfo(x.dtype).max)
    result = x.equal(math.inf).where(largest if posinf is None else posinf, x)
    result = x.equal(-math.inf).where(-largest if neginf is None else neginf, result)
    return x.isnan().where(nan, result)
