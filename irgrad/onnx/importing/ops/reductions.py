"""Ops that work along whole axes."""

import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from irgrad import tensor
from irgrad.dialects.core import ReshapeOp
from irgrad.dialects.core.reductions import ReduceSumOp, spread
from irgrad.dialects.core.transcendental import ExpOp
from irgrad.dialects.specs import BOOL, FLOAT16, FLOAT64, Axes, widened
from irgrad.dialects.value import Value
from irgrad.nn import functional as F
from irgrad.nn.functional.padding import padded
from irgrad.onnx.importing.ops.shapes import flatten
from irgrad.onnx.importing.registry import convert_each, converts
from irgrad.tensor.norms import vector_norm
from irgrad.tensor.sizes import to_axes, to_axis

Reduction = Callable[[Value, Axes], Value]


def _reduce(
    reduction: Reduction,
    x: Value,
    axes: Axes | None = None,
    *,
    keepdims: int,
    noop_with_empty_axes: int = 0,
) -> Value:
    if not axes and noop_with_empty_axes:  # what comes before and after the sum still applies
        return reduction(x.unsqueeze((0,)), (0,)).astype(x.dtype)
    result = reduction(x, axes := to_axes(axes, x)).astype(x.dtype)
    return result.unsqueeze(axes) if keepdims else result


def _extreme(is_max: bool, x: Value, axes: Axes) -> Value:
    """Of no elements, it is the far end of the type."""
    if empty := {at: (0, 1) for at in axes if x.shape[at] == 0}:
        x = padded(x, empty, "constant", _ends(x)[not is_max])
    return x.max(axes) if is_max else x.min(axes)


def _ends(x: Value) -> tuple[float, float]:
    if x.spec.is_float:
        return -math.inf, math.inf
    return (False, True) if x.dtype == BOOL else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


def _exact(x: Value) -> Value:
    return x.astype(widened(x.dtype) if x.spec.is_float else FLOAT64)


def _log_total(x: Value, axes: Axes) -> tuple[Value, Value]:
    """Two terms of `log(sum(exp(x)))`. ONNX wants the second to keep its digits, however small."""
    peak = _extreme(True, x, axes).stop_gradient()
    peak = tensor.isfinite(peak).where(peak, 0)
    shifted = x - spread(peak, axes, x)
    is_peak = shifted.equal(0).astype(x.dtype)
    return peak, ((shifted.exp() - is_peak).sum(axes) + (is_peak.sum(axes) - 1)).log1p()


def _log_sum_exp(x: Value, axes: Axes) -> Value:
    return operator.add(*_log_total(_exact(x), axes))


def _softmax(x: Value, axis: int) -> Value:
    """ONNX defines it by steps, and so rounds each to float16. The sum must not overflow."""
    if x.dtype != FLOAT16:
        return F.softmax(x, axis)
    axes = (to_axis(axis, x),)
    weights = _exact((x - spread(_extreme(True, x, axes).stop_gradient(), axes, x)).exp())
    rounded = _exact((total := weights.sum(axes)).astype(x.dtype))
    return (weights / spread(tensor.isinf(rounded).where(total, rounded), axes, x)).astype(x.dtype)


def _log_softmax(x: Value, axis: int) -> Value:
    wide, axes = _exact(x), (to_axis(axis, x),)
    peak, rest = (spread(term, axes, x) for term in _log_total(wide, axes))
    return (wide - peak - rest).astype(x.dtype)


@converts("Log")
def log(x: Value) -> Value:
    """A log-softmax that is spelt out in steps is as precise as a whole one."""
    total = made[0][0] if (made := x.made_by(ReshapeOp)) else x
    if (summed := total.made_by(ReduceSumOp)) and (terms := summed[0][0].made_by(ExpOp)):
        return _log_sum_exp(terms[0][0], summed[1]["axes"]).reshape(x.sizes).astype(x.dtype)
    return x.log()


_REDUCTIONS: dict[str, Reduction] = {
    "L1": lambda x, axes: abs(x).sum(axes),
    "L2": lambda x, axes: vector_norm(_exact(x), 2, axes),
    "LogSum": lambda x, axes: _exact(x).sum(axes).log(),
    "LogSumExp": _log_sum_exp,
    "Max": partial(_extreme, True),
    "Mean": tensor.mean,
    "Min": partial(_extreme, False),
    "Prod": tensor.prod,
    "Sum": Value.sum,
    "SumSquare": lambda x, axes: tensor.square(x.astype(widened(x.dtype))).sum(axes),
}
convert_each({f"Reduce{name}": partial(_reduce, each) for name, each in _REDUCTIONS.items()})


def _position(
    find: Callable[..., Value], x: Value, *, axis: int, keepdims: int, select_last_index: int = 0
) -> Value:
    if not select_last_index:
        return find(x, axis, bool(keepdims))
    from_end = find(tensor.flip(x, axis), axis, bool(keepdims))
    return tensor.subtract(x.size(axis) - 1, from_end)


def _running(
    accumulate: Callable[..., Value],
    unit: int,
    x: Value,
    axes: Axes,
    *,
    exclusive: int,
    reverse: int,
) -> Value:
    (axis,) = (to_axis(each, x) for each in axes)
    y = tensor.flip(x, axis) if reverse else x
    y = accumulate(padded(y, {axis: (1, -1)}, "constant", unit) if exclusive else y, axis, x.dtype)
    return tensor.flip(y, axis) if reverse else y


def _hardmax(x: Value, axis: int) -> Value:
    first = tensor.argmax(x, axis, True).broadcast_like(x)
    return x.positions(to_axis(axis, x)).equal(first).astype(x.dtype)


def _over_rows(
    function: Callable[[Value, int], Value], x: Value, *, axis: int, opset: int
) -> Value:
    """Before opset 13, a row is all the axes from `axis` on."""
    if opset >= 13 or to_axis(axis, x) == x.rank - 1:
        return function(x, axis)
    return function(flatten(x, axis=axis), 1).reshape(x.sizes)


convert_each(
    {
        "ArgMax": partial(_position, tensor.argmax),
        "ArgMin": partial(_position, tensor.argmin),
        "CumProd": partial(_running, tensor.cumprod, 1),
        "CumSum": partial(_running, tensor.cumsum, 0),
        "Hardmax": partial(_over_rows, _hardmax),
        "LogSoftmax": partial(_over_rows, _log_softmax),
        "Softmax": partial(_over_rows, _softmax),
    }
)
