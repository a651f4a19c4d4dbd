"""Inverse trigonometric and hyperbolic functions, and others of angles. Integers become floats.

Where a formula has two branches, each gets a harmless argument outside its own range, so that
the one that is not chosen puts no NaN into a gradient.
"""

import math
from typing import Any

from irgrad.dialects.core import Atan2Op
from irgrad.dialects.core.approximations import polynomial
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.tensor.promotion import as_float, in_floats

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "deg2rad",
    "hypot",
    "rad2deg",
    "sinc",
]

_HUGE = 2.0**28
"""Beside the square of this, 1 is lost even in float64."""


def _angle(y: Value, x: Value) -> Value:
    return x.emitter.emit(Atan2Op, y, x)


def _other_side(x: Value) -> Value:
    return (1 - x).sqrt() * (1 + x).sqrt()


@operation
def atan2(x: Any, y: Any) -> Value:
    """The angle whose tangent is `x / y`, from -pi to pi. Its gradient at the origin is 0."""
    return in_floats(_angle, x, y)


@operation
def atan(x: Value) -> Value:
    """The inverse tangent."""
    return in_floats(_angle, x, 1)


@operation
def asin(x: Value) -> Value:
    """The inverse sine."""
    return in_floats(lambda x: _angle(x, _other_side(x)), x)


@operation
def acos(x: Value) -> Value:
    """The inverse cosine."""
    return in_floats(lambda x: _angle(_other_side(x), x), x)


def _asinh(x: Value) -> Value:
    size = (x < 0).where(-x, x)  # unlike `abs`, this has a slope at 0
    is_huge = size > _HUGE
    modest = is_huge.where(1, size)
    near = (modest * (1 + modest / (1 + (1 + modest * modest).sqrt()))).log1p()
    result = is_huge.where(is_huge.where(size, 1).log() + math.log(2), near)
    return (x < 0).where(-result, result)


@operation
def asinh(x: Value) -> Value:
    """The inverse hyperbolic sine."""
    return in_floats(_asinh, x)


def _acosh(x: Value) -> Value:
    excess = (x > _HUGE).where(1, x - 1)
    near = (excess + excess.sqrt() * (excess + 2).sqrt()).log1p()
    return (x > _HUGE).where(x.log() + math.log(2), near)


@operation
def acosh(x: Value) -> Value:
    """The inverse hyperbolic cosine."""
    return in_floats(_acosh, x)


@operation
def atanh(x: Value) -> Value:
    """The inverse hyperbolic tangent."""
    return in_floats(lambda x: (x.log1p() - (-x).log1p()) * 0.5, x)


def _hypot(x: Value, y: Value) -> Value:
    size = abs(x).maximum(abs(y)).stop_gradient()
    is_infinite = abs(x).equal(math.inf) | abs(y).equal(math.inf)
    is_edge = is_infinite | size.equal(0)
    unit = is_edge.where(1, size)
    a, b = (is_edge.where(1, each) / unit for each in (x, y))
    return is_infinite.where(math.inf, is_edge.where(0, (a * a + b * b).sqrt() * unit))


@operation
def hypot(x: Any, y: Any) -> Value:
    """`sqrt(x**2 + y**2)`, without overflow. Its gradient at the origin is 0."""
    return in_floats(_hypot, x, y)


def _sinc(x: Value) -> Value:
    is_near = abs(x) < 0.25
    near, far = is_near.where(x, 0), is_near.where(1, x)
    series = [(-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(11)]
    whole = far.round()  # taken off before pi is rounded, so the zeros are exact
    sine = ((far - whole) * math.pi).sin()
    sine = (whole * 0.5).floor().equal(whole * 0.5).where(sine, -sine)
    return is_near.where(polynomial(near * near, series), sine / math.pi / far)


@operation
def sinc(x: Value) -> Value:
    """`sin(pi * x) / (pi * x)`, which is 1 at 0."""
    return in_floats(_sinc, x)


@operation
def deg2rad(x: Value) -> Value:
    """Degrees as radians."""
    return as_float(x) * (math.pi / 180)


@operation
def rad2deg(x: Value) -> Value:
    """Radians as degrees."""
    return as_float(x) * (180 / math.pi)
