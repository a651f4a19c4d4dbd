"""Pooling. `padding` is as for `conv2d`, and `stride` is the window's size by default."""

import math
from typing import Any, NamedTuple

from irgrad.dialects.core import WindowsOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.nn import MaxPoolOp
from irgrad.dialects.specs import INT32, INT64, Axes
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.recording import operation
from irgrad.nn.functional.geometry import channels_first, in_format, per_axis, read_padding
from irgrad.tensor.arithmetic import divide
from irgrad.tensor.creation import arange, ones
from irgrad.tensor.norms import safe_power
from irgrad.tensor.sizes import product

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


_NOWHERE = 2**31 - 1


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


def _slid(x: Value, windows: _Windows, fill: float = 0) -> Value:
    """`x` with the elements of each window on new last axes."""
    count = len(windows.size)
    lead = (0,) * (x.rank - count)
    padded = x.pad(lead + windows.low, lead + windows.reach, fill)
    return x.emitter.emit(
        WindowsOp, padded, window=windows.size, stride=windows.stride, dilation=(1,) * count
    )


def first_largest(elements: Value, places: Value, count: int) -> Value:
    """The least of the `places` whose element is the largest on the last `count` axes."""
    axes = tuple(range(elements.rank - count, elements.rank))
    wins = elements.equal(spread(elements.max(axes), axes, elements)) | elements.isnan()
    return wins.where(places.astype(INT32).broadcast_like(elements), _NOWHERE).min(axes)


def _max_pool(
    x: Value, dimensions: int, data_format: str, return_mask: bool, *geometry: Any
) -> Any:
    x = channels_first(x, data_format, dimensions)
    window, stride, low, _, high = windows = _windows(x, data_format, *geometry)
    y = x.emitter.emit(
        MaxPoolOp, x, window=window, stride=stride, low=low, high=high, dilation=(1,) * dimensions
    )
    if not return_mask:
        return in_format(y, data_format)
    places = _slid(arange(product(x.sizes[2:])).reshape(x.sizes[2:]), windows, _NOWHERE)
    mask = first_largest(_slid(x, windows, -math.inf), places, dimensions)
    return in_format(y, data_format), in_format(mask, data_format)


@operation
def max_pool1d(
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
) -> Any:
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
) -> Any:
    """The largest element of each window. `ceil_mode` keeps the windows that the edge cuts.

    `return_mask` adds each one's row-major position in its image, as int32.
    """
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
) -> Any:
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
    totals = _slid(x, windows).sum(range(x.rank, x.rank + dimensions))
    if divisor is None:
        is_cut = any(windows.low + windows.reach) and (exclusive or windows.reach != windows.high)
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


def _power_pool(x: Value, dimensions: int, data_format: str, p: float, *geometry: Any) -> Value:
    if not p > 0:
        raise ShapeError(f"norm_type must be positive, but is {p}")
    if p == math.inf:
        return _max_pool(x, dimensions, data_format, False, *geometry)
    powers = x * x if p == 2 else safe_power(x, p)
    return safe_power(_average_pool(powers, dimensions, data_format, False, 1, *geometry), 1 / p)


@operation
def lp_pool1d(
    x: Value,
    norm_type: float,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
) -> Value:
    """`lp_pool2d` for sequences."""
    return _power_pool(x, 1, data_format, norm_type, kernel_size, stride, padding, ceil_mode)


@operation
def lp_pool2d(
    x: Value,
    norm_type: float,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
) -> Value:
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window, or its largest element for inf."""
    return _power_pool(x, 2, data_format, norm_type, kernel_size, stride, padding, ceil_mode)
