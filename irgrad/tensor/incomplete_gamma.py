"""The regularized incomplete gamma functions, which differentiate by both arguments."""

import math
from typing import Any

from irgrad.dialects.core.approximations import polynomial
from irgrad.dialects.core.gamma import FAR, stirling_correction
from irgrad.dialects.specs import FLOAT64
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.tensor.promotion import unify
from irgrad.tensor.repetition import repeat
from irgrad.tensor.sizes import count_up_to
from irgrad.tensor.special import lgamma

__all__ = ["gammainc", "gammaincc"]

LARGEST_SHAPE = 1e8
"""The work grows with the root of the shape. A larger one gives NaN."""


def _front_factor(a: Value, x: Value) -> Value:
    """`x**a * exp(-x) / gamma(a)`. For a large `a`, the large terms cancel on paper."""
    direct = a * x.log() - x - lgamma(a)
    large = (a < FAR).where(FAR, a)
    excess = (x - large) / large
    is_central = abs(excess) < 0.25
    modest = is_central.where(excess, 0)
    series = modest * modest * polynomial(-modest, [1 / k for k in range(2, 30)])
    shortfall = is_central.where(series, excess - (x / large).log())
    stirling = (large / math.tau).log() * 0.5 - stirling_correction(large) - large * shortfall
    return (a < FAR).where(direct, stirling).exp()


def _smaller_tail(a: Value, x: Value, is_lower: Value) -> Value:
    """The power series of the lower tail, or the continued fraction of the upper one."""
    count = count_up_to(a.stop_gradient().sqrt() * 9) + 100
    below, above = is_lower.where(x, a), is_lower.where(a + 1, x)

    def inward(step: Value, series: Value, fraction: Value) -> list[Value]:
        k = (count - step).astype(FLOAT64).broadcast_like(a)
        return [1 + series * below / (a + k), k * (k - a) / (above + 2 * k + 1 - a - fraction)]

    series, fraction = repeat(count, inward, [a.full_like(1), a.full_like(0)])
    return _front_factor(a, x) * is_lower.where(series / a, 1 / (above + 1 - a - fraction))


def _tail(shape: Any, bound: Any, lower: bool) -> Value:
    shape, bound = unify(shape, bound, floats=True)
    a, x = shape.astype(FLOAT64), bound.astype(FLOAT64)
    is_defined = (a >= 0) & (a <= LARGEST_SHAPE) & (x >= 0) & (a + x > 0)
    is_inside = is_defined & (a > 0) & (x > 0) & (x < math.inf)
    is_lower = x.equal(0) | is_inside & (x < a + 1)
    tail = is_inside.where(_smaller_tail(is_inside.where(a, 1), is_inside.where(x, 1), is_lower), 0)
    result = is_lower.equal(lower).where(tail, 1 - tail)
    return is_defined.where(result, math.nan).astype(shape.dtype)


@operation
def gammainc(x: Any, y: Any) -> Value:
    """The chance that a gamma variable of shape `x` is below `y`."""
    return _tail(x, y, lower=True)


@operation
def gammaincc(x: Any, y: Any) -> Value:
    """The chance that a gamma variable of shape `x` is above `y`."""
    return _tail(x, y, lower=False)
