"""Pointwise comparisons, bit operations, choices and conversions."""

import numpy as np

from irgrad.dialects.errors import BadIndexError, DTypeError
from irgrad.dialects.extents import Extent
from irgrad.dialects.families import BinaryOp, Partial, PointwiseOp, same_shape
from irgrad.dialects.specs import BOOL, FLOAT32, HALVES, INT64, TensorSpec, require_kind, widened
from irgrad.dialects.value import Value


class _ComparisonOp(PointwiseOp):
    kinds = "fiub"

    @classmethod
    def infer(cls, x: TensorSpec, y: TensorSpec) -> TensorSpec:
        return cls.agree(x, y).with_dtype(BOOL)


class EqualOp(_ComparisonOp):
    """`x == y`, as bool."""

    name = "core.equal"
    evaluate = staticmethod(np.equal)


class LessOp(_ComparisonOp):
    """`x < y`, as bool."""

    name = "core.less"
    evaluate = staticmethod(np.less)


class LessEqualOp(_ComparisonOp):
    """`x <= y`, as bool."""

    name = "core.less_equal"
    evaluate = staticmethod(np.less_equal)


class AndOp(BinaryOp):
    """`x & y`."""

    name = "core.and"
    kinds = "iub"
    evaluate = staticmethod(np.bitwise_and)


class OrOp(BinaryOp):
    """The bits that are set in either."""

    name = "core.or"
    kinds = "iub"
    evaluate = staticmethod(np.bitwise_or)


class XorOp(BinaryOp):
    """`x ^ y`."""

    name = "core.xor"
    kinds = "iub"
    evaluate = staticmethod(np.bitwise_xor)


class ShiftLeftOp(BinaryOp):
    """The distance is taken modulo the width of the type."""

    name = "core.shift_left"
    kinds = "iu"

    @staticmethod
    def evaluate(x: np.ndarray, distance: np.ndarray) -> np.ndarray:
        return x << (distance & (8 * x.itemsize - 1))


class ShiftRightOp(BinaryOp):
    """Shifts zeros in. The distance is taken modulo the width of the type."""

    name = "core.shift_right"
    kinds = "iu"

    @staticmethod
    def evaluate(x: np.ndarray, distance: np.ndarray) -> np.ndarray:
        unsigned = f"u{x.itemsize}"
        return (x.view(unsigned) >> (distance.view(unsigned) & (8 * x.itemsize - 1))).view(x.dtype)


class WhereOp(PointwiseOp):
    """The gradient is masked, not multiplied, so a NaN in the other choice does not spread."""

    name = "core.where"
    takes_halves = True
    kinds = "fiub"
    evaluate = staticmethod(np.where)

    @classmethod
    def infer(cls, condition: TensorSpec, x: TensorSpec, y: TensorSpec) -> TensorSpec:
        require_kind(condition, "b")
        return same_shape(cls.agree(x, y), condition)

    @staticmethod
    def partials(condition: Value, x: Value, y: Value, *, result: Value) -> tuple[Partial, ...]:
        return None, lambda t: condition.where(t, 0), lambda t: condition.where(0, t)

    @staticmethod
    def fold(condition: Value, x: Value, y: Value) -> Value | None:
        return None if condition.splat is None else x if condition.splat else y


class CastOp(PointwiseOp):
    """Converts as NumPy does. A float that the integer type cannot hold gives any value.

    To and from half precision it goes by way of float32.
    """

    name = "core.cast"
    takes_halves = True

    @staticmethod
    def infer(x: TensorSpec, *, dtype: np.dtype) -> TensorSpec:
        return x.with_dtype(dtype)

    @staticmethod
    def evaluate(x: np.ndarray, *, dtype: np.dtype) -> np.ndarray:
        return (
            x.astype(widened(x.dtype), copy=False).astype(widened(dtype)).astype(dtype, copy=False)
        )

    @staticmethod
    def partials(x: Value, *, dtype: np.dtype, result: Value) -> tuple[Partial, ...]:
        return (lambda t: t.astype(dtype if t.dtype == x.dtype else x.dtype),)

    @staticmethod
    def fold(x: Value, *, dtype: np.dtype) -> Value | None:
        if dtype == x.dtype:
            return x
        made = x.made_by(CastOp)
        if made and dtype in HALVES and x.dtype == FLOAT32 and made[0][0].dtype == dtype:
            return made[0][0]
        # A size that went through int32, as Paddle's shapes may, is still that size.
        if made and dtype == INT64 and x.dtype == np.int32 and isinstance(made[0][0].splat, Extent):
            return made[0][0]
        return None


class BitcastOp(PointwiseOp):
    """Reads the same bits as another type of the same width."""

    name = "core.bitcast"
    takes_halves = True

    @staticmethod
    def infer(x: TensorSpec, *, dtype: np.dtype) -> TensorSpec:
        if dtype.itemsize != x.dtype.itemsize or BOOL in (dtype, x.dtype):
            raise DTypeError(f"cannot read the bits of {x} as {dtype}")
        return x.with_dtype(dtype)

    @staticmethod
    def evaluate(x: np.ndarray, *, dtype: np.dtype) -> np.ndarray:
        return x.view(dtype)

    @staticmethod
    def partials(x: Value, *, dtype: np.dtype, result: Value) -> tuple[Partial, ...]:
        return (1 if dtype == x.dtype else None,)


def bad_index_message(index: int | str, limit: int | str) -> str:
    return f"index {index} is out of range: it must be at least 0 and below {limit}"


class CheckIndexOp(PointwiseOp):
    """Gives `index`, and fails the whole call unless `0 <= index < limit`."""

    name = "core.check_index"
    can_fail = True

    @staticmethod
    def infer(index: TensorSpec, limit: TensorSpec) -> TensorSpec:
        if not index.dtype == limit.dtype == INT64:
            raise DTypeError(f"needs int64 operands, but gets {index} and {limit}")
        return same_shape(index, limit)

    @staticmethod
    def evaluate(index: np.ndarray, limit: np.ndarray) -> np.ndarray:
        index, limit = np.broadcast_arrays(index, limit)
        if (bad := (index < 0) | (index >= limit)).any():
            raise BadIndexError(bad_index_message(index[bad][0], limit[bad][0]))
        return index


def check_index(index: Value, limit: Value | Extent | int) -> Value:
    """`index` as int64, checked against one size."""
    index = index.astype(INT64)
    limits = limit.broadcast_like(index) if isinstance(limit, Value) else index.full_like(limit)
    return index.emitter.emit(CheckIndexOp, index, limits)


class AfterOp(PointwiseOp):
    """A copy of `x` that waits for `signal`. No fold sees through it, so its users wait too."""

    name = "core.after"
    takes_halves = True

    @staticmethod
    def infer(x: TensorSpec, signal: TensorSpec) -> TensorSpec:
        return same_shape(x, signal)

    @staticmethod
    def evaluate(x: np.ndarray, signal: np.ndarray) -> np.ndarray:
        return x

    @staticmethod
    def scalar(x: Value, signal: Value) -> Value:
        return x

    @staticmethod
    def partials(x: Value, signal: Value, *, result: Value) -> tuple[Partial, ...]:
        return 1, None


def after(x: Value, signal: Value) -> Value:
    """`x`, once the scalar `signal` is known."""
    return x.emitter.emit(AfterOp, x, signal.broadcast_like(x))
