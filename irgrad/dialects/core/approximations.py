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
# log2(erfc(x)) / x from 0 to 4, fitted so that the largest relative error of erf is least.
_LOG2_ERFC = (
    *(-1.627907, -0.9184447, -0.14832158, 0.02785229),
    *(-2.6526442e-4, -1.8280342e-3, 5.5730063e-4, -5.9745926e-5),
)


def _choose(x: Value, single: int, double: int) -> int:
    return single if x.dtype == FLOAT32 else double


def _bits(x: Value) -> Value:
    return x.bitcast(INT32 if x.dtype == FLOAT32 else INT64)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first. Taking terms in pairs halves the chain of Horner's rule."""
    terms = [x.full_like(coefficient) for coefficient in coefficients]
    pairs = [odd.multiply_add(x, even) for even, odd in zip(terms[::2], terms[1::2], strict=False)]
    total, *lower = reversed(pairs + terms[2 * len(pairs) :])
    for pair in lower:
        total = total.multiply_add(x * x, pair)
    return total


def with_sign_of(magnitude: Value, x: Value) -> Value:
    sign_bit = -(2 ** (8 * x.dtype.itemsize - 1))
    return (_bits(magnitude) | _bits(x) & sign_bit).bitcast(x.dtype)


def _clamp(x: Value, low: float, high: float) -> Value:
    x = (x < low).where(low, x)  # NaN fails both tests, and stays
    return (x > high).where(high, x)


def _nearest_whole(x: Value, scale: Value | float, offset: int = 0) -> tuple[Value, Value]:
    """`x * scale` rounded, and an integer whose low bits are that plus `offset`."""
    # Adding this leaves the rounded number in the low bits of the mantissa.
    shifter = x.full_like(1.5 * 2.0 ** np.finfo(x.dtype).nmant + offset)
    shifted = x.multiply_add(scale, shifter)
    return shifted - shifter, _bits(shifted)


def _bias(x: Value) -> int:
    return np.finfo(x.dtype).maxexp - 1


def _power_of_two(biased: Value, dtype: np.dtype) -> Value:
    """From the low bits of an exponent that has its bias."""
    return (biased << np.finfo(dtype).nmant).bitcast(dtype)


@cache
def _exp_series(first: int, count: int, scale: float = 1) -> list[float]:
    """The series of `exp(scale * x)` from its term `first`, folded into `count` terms.

    It holds where `exp` lies between sqrt(1/2) and sqrt(2).
    """
    reach = math.log(2) / 2 / scale
    taylor = [scale ** (first + k) * reach**k / math.factorial(first + k) for k in range(count + 4)]
    kept = chebyshev.cheb2poly(chebyshev.poly2cheb(taylor)[:count])
    return [float(term) / reach**k for k, term in enumerate(kept)]


def _split_exp(x: Value, offset: int) -> tuple[Value, Value]:
    """`(n + offset, p)` such that `exp(x) = 2**n * (1 + p)`."""
    whole, exponent = _nearest_whole(x, 1 / math.log(2), offset)
    rest = x
    for part in _LOG2_PARTS[x.dtype]:
        rest = whole.multiply_add(-part, rest)
    series = _exp_series(2, _choose(x, 5, 11))
    return exponent, (rest * rest).multiply_add(polynomial(rest, series), rest)


def exp(x: Value) -> Value:
    # At the lower limit both factors are 0, so a masked score is spared a slow underflow.
    limit = _choose(x, 176, 1418)
    exponent, fraction = _split_exp(_clamp(x, -limit, limit), 2 * _bias(x))
    # Two factors reach the denormals and inf, which one power of two cannot.
    half = exponent >> 1
    first = _power_of_two(half, x.dtype)
    return fraction.multiply_add(first, first) * _power_of_two(exponent - half, x.dtype)


def _moderate_expm1(x: Value) -> Value:
    """For `|x| <= 40`."""
    exponent, fraction = _split_exp(x, _bias(x))
    scale = _power_of_two(exponent, x.dtype)
    return fraction.multiply_add(scale, scale - 1)


def expm1(x: Value) -> Value:
    moderate = with_sign_of(_moderate_expm1(_clamp(x, -40, 40)), x)
    return (x > 40).where(x.exp(), moderate)


def tanh(x: Value) -> Value:
    doubled = abs(x) * 2
    grown = _moderate_expm1((doubled > 40).where(40, doubled))
    return with_sign_of(grown / (grown + 2), x)


