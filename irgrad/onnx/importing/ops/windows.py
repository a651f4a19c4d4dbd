"""Convolutions and pooling."""

import math
from typing import Any, NamedTuple

from irgrad import tensor
from irgrad.dialects.core import ConvInputGradOp, ConvOp, OverlapAddOp, WindowsOp
from irgrad.dialects.core.windows import count_windows
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.nn import MaxPoolOp
from irgrad.dialects.specs import FLOAT32, INT64, Axes
from irgrad.dialects.value import Sizes, Value, add_sizes
from irgrad.nn.functional.convolution import deformable_convolution, with_bias
from irgrad.nn.functional.geometry import divided, read_padding
from irgrad.nn.functional.pooling import first_largest
from irgrad.onnx.importing.errors import (
    UnsupportedError,
    chosen,
    require_among,
    require_known_sizes,
)
from irgrad.onnx.importing.registry import convert_each, converts
from irgrad.tensor.creation import counting
from irgrad.tensor.norms import safe_power, vector_norm
from irgrad.tensor.sizes import product


class Windows(NamedTuple):
    window: Axes
    stride: Axes
    dilation: Axes
    low: Axes
    high: Axes

    @property
    def spans(self) -> Axes:
        return tuple(
            (size - 1) * gap + 1 for size, gap in zip(self.window, self.dilation, strict=True)
        )

    @property
    def of_convolution(self) -> dict[str, Axes]:
        return {name: each for name, each in self._asdict().items() if name != "window"}

    def slid(self, x: Value, fill: float = 0) -> Value:
        """`x` with the elements of each window on new last axes."""
        lead = (0,) * (x.rank - len(self.window))
        x = x.pad(lead + self.low, lead + self.high, fill)
        return x.emitter.emit(
            WindowsOp, x, window=self.window, stride=self.stride, dilation=self.dilation
        )

    def totals(self, x: Value, fill: float = 0) -> Value:
        return self.slid(x, fill).sum(range(x.rank, x.rank + len(self.window)))

    def reaching(self, ceil_mode: int) -> "Windows":
        """With `ceil_mode`, the edge may cut the last window, which must start inside."""
        triples = zip(self.high, self.stride, self.spans, strict=True)
        high = tuple(min(after + step - 1, span - 1) for after, step, span in triples)
        return self._replace(high=high) if ceil_mode else self


