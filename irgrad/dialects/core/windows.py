"""Sliding windows over the last axes, and their transpose. Pooling is built on them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from irgrad.dialects.batching import with_batch_axis
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import Index, LinearOp, ViewOp
from irgrad.dialects.specs import Axes, Shape, TensorSpec, common_shape, may_reach, require_kind
from irgrad.dialects.value import Sizes, Value


def last_axes(index: Iterable[slice | int]) -> Any:
    """A NumPy index for the last axes of an array."""
    return (..., *index)


def count_windows(sizes: Shape, window: Shape, stride: Axes, dilation: Axes) -> Shape:
    """How many whole windows fit along each axis."""
    if len({len(sizes), len(window), len(stride), len(dilation)}) != 1:
        raise ShapeError(f"needs a window, a stride and a dilation for each of {len(sizes)} axes")
    if not all(may_reach(number, 1) for number in (*window, *stride, *dilation)):
        raise ShapeError("needs windows, strides and dilations of at least 1")
    spans = [(size - 1) * gap + 1 for size, gap in zip(window, dilation, strict=True)]
    if not all(map(may_reach, sizes, spans)):
        raise ShapeError(f"a window of {spans} does not fit in {list(sizes)}")
    return tuple((size - span) // s + 1 for size, span, s in zip(sizes, spans, stride, strict=True))


class WindowsOp(ViewOp, LinearOp):
    """Turns the last `len(window)` axes into as many for the windows, and as many within one."""

    name = "core.windows"
    vectorize = classmethod(with_batch_axis)

    @staticmethod
    def infer(x: TensorSpec, *, window: Axes, stride: Axes, dilation: Axes) -> TensorSpec:
        lead = max(x.rank - len(window), 0)
        counts = count_windows(x.shape[lead:], window, stride, dilation)
        return x.with_shape([*x.shape[:lead], *counts, *window])

    @staticmethod
    def evaluate(x: np.ndarray, *, window: Axes, stride: Axes, dilation: Axes) -> np.ndarray:
        spans = [(size - 1) * gap + 1 for size, gap in zip(window, dilation, strict=True)]
        axes = tuple(range(x.ndim - len(window), x.ndim))
        every = np.lib.stride_tricks.sliding_window_view(x, spans, axes)
        return every[last_axes(slice(None, None, step) for step in (*stride, *dilation))]

    @staticmethod
    def locate(index: Index, x: TensorSpec, *, window: Axes, stride: Axes, dilation: Axes) -> Index:
        lead = x.rank - len(window)
        parts = zip(index[lead : x.rank], index[x.rank :], stride, dilation, strict=True)
        return (*index[:lead], *(which * step + tap * gap for which, tap, step, gap in parts))

    @staticmethod
    def transpose(
        cotangent: Value, x: Value, *, window: Axes, stride: Axes, dilation: Axes
    ) -> Value:
        return x.emitter.emit(
            OverlapAddOp, cotangent, stride=stride, dilation=dilation, shape=x.sizes
        )


class OverlapAddOp(LinearOp):
    """Adds each window back to where `windows` would take it from."""

    name = "core.overlap_add"
    vectorize = classmethod(with_batch_axis)

    @staticmethod
    def infer(x: TensorSpec, *, stride: Axes, dilation: Axes, shape: Shape) -> TensorSpec:
        require_kind(x, "fiu")
        result, window = x.with_shape(shape), x.shape[len(shape) :]
        if not all(isinstance(size, int) for size in window):
            raise ShapeError(f"needs windows of a known size, but gets {x}")
        expected = WindowsOp.infer(result, window=window, stride=stride, dilation=dilation)  # type: ignore[arg-type]
        if common_shape(expected.shape, x.shape) is None:
            raise ShapeError(f"{x} is not the windows of {result}")
        return result

    @staticmethod
    def evaluate(x: np.ndarray, *, stride: Axes, dilation: Axes, shape: Axes) -> np.ndarray:
        result = np.zeros(shape, x.dtype)
        counts = x.shape[len(shape) - len(stride) : len(shape)]
        for tap in np.ndindex(x.shape[len(shape) :]):
            parts = zip(tap, counts, stride, dilation, strict=True)
            places = [slice(at * gap, at * gap + n * step, step) for at, n, step, gap in parts]
            result[last_axes(places)] += x[last_axes(tap)]
        return result

    @staticmethod
    def transpose(
        cotangent: Value, x: Value, *, stride: Axes, dilation: Axes, shape: Sizes
    ) -> Value:
        window = x.shape[len(shape) :]
        return x.emitter.emit(WindowsOp, cotangent, window=window, stride=stride, dilation=dilation)