def log(x: Value) -> Value:
    info = np.finfo(x.dtype)
    is_denormal = x < float(info.smallest_normal)
    normal = is_denormal.where(x * 2.0**64, x)
    # Counting from sqrt(1/2) puts the mantissa between that and sqrt(2).
    origin, bias = _bits(x.full_like(math.sqrt(0.5))), _bias(x)
    exponent = (_bits(normal) - origin + (bias << info.nmant) >> info.nmant) - bias
    mantissa = (_bits(normal) - (exponent << info.nmant)).bitcast(x.dtype)
    whole = exponent.astype(INT32).astype(x.dtype)
    whole = is_denormal.where(whole - 64, whole)

    # log(1 + f) is 2 atanh(s) for s = f / (2 + f), and 2s is f - sf.
    excess = mantissa - 1
    ratio = excess / (excess + 2)
    square = ratio * ratio
    tail = square * polynomial(square, [2 / k for k in range(3, _choose(x, 11, 23), 2)])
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
    sine = rest * polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    cosine = polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in terms])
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


def _single_erf(x: Value) -> Value:
    """As `1 - 2**(x * p(x))`, in one piece and with no division."""
    size = abs(x)
    size = (size > 4).where(4, size)
    slope = polynomial(size, _LOG2_ERFC[1:]).multiply_add(size, _LOG2_ERFC[0])
    whole, exponent = _nearest_whole(size, slope, _bias(x))
    rest, scale = size.multiply_add(slope, -whole), _power_of_two(exponent, x.dtype)
    first, *others = _exp_series(1, 6, math.log(2))
    fraction = polynomial(rest, others).multiply_add(rest, first) * rest
    return with_sign_of(abs(fraction.multiply_add(scale, scale - 1)), x)


def _scaled_erfc(x: Value) -> Value:
    return polynomial(3 - 24 / (x + 5), _fit(_erf_tail, 17))


def erf(x: Value) -> Value:
    if x.dtype == FLOAT32:
        return _single_erf(x)
    size = abs(x)
    size = (size > 7).where(7, size)
    square = size * size
    series = [(-1) ** k / (math.factorial(k) * (k + 0.5) * math.sqrt(math.pi)) for k in range(18)]
    near = size * polynomial(square, series)
    return with_sign_of((size < 1).where(near, 1 - (-square).exp() * _scaled_erfc(size)), x)


def erfinv(x: Value) -> Value:
    """Winitzki's estimate, which is within 0.2%, and then Halley's method in float64."""
    size, slope = abs(x).astype(FLOAT64), math.sqrt(math.pi) / 2
    logarithm = ((1 - size) * (1 + size)).log()
    middle = logarithm * 0.5 + 2 / (math.pi * 0.147)
    y = ((middle * middle - logarithm / 0.147).sqrt() - middle).sqrt()
    y = (size < 0.01).where(size * slope, y)
    for _ in range(_choose(x, 2, 3)):
        growth = (y * y).exp()
        far = (1 - size) * growth - _scaled_erfc(y)
        step = (y < 1).where((y.erf() - size) * growth, far) * slope
        y = y - step / (1 + y * step)
    return with_sign_of(size.equal(1).where(math.inf, y).astype(x.dtype), x)


def atan2(y: Value, x: Value) -> Value:
    """With C's rules for zeros and inf."""
    low, high = abs(y).minimum(abs(x)), abs(y).maximum(abs(x))
    ratio = low.equal(high).where(low.equal(0).where(low, 1), low / high)
    is_steep = ratio > math.tan(math.pi / 8)
    ratio = is_steep.where((ratio - 1) / (ratio + 1), ratio)
    series = [(-1) ** k / (2 * k + 1) for k in range(_choose(x, 9, 21))]
    angle = ratio * polynomial(ratio * ratio, series)
    angle = is_steep.where(angle + math.pi / 4, angle)
    angle = (abs(y) > abs(x)).where(math.pi / 2 - angle, angle)
    return with_sign_of((_bits(x) < 0).where(math.pi - angle, angle), y)


def power(x: Value, y: Value) -> Value:
    """With C's rules for negative bases, zeros and inf."""
    magnitude = (y.astype(FLOAT64) * abs(x).astype(FLOAT64).log()).exp().astype(x.dtype)
    is_whole = y.floor().equal(y)
    is_odd = is_whole & ~(y * 0.5).floor().equal(y * 0.5)
    result = is_odd.where(with_sign_of(magnitude, x), magnitude)
    result = ((x < 0) & (x > -math.inf) & ~is_whole).where(math.nan, result)
    is_one = y.equal(0) | x.equal(1) | x.equal(-1) & abs(y).equal(math.inf)
    return is_one.where(1, result)
