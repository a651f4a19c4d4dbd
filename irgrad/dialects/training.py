"""The nn ops that act differently in training, which the pass `eval-mode` switches.

Their derivatives are written in such ops too, so a gradient is switched along with its function.
"""

import math
from typing import Any

from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import CompositeOp, Partial, PointwiseOp, same_shape
from irgrad.dialects.op import Precision
from irgrad.dialects.specs import (
    Axes,
    TensorSpec,
    require_axes,
    require_kind,
    require_same_dtype,
)
from irgrad.dialects.value import Value, filled_with_size


class TrainingOp(CompositeOp):
    @staticmethod
    def in_evaluation(*operands: Any, **attrs: Any) -> Value:
        """What takes the op's place when a model is evaluated."""
        raise NotImplementedError


class DropoutOp(TrainingOp, PointwiseOp):
    """Zeroes `x` where `noise`, which is uniform in [0, 1), is below `p`.

    With `upscale`, training divides the rest by `1 - p`. Without, evaluation multiplies by it.
    """

    name = "nn.dropout"
    takes_scalars = False

    @staticmethod
    def infer(x: TensorSpec, noise: TensorSpec, *, p: float, upscale: bool = True) -> TensorSpec:
        require_kind(x, "f")
        require_kind(noise, "f")
        if not 0 <= p <= 1:
            raise ShapeError(f"p must be between 0 and 1, but is {p}")
        return same_shape(x, noise)

    @staticmethod
    def definition(x: Value, noise: Value, *, p: float, upscale: bool) -> Value:
        return (noise < p).where(0, x * (1 / (1 - p)) if upscale and p < 1 else x)

    @staticmethod
    def partials(x: Value, noise: Value, *, result: Value, **attrs: Any) -> tuple[Partial, ...]:
        return lambda t: t.emitter.emit(DropoutOp, t, noise, **attrs), None

    @staticmethod
    def in_evaluation(x: Value, *noise: Value, p: float, upscale: bool) -> Value:
        return x.emitter.call("core.identity", x) if upscale else x * (1 - p)


class BatchNormChoiceOp(TrainingOp, PointwiseOp):
    """Its first operand, which comes from the batch, or its second if `use_global_stats`."""

    name = "nn.batch_norm_choice"
    takes_scalars = False
    kinds = "f"

    @classmethod
    def infer(
        cls, batch: TensorSpec, running: TensorSpec, *, use_global_stats: bool = False
    ) -> TensorSpec:
        return cls.agree(batch, running)

    @staticmethod
    def definition(batch: Value, running: Value, *, use_global_stats: bool) -> Value:
        return running if use_global_stats else batch

    @staticmethod
    def partials(
        batch: Value, running: Value, *, result: Value, **attrs: Any
    ) -> tuple[Partial, ...]:
        return (
            lambda t: t.emitter.emit(BatchNormChoiceOp, t, t.full_like(0), **attrs),
            lambda t: t.emitter.emit(BatchNormChoiceOp, t.full_like(0), t, **attrs),
        )

    @staticmethod
    def in_evaluation(batch: Value, running: Value, *, use_global_stats: bool) -> Value:
        return running


def moments(x: Value, axes: Axes) -> tuple[Value, Value, Value]:
    """A constant centre close to the mean over `axes`, the mean less that, and the variance.

    Sums about the centre cannot cancel. The formulas hold for any centre, so derivatives of every
    order are exact, and a normalisation's first one needs only two sums.
    """
    count = math.prod(x.size(axis) for axis in axes)

    def mean(terms: Value) -> Value:
        total = terms.sum(axes)
        return total / filled_with_size(total, count)

    centre = mean(x).stop_gradient()
    deviation = x - spread(centre, axes, x)
    excess = mean(deviation)
    return centre, excess, mean(deviation * deviation) - excess * excess


def all_but(axis: int, x: Value) -> Axes:
    return tuple(other for other in range(x.rank) if other != axis)


class BatchNormOp(TrainingOp):
    """Standardises each channel of `axis`, and then scales and shifts it.

    It uses the batch's own mean and biased variance, or the given ones if `use_global_stats`.
    """

    name = "nn.batch_norm"
    precision = Precision.FULL

    @staticmethod
    def infer(
        x: TensorSpec,
        scale: TensorSpec,
        shift: TensorSpec,
        mean: TensorSpec,
        variance: TensorSpec,
        *,
        axis: int,
        epsilon: float,
        use_global_stats: bool = False,
    ) -> TensorSpec:
        require_kind(x, "f")
        require_axes((axis,), x)
        require_same_dtype(x, scale, shift, mean, variance)
        try:
            same_shape(x.with_shape([x.shape[axis]]), scale, shift, mean, variance)
        except ShapeError:
            given = ", ".join(str(list(each.shape)) for each in (scale, shift, mean, variance))
            raise ShapeError(
                f"needs a scale, shift, mean and variance for each channel on axis {axis} of {x}, "
                f"but they have the shapes {given}"
            ) from None
        return x

    @staticmethod
    def definition(
        x: Value,
        scale: Value,
        shift: Value,
        mean: Value,
        variance: Value,
        *,
        axis: int,
        epsilon: float,
        use_global_stats: bool,
    ) -> Value:
        axes, excess = all_but(axis, x), mean.full_like(0)
        if not use_global_stats:
            pairs = zip(moments(x, axes), (mean, excess, variance), strict=True)
            mean, excess, variance = (x.emitter.emit(BatchNormChoiceOp, *pair) for pair in pairs)
        factor = scale / (variance + epsilon).sqrt()
        scaled = (x - spread(mean, axes, x)) * spread(factor, axes, x)
        return scaled + spread(shift - excess * factor, axes, x)

    @staticmethod
    def in_evaluation(x: Value, *vectors: Value, **attrs: Any) -> Value:
        return x.emitter.emit(BatchNormOp, x, *vectors, **attrs | {"use_global_stats": True})
