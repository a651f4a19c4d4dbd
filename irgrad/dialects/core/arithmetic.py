"""Pointwise arithmetic. Folds here are exact: they keep NaN, inf and the sign of zero."""

import math
import operator

import numpy as np

from irgrad.dialects import extents
from irgrad.dialects.families import BinaryOp, Partial, PointwiseOp, UnaryOp
from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value


def _is_zero(x: Value, sign: float) -> bool:
    """Whether `x` is all zeros, which have the given sign if they are floats."""
    return x.splat == 0 and (not x.spec.is_float or math.copysign(1, x.splat) == sign)


class AddOp(BinaryOp):
    """`x + y`."""

    name = "core.add"
    evaluate = staticmethod(np.add)
    on_sizes = operator.add

    @staticmethod
    def partials(x: Value, y: Value, *, result: Value) -> tuple[Partial, ...]:
        return 1, 1

    @staticmethod
    def fold(x: Value, y: Value) -> Value | None:
        return x if _is_zero(y, -1) else y if _is_zero(x, -1) else None


class SubtractOp(BinaryOp):
    """`x - y`."""

    name = "core.subtract"
    evaluate = staticmethod(np.subtract)
    on_sizes = operator.sub

    @staticmethod
    def partials(x: Value, y: Value, *, result: Value) -> tuple[Partial, ...]:
        return 1, operator.neg

    @staticmethod
    def fold(x: Value, y: Value) -> Value | None:
        return x if _is_zero(y, 1) else None


class MultiplyOp(BinaryOp):
    """`x * y`."""

    name = "core.multiply"
    evaluate = staticmethod(np.multiply)
    on_sizes = operator.mul

    @staticmethod
    def partials(x: Value, y: Value, *, result: Value) -> tuple[Partial, ...]:
        return y, x

    @staticmethod
    def fold(x: Value, y: Value) -> Value | None:
        return x if y.splat == 1 else y if x.splat == 1 else None


class MultiplyAddOp(PointwiseOp):
    """`x * y + z`, which compiled code rounds only once."""

    name = "core.multiply_add"
    kinds = "f"

    @classmethod
    def infer(cls, x: TensorSpec, y: TensorSpec, z: TensorSpec) -> TensorSpec:
        return cls.agree(x, y, z)

    @staticmethod
    def evaluate(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return x * y + z

    @staticmethod
    def partials(x: Value, y: Value, z: Value, *, result: Value) -> tuple[Partial, ...]:
        return y, x, 1


class DivideOp(BinaryOp):
    """`x / y`."""

    name = "core.divide"
    kinds, cost = "f", 6
    evaluate = staticmethod(np.divide)

    @staticmethod
    def partials(x: Value, y: Value, *, result: Value) -> tuple[Partial, ...]:
        return lambda t: t / y, lambda t: -(t / y) * result

    @staticmethod
    def fold(x: Value, y: Value) -> Value | None:
        return x if y.splat == 1 else None


class FloorDivideOp(BinaryOp):
    """Divides integers, rounding down. Division by zero gives 0."""

    name = "core.floor_divide"
    kinds, cost = "iu", 30
    evaluate = staticmethod(np.floor_divide)

    @staticmethod
    def on_sizes(x: extents.Size, y: extents.Size) -> extents.Size:
        return -x // -y if isinstance(y, int) and y < 0 else x // y if y != 0 else 0

    @staticmethod
    def fold(x: Value, y: Value) -> Value | None:
        return x if y.splat == 1 else None


class RemainderOp(BinaryOp):
    """What `floor_divide` leaves. It has the divisor's sign, and is 0 for a divisor of zero."""

    name = "core.remainder"
    kinds, cost = "iu", 30
    evaluate = staticmethod(np.remainder)

    @staticmethod
    def on_sizes(x: extents.Size, y: extents.Size) -> extents.Size:
        return x - FloorDivideOp.on_sizes(x, y) * y if y != 0 else 0

    @staticmethod
    def scalar(x: Value, y: Value) -> Value:
        return y.equal(0).where(0, x - x // y * y)


class NegateOp(UnaryOp):
    """`-x`."""

    name = "core.negate"
    evaluate = staticmethod(np.negative)
    on_sizes = operator.neg

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (operator.neg,)

    @staticmethod
    def fold(x: Value) -> Value | None:
        made = x.made_by(NegateOp)
        return made[0][0] if made else None


class AbsOp(UnaryOp):
    """Its derivative at zero is 0."""

    name = "core.abs"
    evaluate = staticmethod(np.abs)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (lambda t: (x > 0).where(t, (x < 0).where(-t, 0)),)


def _share_of_winner(wins: Value, tied: Value) -> Partial:
    return lambda t: wins.where(t, tied.where(t * 0.5, 0))


class MaximumOp(BinaryOp):
    """NaN if either operand is. Tied operands share the gradient equally."""

    name = "core.maximum"
    kinds = "fiub"
    evaluate = staticmethod(np.maximum)
    on_sizes = staticmethod(extents.maximum)

    @staticmethod
    def scalar(x: Value, y: Value) -> Value:
        return x.isnan().where(x, (y < x).where(x, y)) if x.spec.is_float else (y < x).where(x, y)

    @staticmethod
    def partials(x: Value, y: Value, *, result: Value) -> tuple[Partial, ...]:
        tied = x.equal(y)
        return _share_of_winner(x > y, tied), _share_of_winner(y > x, tied)


class MinimumOp(BinaryOp):
    """NaN if either operand is. Tied operands share the gradient equally."""

    name = "core.minimum"
    kinds = "fiub"
    evaluate = staticmethod(np.minimum)
    on_sizes = staticmethod(extents.minimum)

    @staticmethod
    def scalar(x: Value, y: Value) -> Value:
        return x.isnan().where(x, (x < y).where(x, y)) if x.spec.is_float else (x < y).where(x, y)

    @staticmethod
    def partials(x: Value, y: Value, *, result: Value) -> tuple[Partial, ...]:
        return MaximumOp.partials(y, x, result=result)


class _StepOp(UnaryOp):
    kinds = "f"

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (None,)


class FloorOp(_StepOp):
    """Rounds down."""

    name = "core.floor"
    evaluate = staticmethod(np.floor)


class RoundOp(_StepOp):
    """Rounds to the nearest whole number, and a half to the even one."""

    name = "core.round"
    evaluate = staticmethod(np.rint)


class SqrtOp(UnaryOp):
    """The square root."""

    name = "core.sqrt"
    kinds, cost = "f", 8
    evaluate = staticmethod(np.sqrt)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (lambda t: t * 0.5 / result,)
