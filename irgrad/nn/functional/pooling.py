"""Pooling. `padding` is as for `conv2d`, and `stride` is the window's size by default."""

import math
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
from irgrad.tensor.reductions import mean
from irgrad.tensor.sizes import replaced

__all__ = ["adaptive_avg_pool2d", "avg_pool2d", "max_pool2d"]


class _Windows(NamedTuple):
    size: Axes
    stride: Axes
    low: Axes
    high: Axes
    reach: Axes
    """`high`, with what `ceil_mode` adds."""


def _windows(
    x: Value, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool, data_format: str
) -> _Windows:
    window = per_axis("kernel_size", kernel_size)
    stride = window if stride is None else per_axis("stride", stride)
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
    reject(return_mask=return_mask)
    x = channels_first(x, data_format)
    window, stride, low, _, high = _windows(x, kernel_size, stride, padding, ceil_mode, data_format)
    y = x.emitter.emit(
        MaxPoolOp, x, window=window, stride=stride, low=low, high=high, dilation=(1, 1)
    )
    return in_format(y, data_format)


def _window_areas(x: Value, totals: Value, windows: _Windows, exclusive: bool) -> Value:
    """How many elements of the image, and of its padding unless `exclusive`, each window holds."""
    area = grid = ones(totals.sizes[2:], INT64)
    for axis, (span, step, low, high, _) in enumerate(zip(*windows, strict=True)):
        start = grid.positions(axis) * step - low
        end = filled_with_size(grid, x.size(axis + 2)) + (0 if exclusive else high)
        area = ((start + span).minimum(end) - (start.maximum(0) if exclusive else start)) * area
    return area.astype(x.dtype)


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
    x = channels_first(x, data_format)
    windows = _windows(x, kernel_size, stride, padding, ceil_mode, data_format)
    padded = x.pad((0, 0, *windows.low), (0, 0, *windows.reach))
    totals = x.emitter.emit(
        WindowsOp, padded, window=windows.size, stride=windows.stride, dilation=(1, 1)
    ).sum([4, 5])
    divisor: Any = divisor_override
    if divisor is None:
        is_cut = padded is not x and (exclusive or ceil_mode)
        divisor = (
            _window_areas(x, totals, windows, exclusive) if is_cut else math.prod(windows.size)
        )
    return in_format(divide(totals, divisor), data_format)


def _average_to(x: Value, axis: int, count: int) -> Value:
    size = x.shape[axis]
    if count == 1:
        return mean(x, axis, keepdim=True)
    if not isinstance(size, int):
        raise ShapeError(f"needs a known height and width to pool {x.spec} to more than one cell")
    if size % count == 0:
        return mean(x.reshape(replaced(x.sizes, axis, count, size // count)), axis + 1)
    bounds = [(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]
    cells = [mean(narrow(x, axis, start, end - start), axis, True) for start, end in bounds]
    return concat(cells, axis)


@operation
def adaptive_avg_pool2d(x: Value, output_size: Any, data_format: str = "NCHW") -> Value:
    """The means of the cells of a grid of `output_size`, in which None keeps a size."""
    x = channels_first(x, data_format)
    counts = output_size if isinstance(output_size, list | tuple) else [output_size] * 2
    per_axis("output_size", [1 if count is None else count for count in counts])
    for axis, count in zip((2, 3), counts, strict=True):
        x = x if count is None else _average_to(x, axis, count)
    return in_format(x, data_format)
