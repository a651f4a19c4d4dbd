"""The nn dialect: functions of core ops that have a cheaper or more stable derivative."""

import math
from typing import Any

import numpy as np

from irgrad.dialects.batching import with_batch_axis
from irgrad.dialects.core.logic import check_index
from irgrad.dialects.core.reductions import ReduceMaxOp, spread
from irgrad.dialects.core.windows import WindowsOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import CompositeOp, Partial, PointwiseOp, UnaryOp
from irgrad.dialects.op import Precision
from irgrad.dialects.specs import INT32, Axes, TensorSpec, common_shape, require_axes, require_kind
from irgrad.dialects.value import Value


class _ActivationOp(CompositeOp, PointwiseOp):
    """A composite whose derivative reads its result, so that its operand need not be kept."""

    takes_scalars = False
    kinds = "f"


class ReluOp(_ActivationOp, UnaryOp):
    """`max(x, 0)`."""

    name = "nn.relu"

    @staticmethod
    def definition(x: Value) -> Value:
        return (x <= 0).where(0, x)

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (lambda t: (result > 0).where(t, 0),)


class LeakyReluOp(_ActivationOp):
    """`x`, times `slope` where it is negative."""

    name = "nn.leaky_relu"

    @staticmethod
    def infer(x: TensorSpec, *, slope: float) -> TensorSpec:
        require_kind(x, "f")
        return x

    @staticmethod
    def definition(x: Value, *, slope: float) -> Value:
        return (x > 0).where(x, x * slope)

    @staticmethod
    def partials(x: Value, *, slope: float, result: Value) -> tuple[Partial, ...]:
        return (lambda t: ((result if slope >= 0 else x) > 0).where(t, t * slope),)


class SigmoidOp(_ActivationOp, UnaryOp):
    """`1 / (1 + exp(-x))`."""

    name = "nn.sigmoid"
    cost = 32

    @staticmethod
    def definition(x: Value) -> Value:
        return 1 / (1 + (-x).exp())

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (result * (1 - result),)


def _shifted(x: Value, axis: int) -> Value:
    """`x` less its largest element along `axis`, so that `exp` cannot overflow."""
    return x - spread(x.max([axis]).stop_gradient(), (axis,), x)


def _total(x: Value, axis: int) -> Value:
    return spread(x.sum([axis]), (axis,), x)


class _AlongAxisOp(CompositeOp):
    precision = Precision.FULL
    vectorize = classmethod(with_batch_axis)

    @staticmethod
    def infer(x: TensorSpec, *, axis: int) -> TensorSpec:
        require_kind(x, "f")
        require_axes((axis,), x)
        ReduceMaxOp.infer(x, axes=(axis,))  # it refuses an empty axis
        return x


class SoftmaxOp(_AlongAxisOp):
    """`exp(x)`, over its sum along `axis`."""

    name = "nn.softmax"

    @staticmethod
    def definition(x: Value, *, axis: int) -> Value:
        weights = _shifted(x, axis).exp()
        return weights * spread(1 / weights.sum([axis]), (axis,), x)

    @staticmethod
    def tangent(tangent: Value, x: Value, *, axis: int, result: Value) -> Value:
        weighted = tangent * result
        return weighted - _total(weighted, axis) * result


class LogSoftmaxOp(_AlongAxisOp):
    """The logarithm of `softmax`, which does not underflow."""

    name = "nn.log_softmax"

    @staticmethod
    def definition(x: Value, *, axis: int) -> Value:
        shifted = _shifted(x, axis)
        return shifted - spread(shifted.exp().sum([axis]).log(), (axis,), x)

    @staticmethod
    def tangent(tangent: Value, x: Value, *, axis: int, result: Value) -> Value:
        return tangent - _total(tangent * result.exp(), axis)


def _is_label(logits: Value, labels: Value) -> Value:
    last = logits.rank - 1
    checked = check_index(labels, logits.size(last)).astype(INT32)
    return logits.positions(last, INT32).equal(spread(checked, (last,), logits))


class CrossEntropyOp(CompositeOp):
    """Minus the log-softmax of the last axis at each label. A bad label fails the whole call."""

    name = "nn.cross_entropy"
    precision = Precision.FULL
    vectorize = classmethod(with_batch_axis)

    @staticmethod
    def infer(logits: TensorSpec, labels: TensorSpec) -> TensorSpec:
        require_kind(logits, "f")
        require_kind(labels, "iu")
        shape = common_shape(logits.shape[:-1], labels.shape)
        if logits.rank == 0 or shape is None:
            raise ShapeError(
                f"needs one label for each row of logits, but gets logits of shape "
                f"{list(logits.shape)} and labels of shape {list(labels.shape)}"
            )
        ReduceMaxOp.infer(logits, axes=(logits.rank - 1,))
        return logits.with_shape(shape)

    @staticmethod
    def definition(logits: Value, labels: Value) -> Value:
        last = logits.rank - 1
        shifted = _shifted(logits, last)
        picked = _is_label(logits, labels).where(shifted, 0).sum([last])
        return shifted.exp().sum([last]).log() - picked

    @staticmethod
    def tangent(tangent: Value, logits: Value, labels: Value, *, result: Value) -> Value:
        last = logits.rank - 1
        chances = logits.emitter.emit(SoftmaxOp, logits, axis=last)
        return (tangent * _is_label(logits, labels).where(chances - 1, chances)).sum([last])


def _pooled_windows(x: Value, fill: float, *, low: Axes, high: Axes, **geometry: Axes) -> Value:
    lead = (0,) * (x.rank - len(low))
    return x.emitter.emit(WindowsOp, x.pad(lead + low, lead + high, fill), **geometry)


class MaxPoolOp(CompositeOp):
    """The largest element of each window, padding aside. The first such one gets the gradient."""

    name = "nn.max_pool"
    vectorize = classmethod(with_batch_axis)

    @staticmethod
    def infer(
        x: TensorSpec, *, window: Axes, stride: Axes, low: Axes, high: Axes, dilation: Axes
    ) -> TensorSpec:
        require_kind(x, "f")
        lead = x.rank - len(window)
        if (
            lead < 0
            or not len(low) == len(high) == len(window)
            or min((*low, *high), default=0) < 0
        ):
            raise ShapeError(f"cannot pool {x} over {list(window)} padded by {low} and {high}")
        padded = [size + a + b for size, a, b in zip(x.shape[lead:], low, high, strict=True)]
        windows = WindowsOp.infer(
            x.with_shape([*x.shape[:lead], *padded]),
            window=window,
            stride=stride,
            dilation=dilation,
        )
        return x.with_shape(windows.shape[: x.rank])

    @staticmethod
    def definition(x: Value, **geometry: Any) -> Value:
        windows = _pooled_windows(x, -math.inf, **geometry)
        return windows.max(range(x.rank, windows.rank))

    @staticmethod
    def tangent(tangent: Value, x: Value, *, result: Value, **geometry: Any) -> Value:
        windows = _pooled_windows(x, -math.inf, **geometry)
        axes = tuple(range(x.rank, windows.rank))
        count = int(np.prod(geometry["window"]))
        taps = x.emitter.full((count,), 0, INT32).positions(0, INT32)
        taps = taps.reshape(geometry["window"]).broadcast_like(windows)
        is_largest = windows.equal(spread(result, axes, windows))
        first = is_largest.where(taps, count).min(axes)
        is_first = taps.equal(spread(first, axes, windows))
        return is_first.where(_pooled_windows(tangent, 0, **geometry), 0).sum(axes)
