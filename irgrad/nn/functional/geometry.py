"""Reads the layout, window and padding arguments that convolution and pooling share."""

import operator
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import Axes
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.tensor.manipulation import moveaxis

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
"""The data formats for each number of spatial axes."""


CHANNEL_AXES = {"NC": 1, "NCL": 1, "NCHW": 1, "NCDHW": 1, "NLC": -1, "NHWC": -1, "NDHWC": -1}


def channel_axis(x: Value, data_format: str, least_rank: int) -> int:
    """For the functions that only ask whether the channels come first or last."""
    require_choice("data_format", data_format, CHANNEL_AXES)
    if x.rank < least_rank:
        raise ShapeError(f"needs at least {least_rank} axes, but gets {x.spec}")
    return CHANNEL_AXES[data_format] % x.rank


def spatial_axes(x: Value, data_format: str | None) -> range:
    """With no format, the channels come first."""
    if data_format is None and x.rank - 2 not in FORMATS:
        raise ShapeError(f"needs three to five axes, but gets {x.spec}")
    data_format = data_format or FORMATS[x.rank - 2][0]
    require_choice("data_format", data_format, [name for pair in FORMATS.values() for name in pair])
    if x.rank != len(data_format):
        hint = ": add a batch axis with unsqueeze(0)" * (x.rank == len(data_format) - 1)
        raise ShapeError(f"needs images in the format {data_format}, but gets {x.spec}{hint}")
    return range(1, x.rank - 1) if data_format.endswith("C") else range(2, x.rank)


def channels_first(x: Value, data_format: str, dimensions: int) -> Value:
    require_choice("data_format", data_format, FORMATS[dimensions])
    spatial_axes(x, data_format)
    return moveaxis(x, data_format.index("C"), 1)


def in_format(x: Value, data_format: str) -> Value:
    """The inverse of `channels_first`."""
    return moveaxis(x, 1, data_format.index("C"))


def divided(x: Value, axis: int, parts: int) -> Any:
    """The size of each of some equal parts of an axis."""
    size = x.size(axis)
    if operator.index(parts) < 1 or (isinstance(size, int) and size % parts):
        raise ShapeError(f"{parts} does not divide axis {axis} of {x.spec}")
    return size // parts


def per_axis(name: str, given: Any, dimensions: int, least: int = 1) -> Axes:
    """A number for each spatial axis."""
    numbers = tuple(map(operator.index, as_list(given)))
    if len(numbers) not in (1, dimensions) or min(numbers) < least:
        raise ShapeError(
            f"{name} must be an integer of at least {least}, or a list of {dimensions}, "
            f"but is {given}"
        )
    return numbers * (dimensions // len(numbers))


def read_padding(
    padding: Any, x: Value, spans: Axes, stride: Axes, data_format: str
) -> tuple[Axes, Axes]:
    """The padding before and after each spatial axis of `x`, whose channels come first."""
    count = len(spans)
    if isinstance(padding, str):
        require_choice("padding", padding.upper(), ("SAME", "VALID"))
        if padding.upper() == "VALID":
            return (0,) * count, (0,) * count
        totals = list(map(_same_padding, x.shape[2:], spans, stride))
        return tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    entries = as_list(padding)
    if len(entries) == x.rank and all(isinstance(entry, list | tuple) for entry in entries):
        if any((*entries.pop(data_format.index("C")), *entries.pop(0))):
            raise ShapeError(f"cannot pad the batch or the channels, but padding is {padding}")
        entries = [side for pair in entries for side in pair]
    sides = tuple(map(operator.index, entries))
    if len(sides) not in (1, count, 2 * count) or min(sides) < 0:
        raise ShapeError(
            f"padding must be a number, or one or two for each of {count} axes, none negative, "
            f"but is {padding}"
        )
    if len(sides) == 2 * count:
        return sides[::2], sides[1::2]
    both = sides * (count // len(sides))
    return both, both


def _same_padding(size: Any, span: int, stride: int) -> int:
    """What makes `ceil(size / stride)` windows fit."""
    if stride == 1:
        return span - 1
    if not isinstance(size, int):
        raise ShapeError("'SAME' padding with a stride needs a known height and width")
    return max(span - (size % stride or stride), 0)
