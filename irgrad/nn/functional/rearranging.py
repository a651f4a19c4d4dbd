"""Functions that move the elements of images between their positions and their channels."""

import math
from typing import Any

from irgrad.dialects.core import OverlapAddOp, WindowsOp
from irgrad.dialects.core.windows import count_windows
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import Axes, may_equal
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import as_list
from irgrad.frontend.recording import operation
from irgrad.nn.functional.geometry import channels_first, divided, in_format, per_axis
from irgrad.nn.functional.padding import padded
from irgrad.tensor.manipulation import concat, flatten, narrow
from irgrad.tensor.sizes import product

__all__ = [
    "channel_shuffle",
    "fold",
    "pixel_shuffle",
    "pixel_unshuffle",
    "temporal_shift",
    "unfold",
]


def _patches(kernel_sizes: Any, strides: Any, dilations: Any) -> dict[str, Any]:
    return {
        "window": per_axis("kernel_sizes", kernel_sizes, 2),
        "stride": per_axis("strides", strides, 2),
        "dilation": per_axis("dilations", dilations, 2),
    }


def _corners(paddings: Any) -> tuple[Axes, Axes]:
    """The padding at the top left, and that at the bottom right."""
    count = 4 if len(as_list(paddings)) == 4 else 2
    sides = per_axis("paddings", paddings, count, least=0)
    return sides[:2], sides[-2:]


@operation
def unfold(
    x: Value, kernel_sizes: Any, strides: Any = 1, paddings: Any = 0, dilations: Any = 1
) -> Value:
    """Each sliding patch of images as a column, in `[batch, channels * height * width, patches]`.

    `paddings` is one number, `[height, width]` or `[top, left, bottom, right]`.
    """
    x, (low, high) = channels_first(x, "NCHW", 2), _corners(paddings)
    patches = _patches(kernel_sizes, strides, dilations)
    windows = x.emitter.emit(WindowsOp, x.pad((0, 0, *low), (0, 0, *high)), **patches)
    return flatten(flatten(windows.transpose([0, 1, 4, 5, 2, 3]), 4), 1, 3)


@operation
def fold(
    x: Value,
    output_sizes: Any,
    kernel_sizes: Any,
    strides: Any = 1,
    paddings: Any = 0,
    dilations: Any = 1,
) -> Value:
    """Adds the columns that `unfold` gives back into images of `output_sizes`."""
    sizes, (low, high) = per_axis("output_sizes", output_sizes, 2), _corners(paddings)
    patches = _patches(kernel_sizes, strides, dilations)
    outer = tuple(map(sum, zip(sizes, low, high, strict=True)))
    counts, window = count_windows(outer, **patches), patches.pop("window")
    if x.rank != 3 or not may_equal(x.shape[2], product(counts)):
        raise ShapeError(f"needs a shape of [batch, rows, {product(counts)}], but gets {x.spec}")
    lead = x.size(0), divided(x, 1, math.prod(window))
    windows = x.reshape([*lead, *window, *counts]).transpose([0, 1, 4, 5, 2, 3])
    images = x.emitter.emit(OverlapAddOp, windows, **patches, shape=(*lead, *outer))
    return images.slice((0, 0, *low), (*lead, *sizes))


@operation
def pixel_shuffle(x: Value, upscale_factor: int, data_format: str = "NCHW") -> Value:
    """Turns each `upscale_factor**2` channels into one, whose sides are that factor longer."""
    x, (factor,) = channels_first(x, data_format, 2), per_axis("upscale_factor", upscale_factor, 1)
    blocks = x.reshape([x.size(0), divided(x, 1, factor**2), factor, factor, *x.sizes[2:]])
    return in_format(flatten(flatten(blocks.transpose([0, 1, 4, 2, 5, 3]), 4), 2, 3), data_format)


@operation
def pixel_unshuffle(x: Value, downscale_factor: int, data_format: str = "NCHW") -> Value:
    """The inverse of `pixel_shuffle`."""
    x, factor = channels_first(x, data_format, 2), downscale_factor
    blocks = x.reshape([*x.sizes[:2], divided(x, 2, factor), factor, divided(x, 3, factor), factor])
    return in_format(flatten(blocks.transpose([0, 1, 3, 5, 2, 4]), 1, 3), data_format)


@operation
def channel_shuffle(x: Value, groups: int, data_format: str = "NCHW") -> Value:
    """Interleaves `groups` runs of channels."""
    x = channels_first(x, data_format, 2)
    runs = x.reshape([x.size(0), groups, divided(x, 1, groups), *x.sizes[2:]])
    return in_format(runs.transpose([0, 2, 1, 3, 4]).reshape(x.sizes), data_format)


@operation
def _shift_frames(x: Value, seg_num: int, shift_ratio: float, data_format: str) -> Value:
    x = channels_first(x, data_format, 2)
    if not 0 <= shift_ratio <= 0.5 or not isinstance(channels := x.shape[1], int):
        raise ShapeError(
            f"needs a shift_ratio from 0 to 0.5 and a known number of channels, "
            f"but gets {shift_ratio} and {x.spec}"
        )
    clips = x.reshape([divided(x, 0, seg_num), seg_num, *x.sizes[1:]])
    first, second = int(channels * shift_ratio), int(channels * 2 * shift_ratio)
    parts = [
        padded(narrow(clips, 2, start, end - start), {1: (delay, -delay)}, "constant")
        for start, end, delay in ((0, first, 1), (first, second, -1), (second, channels, 0))
    ]
    return in_format(concat(parts, 2).reshape(x.sizes), data_format)


def temporal_shift(
    x: Any,
    seg_num: int,
    shift_ratio: float = 0.25,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Any:
    """Mixes each clip of `seg_num` frames in time.

    The first `shift_ratio` of the channels come from the frame before, and as many more from the
    frame after.
    """
    return _shift_frames(x, seg_num, shift_ratio, data_format, name=name)
