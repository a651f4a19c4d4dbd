"""Activation functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.nn import LeakyReluOp, LogSoftmaxOp, ReluOp, SoftmaxOp
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import common_shape, widened
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.frontend.varying import is_valid
from irgrad.nn.functional.adaptive_pooling import largest
from irgrad.nn.functional.geometry import channel_axis, divided
from irgrad.nn.functional.wrappers import honouring_inplace, until_evaluated
from irgrad.tensor.arithmetic import clip, multiply
from irgrad.tensor.elementary import sigmoid, tanh
from irgrad.tensor.manipulation import split
from irgrad.tensor.random import rand, uniform
from irgrad.tensor.reductions import argmax
from irgrad.tensor.sizes import replaced, to_axis

__all__ = [
    "celu",
    "elu",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsigmoid",
    "maxout",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "rrelu",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softshrink",
    "softsign",
    "swiglu",
    "swish",
    "tanh",
    "tanhshrink",
    "thresholded_relu",
]

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@operation
def relu(x: Value) -> Value:
    """`max(x, 0)`."""
    return x.emitter.emit(ReluOp, x)


@operation
def leaky_relu(x: Value, negative_slope: float = 0.01) -> Value:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    return x.emitter.emit(LeakyReluOp, x, slope=float(negative_slope))


@operation
def hardtanh(x: Value, min: float = -1.0, max: float = 1.0) -> Value:
    """`x` held between two bounds, with no gradient on them."""
    return (x <= min).where(min, (x >= max).where(max, x))


@operation
def relu6(x: Value) -> Value:
    """`x` held between 0 and 6."""
    return hardtanh(x, 0, 6)


@operation
def hardsigmoid(x: Value, slope: float = 0.1666667, offset: float = 0.5) -> Value:
    """`slope * x + offset` held between 0 and 1."""
    return hardtanh(x * slope + offset, 0, 1)


@operation
def hardswish(x: Value) -> Value:
    """`x * relu6(x + 3) / 6`."""
    return x * relu6(x + 3) / 6


@operation
def log_sigmoid(x: Value) -> Value:
    """`log(sigmoid(x))`, without overflow."""
    is_negative = x < 0  # one test for both terms keeps every derivative right at 0
    return is_negative.where(x, 0) - is_negative.where(x, -x).exp().log1p()


logsigmoid = log_sigmoid


@operation
def swish(x: Value) -> Value:
    """`x * sigmoid(x)`."""
    return x * sigmoid(x)


@honouring_inplace
@operation
def silu(x: Value, inplace: bool = False) -> Value:
    """`swish`, whose result also replaces `x` if `inplace`."""
    return swish(x)


@operation
def glu(x: Value, axis: int = -1) -> Value:
    """The first half of `axis` times the sigmoid of the second."""
    first, second = split(x, 2, axis)
    return first * sigmoid(second)


@operation
def swiglu(x: Value, y: Value | None = None) -> Value:
    """`swish(x) * y`. Without `y`, the two are the halves of the last axis of `x`."""
    x, y = split(x, 2, -1) if y is None else (x, y)
    return multiply(swish(x), y)


@operation
def gelu(x: Value, approximate: bool | str = False) -> Value:
    """`x` times the normal distribution function, or its tanh form if `approximate`."""
    if approximate and approximate != "none":
        curve = ((x * x * 0.044715 + 1) * x * math.sqrt(2 / math.pi)).tanh()
    else:
        curve = (x * math.sqrt(0.5)).erf()
    return x * 0.5 * (curve + 1)


@operation
def elu(x: Value, alpha: float = 1.0) -> Value:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return (x > 0).where(x, clip(x, max=0).expm1() * alpha)


@operation
def celu(x: Value, alpha: float = 1.0) -> Value:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ShapeError("alpha must not be 0")
    return (x > 0).where(x, (clip(x, max=0) / alpha).expm1() * alpha)


@operation
def selu(x: Value, scale: float = SELU_SCALE, alpha: float = SELU_ALPHA) -> Value:
    """`scale * elu(x, alpha)`."""
    return elu(x, alpha) * scale


@operation
def prelu(x: Value, weight: Value, data_format: str = "NCHW") -> Value:
    """`leaky_relu` with the slope `weight`, which is one number or has one for each channel."""
    if weight.spec.count != 1:
        axis = channel_axis(x, data_format, 2)
        if common_shape(weight.shape, (x.shape[axis],)) is None:
            raise ShapeError(f"needs one slope, or one a channel of {x.spec}, not {weight.spec}")
        weight = weight.unsqueeze(tuple(range(1, x.rank - axis)))
    elif weight.rank:
        weight = weight.reshape(())
    return (x > 0).where(x, x * weight.astype(x.dtype).broadcast_like(x))


@operation
def rrelu(x: Value, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = True) -> Value:
    """`leaky_relu` with uniform slopes from `lower` to `upper`, or their mean outside training."""
    if not 0 <= lower <= upper <= 1:
        raise ShapeError(f"needs 0 <= lower <= upper <= 1, but gets {lower} and {upper}")
    slope = x.full_like((lower + upper) / 2)
    if training:
        slope = until_evaluated(uniform(x.sizes, x.dtype, lower, upper), slope)
    return (x < 0).where(x * slope, x)


@operation
def thresholded_relu(x: Value, threshold: float = 1.0, value: float = 0.0) -> Value:
    """`x` where it is above `threshold`, and `value` elsewhere."""
    return (x <= threshold).where(value, x)


@operation
def hardshrink(x: Value, threshold: float = 0.5) -> Value:
    """`x`, or 0 where it is within `threshold` of 0."""
    return (abs(x) <= threshold).where(0, x)


@operation
def softshrink(x: Value, threshold: float = 0.5) -> Value:
    """`x` moved towards 0 by at most `threshold`."""
    if threshold < 0:
        raise ShapeError(f"threshold must be at least 0, but is {threshold}")
    return x - clip(x, -threshold, threshold)


@operation
def tanhshrink(x: Value) -> Value:
    """`x - tanh(x)`."""
    return x - x.tanh()


@operation
def maxout(x: Value, groups: int, axis: int = 1) -> Value:
    """The largest of each run of `groups` elements along `axis`."""
    axis = to_axis(axis, x)
    return largest(x.reshape(replaced(x.sizes, axis, divided(x, axis, groups), groups)), axis + 1)


@operation
def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""
    return (x * beta > threshold).where(x, log_sigmoid(x * -beta) / -beta)


@operation
def softsign(x: Value) -> Value:
    """`x / (1 + abs(x))`."""
    return x / (abs(x) + 1)


@operation
def mish(x: Value) -> Value:
    """`x * tanh(softplus(x))`."""
    return x * softplus(x).tanh()


def _along_axis(op: type[TensorOp], x: Value, axis: int, dtype: Any) -> Value:
    x, axis = x.astype(to_dtype(dtype, x.dtype)), to_axis(axis, x)
    if not x.rank:
        return x.emitter.emit(op, x.reshape([1]), axis=0).reshape(())
    return x.emitter.emit(op, x, axis=axis)


@operation
def softmax(x: Value, axis: int = -1, dtype: Any = None) -> Value:
    """`exp(x)` scaled to add up to 1 along `axis`, after a cast to `dtype`."""
    return _along_axis(SoftmaxOp, x, axis, dtype)


@operation
def gumbel_softmax(x: Value, temperature: float = 1.0, hard: bool = False, axis: int = -1) -> Value:
    """A soft sample from the logits `x`. A `hard` one is one-hot, with the soft one's gradient."""
    if not is_valid(lambda number: number > 0, temperature):
        raise ShapeError(f"the temperature must be positive, but is {temperature}")
    wide, axis = widened(x.dtype), to_axis(axis, x)
    noise = -(-rand(x.sizes, wide).maximum(np.finfo(wide).tiny).log()).log()
    soft = softmax((x.astype(wide) + noise) / temperature, axis)
    if hard:
        is_chosen = soft.positions(axis).equal(argmax(soft, axis, True).broadcast_like(soft))
        soft = is_chosen.astype(wide) + (soft - soft.stop_gradient())
    return soft.astype(x.dtype)


@operation
def log_softmax(x: Value, axis: int = -1, dtype: Any = None) -> Value:
    """`log(softmax(x))`, without overflow."""
    return _along_axis(LogSoftmaxOp, x, axis, dtype)


def activation_named(name: str | None) -> Callable[[Any], Any]:
    """The function that an `act` argument names. None leaves its input as it is."""
    require_choice("activation", name, [None, *__all__])
    return (lambda x: x) if name is None else globals()[name]
