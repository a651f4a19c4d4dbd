"""Special functions whose derivatives are simpler, and more exact, than those of their series."""

import math
from typing import Any

import numpy as np

from irgrad.dialects.core import approximations, gamma
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import BinaryOp, Partial, UnaryOp
from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import NumpyEmitter, Value

MAX_POLYGAMMA_ORDER = 64


class Atan2Op(BinaryOp):
    """The angle of the point `(x, y)`, which it takes as `y, x`. At the origin it is flat."""

    name = "core.atan2"
    kinds, cost = "f", 48
    evaluate, scalar = staticmethod(np.arctan2), staticmethod(approximations.atan2)

    @staticmethod
    def partials(y: Value, x: Value, *, result: Value) -> tuple[Partial, ...]:
        size = abs(x).maximum(abs(y)).stop_gradient()  # dividing by it keeps the squares in range
        is_flat = size.equal(0) | size.equal(math.inf)
        size = is_flat.where(1, size)
        across, up = (is_flat.where(0, each) / size for each in (x, y))
        square = is_flat.where(1, across * across + up * up)
        return across / square / size, -up / square / size


class SeriesOp(UnaryOp):
    """NumPy lacks it, so the interpreter runs its `scalar` rule."""

    kinds, cost = "f", 300

    @classmethod
    def evaluate(cls, x: np.ndarray, **attrs: Any) -> np.ndarray:
        assert cls.scalar is not None
        return cls.scalar(NumpyEmitter().wrap(x), **attrs).ref


class ErfinvOp(SeriesOp):
    """The inverse of `erf`."""

    name = "core.erfinv"
    scalar = staticmethod(approximations.erfinv)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return ((result * result).exp() * (math.sqrt(math.pi) / 2),)


class LgammaOp(SeriesOp):
    """The logarithm of the absolute value of the gamma function."""

    name = "core.lgamma"
    scalar = staticmethod(gamma.lgamma)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (x.emitter.emit(PolygammaOp, x, order=0),)


class PolygammaOp(SeriesOp):
    """Derivative number `order + 1` of `lgamma`."""

    name = "core.polygamma"
    scalar = staticmethod(gamma.polygamma)

    @classmethod
    def infer(cls, x: TensorSpec, *, order: int) -> TensorSpec:  # type: ignore[override]
        if not 0 <= order <= MAX_POLYGAMMA_ORDER:
            raise ShapeError(f"needs an order from 0 to {MAX_POLYGAMMA_ORDER}, but gets {order}")
        return cls.agree(x)

    @staticmethod
    def partials(x: Value, *, order: int, result: Value) -> tuple[Partial, ...]:
        return (x.emitter.emit(PolygammaOp, x, order=order + 1),)
