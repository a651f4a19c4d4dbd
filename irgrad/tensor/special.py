"""The gamma family, Bessel functions, and other special functions. Integers become floats."""

import math
import operator
from collections.abc import Callable
from typing import Any

from irgrad.dialects.core import ErfinvOp, LgammaOp, PolygammaOp
from irgrad.dialects.core.approximations import polynomial
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import clip
from irgrad.tensor.promotion import as_float, in_floats

__all__ = [
    "digamma",
    "erfinv",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "lgamma",
    "logaddexp",
    "logit",
    "multigammaln",
    "polygamma",
]


@operation
def erfinv(x: Value) -> Value:
    """The inverse of `erf`."""
    return x.emitter.emit(ErfinvOp, as_float(x))


@operation
def lgamma(x: Value) -> Value:
    """The logarithm of the magnitude of the gamma function."""
    return x.emitter.emit(LgammaOp, as_float(x))


@operation
def digamma(x: Value) -> Value:
    """The derivative of `lgamma`."""
    return polygamma(x, 0)


@operation
def polygamma(x: Value, n: int) -> Value:
    """Derivative number `n` of `digamma`."""
    return x.emitter.emit(PolygammaOp, as_float(x), order=operator.index(n))


@operation
def multigammaln(x: Value, p: int) -> Value:
    """The logarithm of the multivariate gamma function of dimension `p`."""
    if p < 1:
        raise ShapeError(f"needs a dimension of at least 1, but gets {p}")

    def formula(x: Value) -> Value:
        each = x.broadcast((p, *x.sizes))
        terms = lgamma(each - each.positions(0, x.dtype) * 0.5)
        return terms.sum([0]) + p * (p - 1) / 4 * math.log(math.pi)

    return in_floats(formula, x)


def _logit(x: Value) -> Value:
    is_central = (x > 0.25) & (x < 0.75)  # where the logarithms would cancel
    centre = is_central.where(x, 0.5)
    return is_central.where(((centre * 2 - 1) / (1 - centre)).log1p(), x.log() - (-x).log1p())


@operation
def logit(x: Value, eps: float | None = None) -> Value:
    """`log(x / (1 - x))`. With `eps`, `x` is first held at least that far from 0 and 1."""
    return in_floats(lambda x: _logit(clip(x, eps, 1 - eps) if eps else x), x)


def _logaddexp(x: Value, y: Value) -> Value:
    # Unlike `maximum`, a choice gives the right higher derivatives at a tie.
    high, low = (x < y).where(y, x), (x < y).where(x, y)
    is_undefined = low.equal(high) & abs(high).equal(math.inf)
    return high + is_undefined.where(0, low - high).exp().log1p()


@operation
def logaddexp(x: Any, y: Any) -> Value:
    """`log(exp(x) + exp(y))`, without overflow."""
    return in_floats(_logaddexp, x, y)


def _bessel(x: Value, order: int, scaled: bool) -> Value:
    """The power series near 0, and the asymptotic one beyond. Both differentiate accurately."""
    border, near_terms, far_terms = (10, 20, 11) if x.dtype == FLOAT32 else (20, 39, 26)
    is_near = abs(x) < border
    small, large = is_near.where(x, 0), is_near.where(border, abs(x))

    weights = [
        (border / 2) ** (2 * k) / (math.factorial(k) * math.factorial(k + order))
        for k in range(near_terms)
    ]
    near = polynomial((small / border) * (small / border), weights)
    weights = [1 / math.sqrt(math.tau)]
    for k in range(1, far_terms):
        weights.append(weights[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    far = polynomial(1 / large, weights) / large.sqrt()

    if scaled:
        near = near * (-abs(small)).exp()
    else:
        root = (large * 0.5).exp()  # its square would overflow before the result does
        far = large.equal(math.inf).where(large, far * root * root)
    if order:
        near, far = near * small * 0.5, (x < 0).where(-far, far)
    return is_near.where(near, far)


def _bessel_function(order: int, scaled: bool) -> Callable[..., Any]:
    def body(x: Value) -> Value:
        return in_floats(lambda x: _bessel(x, order, scaled), x)

    ending = ", times `exp(-|x|)`" * scaled
    body.__doc__ = f"The modified Bessel function of the first kind and order {order}{ending}."
    return operation(body, f"i{order}{'e' * scaled}")


i0, i0e, i1, i1e = (_bessel_function(order, scaled) for order in (0, 1) for scaled in (False, True))
