"""Convolution."""

from typing import Any, Literal, cast

import numpy as np

from irgrad.dialects.core import ConvOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import Axes
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.nn.functional.geometry import channels_first, in_format, per_axis, read_padding
from irgrad.tensor.indexing import gather
from irgrad.tensor.promotion import constant

__all__ = ["conv2d"]

PADDING_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
"""NumPy's name for each way to pad."""


def _pad_from_image(x: Value, low: Axes, high: Axes, mode: str) -> Value:
    for axis, sides in enumerate(zip(low, high, strict=True), 2):
        if not isinstance(size := x.shape[axis], int):
            raise ShapeError(f"padding_mode='{mode}' needs a known height and width")
        sources = np.pad(np.arange(size), sides, cast(Literal["edge"], PADDING_MODES[mode]))
        x = gather(x, constant(sources), axis)
    return x


def _convolve(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str,
    padding_mode: str,
) -> Value:
    x = channels_first(x, data_format)
    stride, dilation = per_axis("stride", stride), per_axis("dilation", dilation)
    if weight.rank != x.rank or not weight.spec.is_static:
        raise ShapeError(f"needs a filter of four known sizes for {x.spec}, but gets {weight.spec}")
    spans = tuple(
        (size - 1) * gap + 1 for size, gap in zip(weight.sizes[2:], dilation, strict=True)
    )
    low, high = read_padding(padding, x, spans, stride, data_format)
    if padding_mode != "zeros":
        x, low, high = _pad_from_image(x, low, high, padding_mode), (0, 0), (0, 0)
    y = x.emitter.emit(
        ConvOp, x, weight, stride=stride, low=low, high=high, dilation=dilation, groups=groups
    )
    if bias is not None:
        if bias.shape != weight.shape[:1]:
            raise ShapeError(f"a bias of {bias.spec} does not fit a filter of {weight.spec}")
        y = y + bias.unsqueeze((1, 2)).broadcast_like(y)
    return in_format(y, data_format)


padded_conv2d = operation(_convolve, "conv2d")


@operation
def conv2d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCHW",
) -> Value:
    """Correlates images with a filter of shape `[out, in / groups, height, width]`.

    `padding` is "SAME", "VALID", one number, `[height, width]`, `[top, bottom, left, right]`,
    or a pair for each of the four axes.
    """
    return _convolve(x, weight, bias, stride, padding, dilation, groups, data_format, "zeros")
