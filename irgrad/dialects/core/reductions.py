"""Reductions over whole axes, which the result lacks."""

from typing import ClassVar

import numpy as np

from irgrad.dialects.batching import with_batch_axis
from irgrad.dialects.core.shaping import accurate_sum
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import LinearOp, TangentOp, drop_axes
from irgrad.dialects.op import Precision, TensorOp
from irgrad.dialects.specs import Axes, TensorSpec, may_reach, require_axes, require_kind
from irgrad.dialects.value import Value


class ReduceOp(TensorOp):
    combine: ClassVar[str]
    """The name of the combining function in the kernel dialect."""
    vectorize = classmethod(with_batch_axis)

    @staticmethod
    def fold(x: Value, *, axes: Axes) -> Value | None:
        if not axes:
            return x
        if all(x.shape[axis] == 1 for axis in axes):
            return x.reshape(drop_axes(x.sizes, axes))
        if any(x.shape[axis] == 0 for axis in axes):  # only a sum may be empty
            return x.emitter.full(drop_axes(x.sizes, axes), 0, x.dtype)
        return None


class ReduceSumOp(ReduceOp, LinearOp):
    """Sums over `axes`, which must rise, and which the result lacks."""

    name = "core.reduce_sum"
    precision = Precision.FULL
    combine = "sum"

    @staticmethod
    def infer(x: TensorSpec, *, axes: Axes) -> TensorSpec:
        require_kind(x, "fiu")
        require_axes(axes, x)
        return x.with_shape(drop_axes(x.shape, axes))

    @staticmethod
    def evaluate(x: np.ndarray, *, axes: Axes) -> np.ndarray:
        return accurate_sum(x, axes)

    @staticmethod
    def transpose(cotangent: Value, x: Value, *, axes: Axes) -> Value:
        return spread(cotangent, axes, x)


def spread(reduced: Value, axes: Axes, x: Value) -> Value:
    """Repeats the result of a reduction over `axes`, back to the shape of `x`."""
    leading = axes == tuple(range(len(axes)))
    return (reduced if leading else reduced.unsqueeze(axes)).broadcast_like(x)


class _ExtremeOp(ReduceOp, TangentOp):
    @staticmethod
    def infer(x: TensorSpec, *, axes: Axes) -> TensorSpec:
        require_axes(axes, x)
        if not all(may_reach(x.shape[axis], 1) for axis in axes):
            raise ShapeError(f"has no answer over the empty axes {list(axes)} of {x}")
        return x.with_shape(drop_axes(x.shape, axes))

    @staticmethod
    def tangent(tangent: Value, x: Value, *, axes: Axes, result: Value) -> Value:
        wins = x.equal(spread(result, axes, x))
        return wins.where(tangent, 0).sum(axes) / wins.astype(x.dtype).sum(axes)


class ReduceMaxOp(_ExtremeOp):
    """NaN if any element is. Tied elements share the gradient equally."""

    name = "core.reduce_max"
    combine = "max"

    @staticmethod
    def evaluate(x: np.ndarray, *, axes: Axes) -> np.ndarray:
        return x.max(axes)


class ReduceMinOp(_ExtremeOp):
    """NaN if any element is. Tied elements share the gradient equally."""

    name = "core.reduce_min"
    combine = "min"

    @staticmethod
    def evaluate(x: np.ndarray, *, axes: Axes) -> np.ndarray:
        return x.min(axes)
