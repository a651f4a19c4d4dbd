"""Ops that work along whole axes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from irgrad import tensor
from irgrad.dialects.specs import BOOL, FLOAT64, Axes
from irgrad.dialects.value import Value
from irgrad.nn import functional as F
from irgrad.nn.functional.padding import padded
from irgrad.onnx.importing.ops.shapes import flatten
from irgrad.onnx.importing.registry import convert_each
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
    if 0 in x.shape:
        if x.spec.is_float:
            ends: Any = -math.inf, math.inf
        else:
            ends = (
                (False, True) if x.dtype == BOOL else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
            )
        x = padded(x, {at: (0, 1) for at in axes if x.shape[at] == 0}, "constant", ends[not is_max])
    return x.max(axes) if is_max else x.min(axes)


def _exact(x: Value) -> Value:
    return x if x.spec.is_float else x.astype(FLOAT64)


def _log_sum_exp(x: Value, axes: Axes) -> Value:
    return x.exp().sum(axes).log() if 0 in x.shape else tensor.logsumexp(_exact(x), axes)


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
    "SumSquare": lambda x, axes: (x * x).sum(axes),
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
    axis = to_axis(*axes, x)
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
        "LogSoftmax": partial(_over_rows, F.log_softmax),
        "Softmax": partial(_over_rows, F.softmax),
    }
)
