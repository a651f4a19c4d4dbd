"""Elementary functions as branch-free arithmetic, so that they run in vector registers.

Each reduces its argument to a small interval and sums a series there. `docs/ir.md` gives the error
bounds, which the tests hold. They keep NaN, and give inf and denormal results where they are due.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from irgrad.dialects.specs import FLOAT32, FLOAT64, INT32, INT64
from irgrad.dialects.value import Value

# The first part of log 2 has so few bits that its product with any exponent is exact.
_LOG2_PARTS = {
    FLOAT32: (0.693359375, -2.1219444005469057e-4),
    FLOAT64: (0.6931471803691238, 1.9082149292705877e-10),
}
_HALF_PI_PARTS = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)


def _choose(x: Value, single: int, double: int) -> int:
    return single if x.dtype == FLOAT32 else double


def _bits(x: Value) -> Value:
    return x.bitcast(INT32 if x.dtype == FLOAT32 else INT64)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first. Taking terms in pairs halves the chain of Horner's rule."""
    terms = [x.full_like(coefficient) for coefficient in coefficients]
    pairs = [odd.multiply_add(x, even) for even, odd in zip(terms[::2], terms[1::2], strict=False)]
    total, *lower = reversed(pairs + terms[2 * len(pairs) :])
    for pair in lower:
        total = total.multiply_add(x * x, pair)
    return total


def _with_sign_of(magnitude: Value, x: Value) -> Value:
    sign_bit = -(2 ** (8 * x.dtype.itemsize - 1))
    return (_bits(magnitude) | _bits(x) & sign_bit).bitcast(x.dtype)


def _clamp(x: Value, low: float, high: float) -> Value:
    x = (x < low).where(low, x)  # NaN fails both tests, and stays
    return (x > high).where(high, x)


def _nearest_whole(x: Value, scale: float) -> tuple[Value, Value]:
    """`x * scale` rounded, as a float and as an integer."""
    # Adding this leaves the rounded number in the low bits of the mantissa.
    shifter = x.full_like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    shifted = x.multiply_add(scale, shifter)
    return shifted - shifter, _bits(shifted) - _bits(shifter)


def _power_of_two(exponent: Value, dtype: np.dtype) -> Value:
    info = np.finfo(dtype)
    return (exponent + (info.maxexp - 1) << info.nmant).bitcast(dtype)


def _split_exp(x: Value) -> tuple[Value, Value]:
    """`(n, p)` such that `exp(x) = 2**n * (1 + p)`."""
    whole, exponent = _nearest_whole(x, 1 / math.log(2))
    rest = x
    for part in _LOG2_PARTS[x.dtype]:
        rest = whole.multiply_add(-part, rest)
    series = [1 / math.factorial(k) for k in range(2, _choose(x, 8, 14))]
    return exponent, (rest * rest).multiply_add(_polynomial(rest, series), rest)


def exp(x: Value) -> Value:
    limit = _choose(x, 105, 750)
    exponent, fraction = _split_exp(_clamp(x, -limit, limit))
    # Two factors reach the denormals and inf, which one power of two cannot.
    half = (exponent + 2048 >> 1) - 1024
    first = _power_of_two(half, x.dtype)
    return fraction.multiply_add(first, first) * _power_of_two(exponent - half, x.dtype)


def _moderate_expm1(x: Value) -> Value:
    """For `|x| <= 40`."""
    exponent, fraction = _split_exp(x)
    scale = _power_of_two(exponent, x.dtype)
    return fraction.multiply_add(scale, scale - 1)


def expm1(x: Value) -> Value:
    moderate = _with_sign_of(_moderate_expm1(_clamp(x, -40, 40)), x)
    return (x > 40).where(x.exp(), moderate)


def tanh(x: Value) -> Value:
    doubled = abs(x) * 2
    grown = _moderate_expm1((doubled > 40).where(40, doubled))
    return _with_sign_of(grown / (grown + 2), x)


