"""Pointwise functions that compiled code approximates by polynomials."""

import math

import numpy as np

from irgrad.dialects.core import approximations
from irgrad.dialects.families import BinaryOp, Partial, UnaryOp
from irgrad.dialects.op import Precision
from irgrad.dialects.value import Value


class _ElementaryOp(UnaryOp):
    kinds, cost = "f", 24


class ExpOp(_ElementaryOp):
    """`e ** x`."""

    name = "core.exp"
    precision = Precision.FULL
    evaluate, scalar = staticmethod(np.exp), staticmethod(approximations.exp)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (result,)


class Expm1Op(_ElementaryOp):
    """`exp(x) - 1`, accurate near 0."""

    name = "core.expm1"
    precision = Precision.FULL
    evaluate, scalar = staticmethod(np.expm1), staticmethod(approximations.expm1)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (x.exp(),)


class LogOp(_ElementaryOp):
    """The natural logarithm."""

    name = "core.log"
    precision = Precision.FULL
    evaluate, scalar = staticmethod(np.log), staticmethod(approximations.log)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (lambda t: t / x,)


class Log1pOp(_ElementaryOp):
    """`log(1 + x)`, accurate near 0."""

    name = "core.log1p"
    precision = Precision.FULL
    evaluate, scalar = staticmethod(np.log1p), staticmethod(approximations.log1p)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (lambda t: t / (x + 1),)


class SinOp(_ElementaryOp):
    """The sine, of radians."""

    name = "core.sin"
    evaluate, scalar = staticmethod(np.sin), staticmethod(approximations.sin)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (x.cos(),)


class CosOp(_ElementaryOp):
    """The cosine, of radians."""

    name = "core.cos"
    evaluate, scalar = staticmethod(np.cos), staticmethod(approximations.cos)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (-x.sin(),)


class TanhOp(_ElementaryOp):
    """The hyperbolic tangent."""

    name = "core.tanh"
    evaluate, scalar = staticmethod(np.tanh), staticmethod(approximations.tanh)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (1 - result * result,)


class ErfOp(_ElementaryOp):
    """The error function."""

    name = "core.erf"
    scalar = staticmethod(approximations.erf)

    @staticmethod
    def evaluate(x: np.ndarray) -> np.ndarray:
        return np.vectorize(math.erf, otypes=[x.dtype])(x)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return ((-(x * x)).exp() * (2 / math.sqrt(math.pi)),)


class PowOp(BinaryOp):
    """Where `x` is 0, the derivative by `y` is 0; where `y` is 0, so is that by `x`."""

    name = "core.pow"
    precision = Precision.FULL
    kinds, cost = "f", 120
    scalar = staticmethod(approximations.power)

    @staticmethod
    def evaluate(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """NumPy takes a root for a uniform 0.5, which is not C's power of -0 and -inf."""
        return np.where((y == 0.5) & ((x == 0) | np.isinf(x)), abs(x), np.power(x, y))

    @staticmethod
    def partials(x: Value, y: Value, *, result: Value) -> tuple[Partial, ...]:
        if y.splat is None:
            by_base = y * x ** (y.equal(0) & x.equal(0)).where(0, y - 1)
        else:
            by_base = y * x ** (y.splat - 1 if y.splat else 0)
        return by_base, result * x.equal(0).where(1, x).log()

    @staticmethod
    def fold(x: Value, y: Value) -> Value | None:
        match y.splat:
            case 0:
                return x.full_like(1)
            case 1:
                return x
            case 2:
                return x * x
            case 3:
                return x * x * x
            case -1:
                return 1 / x
            case 0.5:
                return x.equal(-math.inf).where(math.inf, abs(x.sqrt()))
            case -0.5:
                return 1 / x**0.5
        return None