def _windows(
    x: Value,
    kernel_shape: Any,
    strides: Axes | None = None,
    dilations: Axes | None = None,
    pads: Axes | None = None,
    auto_pad: str = "NOTSET",
) -> Windows:
    require_among("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    count = len(kernel_shape)
    if auto_pad != "NOTSET" and any(pads or ()):
        raise ShapeError(f"takes pads or auto_pad, but gets {list(pads or ())} and {auto_pad}")
    ones, pads = (1,) * count, pads or (0,) * 2 * count
    windows = Windows(
        tuple(kernel_shape), strides or ones, dilations or ones, pads[:count], pads[count:]
    )
    if not auto_pad.startswith("SAME"):
        return windows
    less, more = read_padding("SAME", x, windows.spans, windows.stride, "")
    low, high = (less, more) if auto_pad == "SAME_UPPER" else (more, less)
    return windows._replace(low=low, high=high)


def _of_filter(x: Value, w: Value, kernel_shape: Axes | None = None, **geometry: Any) -> Windows:
    require_known_sizes("the filter", *w.sizes)
    if kernel_shape not in (None, w.shape[2:]):
        raise ShapeError(f"kernel_shape is {kernel_shape}, but the filter is {w.spec}")
    return _windows(x, w.shape[2:], **geometry)


@converts("Conv")
def convolve(
    x: Value, w: Value, bias: Value | None = None, *, group: int, **geometry: Any
) -> Value:
    attrs = _of_filter(x, w, **geometry).of_convolution
    return with_bias(x.emitter.emit(ConvOp, x, w, **attrs, groups=group), w, bias)


@converts("ConvTranspose")
def convolve_transposed(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    group: int,
    auto_pad: str,
    output_padding: Axes | None = None,
    output_shape: Axes | None = None,
    **geometry: Any,
) -> Value:
    is_same = chosen(
        "auto_pad", auto_pad, {"NOTSET": 0, "VALID": 0, "SAME_UPPER": 1, "SAME_LOWER": 1}
    )
    windows, sides = _of_filter(x, w, **geometry), []
    for at, (size, span, step) in enumerate(
        zip(x.sizes[2:], windows.spans, windows.stride, strict=True)
    ):
        added = output_padding[at] if output_padding else 0
        low, high = windows.low[at], windows.high[at]
        if output_shape or is_same:
            total = span + added - step
            if output_shape:
                require_known_sizes("output_shape", size)
                total += size * step - output_shape[at - len(windows.window)]
            low = max(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0)
            high = total - low
        high -= added
        # What lies a whole stride past the last window is no part of the convolution.
        reached = max(high, 1 - step)
        sides.append(
            (low, max(high, 0), add_sizes(size * step, span - step - low - reached), reached - high)
        )
    low, high, space, zeros = zip(*sides, strict=True)
    attrs = windows._replace(low=low, high=high).of_convolution
    shape = (x.size(0), w.size(1) * group, *space)
    y = x.emitter.emit(ConvInputGradOp, x, w, **attrs, groups=group, shape=shape)
    return with_bias(y.pad((0,) * y.rank, (0, 0, *zeros)), w, bias)


@converts("DeformConv")
def convolve_deformed(
    x: Value,
    w: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int,
    offset_group: int,
    **geometry: Any,
) -> Value:
    _, stride, dilation, low, high = _of_filter(x, w, **geometry)
    sides = [side for pair in zip(low, high, strict=True) for side in pair]
    return deformable_convolution(
        x, offset, mask, w, bias, stride, sides, dilation, group, offset_group
    )


def _pooling(x: Value, ceil_mode: int = 0, **geometry: Any) -> tuple[Windows, Windows]:
    """The windows as they are given, and with the padding that `ceil_mode` adds."""
    windows = _windows(x, **geometry)
    if len(windows.window) != x.rank - 2:
        raise ShapeError(f"a window of {list(windows.window)} does not fit {x.spec}")
    return windows, windows.reaching(ceil_mode and geometry["auto_pad"] == "NOTSET")


@converts("MaxPool")
def max_pool(x: Value, *, storage_order: int, outputs: int, **geometry: Any) -> tuple[Value, ...]:
    floats, windows = x if x.spec.is_float else x.astype(FLOAT32), _pooling(x, **geometry)[1]
    y = x.emitter.emit(MaxPoolOp, floats, **windows._asdict()).astype(x.dtype)
    if outputs == 1:
        return (y,)
    space, count = x.sizes[2:], len(windows.window)
    places = counting(area := product(space))
    slid = windows.slid(places.reshape(space), 2**31 - 1)
    found = first_largest(windows.slid(floats, -math.inf), slid, count).astype(INT64)
    if chosen("storage_order", storage_order, {0: False, 1: True}):
        by_columns = places.reshape(space[::-1]).transpose(range(count)[::-1])
        found = tensor.take(by_columns, found)
    images = counting(product(x.sizes[:2])).reshape([*x.sizes[:2], *[1] * count])
    return y, tensor.add(found, tensor.multiply(images, area))


@converts("AveragePool")
def average_pool(x: Value, *, count_include_pad: int, **geometry: Any) -> Value:
    given, windows = _pooling(x, **geometry)
    if count_include_pad and given != windows and "pads" not in geometry:
        # Only here, ONNX's reference counts what ceil_mode adds, and ONNX Runtime does not.
        raise UnsupportedError("count_include_pad with ceil_mode needs pads, if only of zeros")
    totals, zeros = windows.totals(x), (0,) * len(windows.window)
    if given == windows and (count_include_pad or not any(given.low + given.high)):
        return totals / math.prod(windows.window)
    counted = tensor.ones(x.sizes[2:], x.dtype).pad(given.low, given.high, bool(count_include_pad))
    beyond = tuple(max(a - b, 0) for a, b in zip(windows.high, given.high, strict=True))
    return totals / windows._replace(low=zeros, high=beyond).totals(counted).broadcast_like(totals)


@converts("LpPool")
def power_pool(x: Value, *, p: int, **geometry: Any) -> Value:
    return safe_power(_pooling(x, **geometry)[1].totals(safe_power(abs(x), p)), 1 / p)


@converts("MaxUnpool")
def max_unpool(
    x: Value, indices: Value, output_shape: Sizes | None = None, **geometry: Any
) -> Value:
    windows = _windows(x, **geometry)
    parts = zip(x.sizes[2:], windows.stride, windows.spans, windows.low, windows.high, strict=True)
    shape = (
        *x.sizes[:2],
        *((n - 1) * step + span - low - high for n, step, span, low, high in parts),
    )
    table = tensor.zeros([product(output_shape or shape)], x.dtype)
    return tensor.scatter(table, tensor.flatten(indices), tensor.flatten(x)).reshape(
        output_shape or shape
    )


@converts("Col2Im")
def fold(x: Value, image_shape: Axes, block_shape: Axes, **geometry: Any) -> Value:
    window, stride, dilation, low, high = _windows(x, block_shape, **geometry)
    outer = tuple(map(sum, zip(image_shape, low, high, strict=True)))
    lead, count = (x.size(0), divided(x, 1, math.prod(window))), len(window)
    blocks = x.reshape([*lead, *window, *count_windows(outer, window, stride, dilation)])
    blocks = tensor.moveaxis(blocks, range(2, 2 + count), range(-count, 0))
    images = x.emitter.emit(
        OverlapAddOp, blocks, stride=stride, dilation=dilation, shape=(*lead, *outer)
    )
    return images.slice((0, 0, *low), (*lead, *image_shape))


def _space(x: Value) -> list[int]:
    return list(range(2, x.rank))


convert_each(
    {
        "GlobalAveragePool": lambda x: tensor.mean(x, _space(x), True) if _space(x) else x,
        "GlobalLpPool": lambda x, *, p: vector_norm(x, p, _space(x), True) if _space(x) else abs(x),
        "GlobalMaxPool": lambda x: x.max(_space(x), True),
    }
)
