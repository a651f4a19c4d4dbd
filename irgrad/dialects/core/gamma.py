"""The logarithm of the gamma function, and its derivatives, as branch-free float64 arithmetic."""

import math
from fractions import Fraction
from functools import cache
from typing import Any

from numpy.polynomial import Polynomial

from irgrad.dialects.core.approximations import polynomial
from irgrad.dialects.specs import FLOAT32, FLOAT64
from irgrad.dialects.value import Value

FAR = 10
"""From here on, the asymptotic series reach the precision of float64."""
_DIGAMMA_ROOT = (1.4616321449683622, 9.549995429965697e-17)
_EULER = 0.5772156649015329


@cache
def _bernoulli(n: int) -> Fraction:
    earlier = sum(math.comb(n + 1, k) * _bernoulli(k) for k in range(n))
    return Fraction(-earlier, n + 1) if n else Fraction(1)


def _raised(x: Any, exponent: int) -> Any:
    if exponent == 1:
        return x
    return _raised(x * x, exponent // 2) * x if exponent % 2 else _raised(x * x, exponent // 2)


def _zeta(s: int, x: Any) -> Any:
    """The sum of `(x + k) ** -s` over all k, by Euler and Maclaurin's formula.

    `x` is a value or a number. For `s = 1`, where the sum diverges, this gives `-digamma(x)`.
    """
    inverse = 1 / (x + FAR)
    corrections: Any = 0.0
    for k in range(FAR, 0, -1):
        weight = _bernoulli(2 * k) * math.comb(s + 2 * k - 2, s - 1) / (2 * k)
        corrections = corrections * inverse * inverse + float(weight)
    integral = -(x + FAR).log() if s == 1 else _raised(inverse, s - 1) / (s - 1)
    total = integral + _raised(inverse, s) * (corrections * inverse + 0.5)
    for k in reversed(range(FAR)):
        total = total + _raised(1 / (x + k), s)
    return total


def stirling_correction(x: Value) -> Value:
    """`lgamma(x)` less `(x - 1/2) log(x) - x + log(2 pi) / 2`, for `x >= FAR`."""
    series = [float(_bernoulli(k) / (k * (k - 1))) for k in range(2, 18, 2)]
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, series)


def _positive_lgamma(x: Value, terms: int) -> Value:
    """Near the origin it steps to a series around 2, which keeps both zeros accurate."""
    whole = x.round()
    series = [1 - _EULER, *((-1) ** k * _zeta(k, 2.0) / k for k in range(2, terms))]
    around_two = (x - whole) * polynomial(x - whole, series)
    above = x.full_like(1)
    for k in range(1, FAR - 1):
        above = (whole >= k + 2).where(above * (x - k), above)
    steps = (whole < 2).where(whole.equal(0).where(x * (x + 1), x), above).log()
    near = (whole < 2).where(around_two - steps, around_two + steps)
    far = (x - 0.5) * (x.log() - 1) + (math.log(math.tau) - 1) / 2 + stirling_correction(x)
    return (x < FAR).where(near, far)


def lgamma(x: Value) -> Value:
    wide = x.astype(FLOAT64)
    size = abs(wide)
    positive = _positive_lgamma(size, 15 if x.dtype == FLOAT32 else 28)
    sine = (abs(wide - wide.round()) * math.pi).sin()
    reflected = math.log(math.pi) - sine.log() - size.log() - positive
    is_infinite = size.equal(math.inf) | (wide < 0) & sine.equal(0)
    return is_infinite.where(math.inf, (wide < 0).where(reflected, positive)).astype(x.dtype)


def _positive_polygamma(x: Value, order: int) -> Value:
    result = _zeta(order + 1, x) * float((-1) ** (order + 1) * math.factorial(order))
    if order:
        return result
    offset = x - _DIGAMMA_ROOT[0] - _DIGAMMA_ROOT[1]
    series = [(-1) ** k * _zeta(k, _DIGAMMA_ROOT[0]) for k in range(2, 24)]
    return (abs(offset) < 0.25).where(offset * polynomial(offset, series), result)


def _cotangent_slope(x: Value, order: int) -> Value:
    """A derivative of `pi * cot(pi * x)`. Each is a polynomial in the cotangent."""
    formula = Polynomial([0, math.pi])
    for _ in range(order):
        formula = formula.deriv() * Polynomial([-math.pi, 0, -math.pi])
    rest = x - x.round()
    cotangent = ((0.5 - abs(rest)) * math.pi).sin() / (rest * math.pi).sin()
    weights = formula.coef.astype(float).tolist()
    if order % 2:
        return polynomial(cotangent * cotangent, weights[::2])
    at_pole = rest.equal(0)  # where the two sides disagree
    return at_pole.where(math.nan, cotangent * polynomial(cotangent * cotangent, weights[1::2]))


def polygamma(x: Value, *, order: int) -> Value:
    wide = x.astype(FLOAT64)
    positive = _positive_polygamma((wide < 0).where(1 - wide, wide), order)
    reflected = (-positive if order % 2 else positive) - _cotangent_slope(wide, order)
    return (wide < 0).where(reflected, positive).astype(x.dtype)
