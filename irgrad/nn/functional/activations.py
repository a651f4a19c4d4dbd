"""Activation functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.nn import LeakyReluOp, LogSoftmaxOp, ReluOp, SoftmaxOp
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import widened
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import clip
from irgrad.tensor.elementary import sigmoid, tanh
from irgrad.tensor.random import rand
from irgrad.tensor.reductions import argmax
from irgrad.tensor.sizes import to_axis

__all__ = [
    "elu",
    "gelu",
    "gumbel_softmax",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "mish",
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "swish",
    "tanh",
]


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


@operation
def silu(x: Value) -> Value:
    """`x * sigmoid(x)`."""
    return x * sigmoid(x)


swish = silu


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
    if not temperature > 0:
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
