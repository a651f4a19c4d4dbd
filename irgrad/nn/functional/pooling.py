"""Pooling. `padding` is as for `conv2d`, and `stride` is the window's size by default."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from irgrad.dialects.core import WindowsOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.nn import MaxPoolOp
from irgrad.dialects.specs import INT64, Axes
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import reject
from irgrad.frontend.recording import operation
from irgrad.nn.functional.geometry import channels_first, in_format, per_axis, read_padding
from irgrad.tensor.arithmetic import divide
from irgrad.tensor.creation import ones
from irgrad.tensor.manipulation import concat, narrow
from irgrad.tensor.reductions import argmax, mean
from irgrad.tensor.sizes import replaced

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


class _Windows(NamedTuple):
    size: Axes
    stride: Axes
    low: Axes
    high: Axes
    reach: Axes
    """`high`, with what `ceil_mode` adds."""


def _windows(
    x: Value, data_format: str, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool
) -> _Windows:
    window = per_axis("kernel_size", kernel_size, x.rank - 2)
    stride = window if stride is None else per_axis("stride", stride, x.rank - 2)
    low, high = read_padding(padding, x, window, stride, data_format)
    reach = []
    for size, span, step, before, after in zip(x.shape[2:], window, stride, low, high, strict=True):
        if max(before, after) >= span:
            raise ShapeError(f"padding {padding} leaves a window of {list(window)} empty")
        if ceil_mode and not isinstance(padding, str):
            after = min(after + step - 1, span - 1)  # the last window must start in the image
            if isinstance(size, int):
                after = max(after - (size + before + after - span) % step, 0)
        reach.append(after)
    return _Windows(window, stride, low, high, tuple(reach))


def _max_pool(
    x: Value, dimensions: int, data_format: str, return_mask: bool, *geometry: Any
) -> Value:
    reject(return_mask=return_mask)
    x = channels_first(x, data_format, dimensions)
    window, stride, low, _, high = _windows(x, data_format, *geometry)
    y = x.emitter.emit(
        MaxPoolOp, x, window=window, stride=stride, low=low, high=high, dilation=(1,) * dimensions
    )
    return in_format(y, data_format)


@operation
def max_pool1d(
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
) -> Value:
    """`max_pool2d` for sequences."""
    return _max_pool(x, 1, "NCL", return_mask, kernel_size, stride, padding, ceil_mode)


@operation
def max_pool2d(
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
) -> Value:
    """The largest element of each window. `ceil_mode` keeps the windows that the edge cuts."""
    return _max_pool(x, 2, data_format, return_mask, kernel_size, stride, padding, ceil_mode)


@operation
def max_pool3d(
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
) -> Value:
    """`max_pool2d` for volumes."""
    return _max_pool(x, 3, data_format, return_mask, kernel_size, stride, padding, ceil_mode)


def _window_areas(x: Value, totals: Value, windows: _Windows, exclusive: bool) -> Value:
    """How many elements of the image, and of its padding unless `exclusive`, each window holds."""
    area = grid = ones(totals.sizes[2:], INT64)
    for axis, (span, step, low, high, _) in enumerate(zip(*windows, strict=True)):
        start = grid.positions(axis) * step - low
        end = filled_with_size(grid, x.size(axis + 2)) + (0 if exclusive else high)
        area = ((start + span).minimum(end) - (start.maximum(0) if exclusive else start)) * area
    return area.astype(x.dtype)


def _average_pool(
    x: Value, dimensions: int, data_format: str, exclusive: bool, divisor: Any, *geometry: Any
) -> Value:
    x = channels_first(x, data_format, dimensions)
    windows = _windows(x, data_format, *geometry)
    padded = x.pad((0, 0, *windows.low), (0, 0, *windows.reach))
    totals = x.emitter.emit(
        WindowsOp, padded, window=windows.size, stride=windows.stride, dilation=(1,) * dimensions
    ).sum(range(x.rank, x.rank + dimensions))
    if divisor is None:
        is_cut = padded is not x and (exclusive or windows.reach != windows.high)
        divisor = (
            _window_areas(x, totals, windows, exclusive) if is_cut else math.prod(windows.size)
        )
    return in_format(divide(totals, divisor), data_format)


@operation
def avg_pool1d(
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
) -> Value:
    """`avg_pool2d` for sequences."""
    geometry = kernel_size, stride, padding, ceil_mode
    return _average_pool(x, 1, "NCL", exclusive, None, *geometry)


@operation
def avg_pool2d(
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
) -> Value:
    """The mean of each window, or its sum over `divisor_override`.

    Padding counts as zeros unless `exclusive`. What `ceil_mode` adds beyond it never counts.
    """
    geometry = kernel_size, stride, padding, ceil_mode
    return _average_pool(x, 2, data_format, exclusive, divisor_override, *geometry)


@operation
def avg_pool3d(
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
) -> Value:
    """`avg_pool2d` for volumes."""
    geometry = kernel_size, stride, padding, ceil_mode
    return _average_pool(x, 3, data_format, exclusive, divisor_override, *geometry)


def _reduce_to(x: Value, reduce: Callable[..., Value], axis: int, count: int) -> Value:
    size = x.shape[axis]
    if count == 1:
        return reduce(x, axis, keepdim=True)
    if not isinstance(size, int):
        raise ShapeError(f"needs a known height and width to pool {x.spec} to more than one cell")
    if size % count == 0:
        return reduce(x.reshape(replaced(x.sizes, axis, count, size // count)), axis + 1)
    bounds = [(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]
    cells = [reduce(narrow(x, axis, start, end - start), axis, True) for start, end in bounds]
    return concat(cells, axis)


def _largest(x: Value, axis: int, keepdim: bool = False) -> Value:
    """As `max`, but only the first of equal elements gets the gradient, as in `max_pool2d`."""
    is_first = x.positions(axis).equal(argmax(x, axis, True).broadcast_like(x))
    return is_first.where(x, 0).sum([axis], keepdim)


def _adaptive_pool(
    x: Value, dimensions: int, data_format: str, output_size: Any, reduce: Callable[..., Value]
) -> Value:
    x = channels_first(x, data_format, dimensions)
    counts = output_size if isinstance(output_size, list | tuple) else [output_size] * dimensions
    per_axis("output_size", [1 if count is None else count for count in counts], dimensions)
    for axis, count in zip(range(x.rank - 1, 1, -1), reversed(counts), strict=True):
        x = x if count is None else _reduce_to(x, reduce, axis, count)
    return in_format(x, data_format)


@operation
def adaptive_avg_pool1d(x: Value, output_size: Any) -> Value:
    """`adaptive_avg_pool2d` for sequences."""
    return _adaptive_pool(x, 1, "NCL", output_size, mean)


@operation
def adaptive_avg_pool2d(x: Value, output_size: Any, data_format: str = "NCHW") -> Value:
    """The means of the cells of a grid of `output_size`, in which None keeps a size."""
    return _adaptive_pool(x, 2, data_format, output_size, mean)


@operation
def adaptive_avg_pool3d(x: Value, output_size: Any, data_format: str = "NCDHW") -> Value:
    """`adaptive_avg_pool2d` for volumes."""
    return _adaptive_pool(x, 3, data_format, output_size, mean)


@operation
def adaptive_max_pool1d(x: Value, output_size: Any, return_mask: bool = False) -> Value:
    """`adaptive_max_pool2d` for sequences."""
    reject(return_mask=return_mask)
    return _adaptive_pool(x, 1, "NCL", output_size, _largest)


@operation
def adaptive_max_pool2d(x: Value, output_size: Any, return_mask: bool = False) -> Value:
    """The largest element of each cell of a grid of `output_size`."""
    reject(return_mask=return_mask)
    return _adaptive_pool(x, 2, "NCHW", output_size, _largest)


@operation
def adaptive_max_pool3d(x: Value, output_size: Any, return_mask: bool = False) -> Value:
    """`adaptive_max_pool2d` for volumes."""
    reject(return_mask=return_mask)
    return _adaptive_pool(x, 3, "NCDHW", output_size, _largest)