def log(x: Value) -> Value:
    info = np.finfo(x.dtype)
    is_denormal = x < float(info.smallest_normal)
    normal = is_denormal.where(x * 2.0**64, x)
    # Counting from sqrt(1/2) puts the mantissa between that and sqrt(2).
    origin, bias = _bits(x.full_like(math.sqrt(0.5))), info.maxexp - 1
    exponent = (_bits(normal) - origin + (bias << info.nmant) >> info.nmant) - bias
    mantissa = (_bits(normal) - (exponent << info.nmant)).bitcast(x.dtype)
    whole = exponent.astype(INT32).astype(x.dtype)
    whole = is_denormal.where(whole - 64, whole)

    # log(1 + f) is 2 atanh(s) for s = f / (2 + f), and 2s is f - sf.
    excess = mantissa - 1
    ratio = excess / (excess + 2)
    square = ratio * ratio
    tail = square * _polynomial(square, [2 / k for k in range(3, _choose(x, 11, 23), 2)])
    high, low = _LOG2_PARTS[x.dtype]
    small = ratio.multiply_add(tail - excess, whole * low) + excess
    result = (x < math.inf).where(whole.multiply_add(high, small), x)
    return (x <= 0).where(x.equal(0).where(x.full_like(-math.inf), math.nan), result)


def log1p(x: Value) -> Value:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    is_ordinary = (rounded > 0) & (rounded < math.inf)
    return rounded.equal(1).where(x, rounded.log() + is_ordinary.where(lost, 0))


def _sine(x: Value, quarter_turns: int) -> Value:
    """`sin(x + quarter_turns * pi / 2)`. The argument is reduced in float64."""
    rest = x.astype(FLOAT64)
    whole, quadrant = _nearest_whole(rest, 2 / math.pi)
    for part in _HALF_PI_PARTS[: _choose(x, 2, 3)]:
        rest = whole.multiply_add(-part, rest)
    # Past 2**50 the phase is lost, but the result stays bounded. inf has become NaN.
    rest = _clamp(rest.astype(x.dtype), -1, 1)
    quadrant = quadrant.astype(_bits(x).dtype) + quarter_turns
    square, terms = rest * rest, range(_choose(x, 6, 10))
    sine = rest * _polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    cosine = _polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in terms])
    result = (quadrant & 1).equal(0).where(sine, cosine)
    return (quadrant & 2).equal(0).where(result, -result)


def sin(x: Value) -> Value:
    return x.equal(0).where(x, _sine(x, 0))


def cos(x: Value) -> Value:
    return _sine(x, 1)


@cache
def _fit(function: Callable[[float], float], degree: int) -> list[float]:
    """The polynomial that meets `function` at the Chebyshev points of [-1, 1]."""
    count = degree + 1
    samples = [function(math.cos(math.pi * (k + 0.5) / count)) for k in range(count)]

    def weight(order: int) -> float:
        # Summed exactly, and with the angle reduced first, so every machine gets the same bits.
        turns = (order * (2 * k + 1) % (4 * count) for k in range(count))
        terms = (
            s * math.cos(math.pi * t / (2 * count)) for s, t in zip(samples, turns, strict=True)
        )
        return math.fsum(terms) * (2 if order else 1) / count

    return chebyshev.cheb2poly([weight(order) for order in range(count)]).tolist()


def _erf_tail(t: float) -> float:
    """erfc(x) exp(x²) for x from 1 to 7, where t = 3 - 24 / (x + 5)."""
    x = 24 / (3 - t) - 5
    return math.erfc(x) * math.exp(x * x)


def erf(x: Value) -> Value:
    size = abs(x)
    size = (size > 7).where(7, size)
    square = size * size
    terms = range(_choose(x, 10, 18))
    series = [(-1) ** k / (math.factorial(k) * (k + 0.5) * math.sqrt(math.pi)) for k in terms]
    near = size * _polynomial(square, series)
    tail = _polynomial(3 - 24 / (size + 5), _fit(_erf_tail, _choose(x, 7, 17)))
    return _with_sign_of((size < 1).where(near, 1 - (-square).exp() * tail), x)


def power(x: Value, y: Value) -> Value:
    """With C's rules for negative bases, zeros and inf."""
    magnitude = (y.astype(FLOAT64) * abs(x).astype(FLOAT64).log()).exp().astype(x.dtype)
    is_whole = y.floor().equal(y)
    is_odd = is_whole & ~(y * 0.5).floor().equal(y * 0.5)
    result = is_odd.where(_with_sign_of(magnitude, x), magnitude)
    result = ((x < 0) & (x > -math.inf) & ~is_whole).where(math.nan, result)
    is_one = y.equal(0) | x.equal(1) | x.equal(-1) & abs(y).equal(math.inf)
    return is_one.where(1, result)
