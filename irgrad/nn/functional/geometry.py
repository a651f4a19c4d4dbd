"""Reads the layout, window and padding arguments that convolution and pooling share."""

import operator
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import Axes
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.tensor.manipulation import moveaxis

LAYOUTS = {"NCHW": 1, "NHWC": 3}
"""The channel axis of each data format."""


def channels_first(x: Value, data_format: str) -> Value:
    require_choice("data_format", data_format, LAYOUTS)
    if x.rank != len(data_format):
        raise ShapeError(f"needs images in the format {data_format}, but gets {x.spec}")
    return moveaxis(x, LAYOUTS[data_format], 1)


def in_format(x: Value, data_format: str) -> Value:
    """The inverse of `channels_first`."""
    return moveaxis(x, 1, LAYOUTS[data_format])


def per_axis(name: str, given: Any) -> Axes:
    """One positive number for the height and one for the width."""
    numbers = tuple(map(operator.index, as_list(given)))
    if len(numbers) not in (1, 2) or min(numbers) < 1:
        raise ShapeError(f"{name} must be one or two positive integers, but is {given}")
    return numbers * (2 // len(numbers))


def read_padding(
    padding: Any, x: Value, spans: Axes, stride: Axes, data_format: str
) -> tuple[Axes, Axes]:
    """The padding before and after each spatial axis of `x`, whose channels come first."""
    if isinstance(padding, str):
        require_choice("padding", padding.upper(), ("SAME", "VALID"))
        if padding.upper() == "VALID":
            return (0, 0), (0, 0)
        totals = list(map(_same_padding, x.shape[2:], spans, stride))
        return tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    entries = as_list(padding)
    if len(entries) == 4 and all(isinstance(entry, list | tuple) for entry in entries):
        if any((*entries.pop(LAYOUTS[data_format]), *entries.pop(0))):
            raise ShapeError(f"cannot pad the batch or the channels, but padding is {padding}")
        entries = [side for pair in entries for side in pair]
    sides = tuple(map(operator.index, entries))
    if len(sides) not in (1, 2, 4) or min(sides) < 0:
        raise ShapeError(f"padding must be 1, 2 or 4 numbers, none negative, but is {padding}")
    if len(sides) == 4:
        return sides[::2], sides[1::2]
    both = sides * (2 // len(sides))
    return both, both


def _same_padding(size: Any, span: int, stride: int) -> int:
    """What makes `ceil(size / stride)` windows fit."""
    if stride == 1:
        return span - 1
    if not isinstance(size, int):
        raise ShapeError("'SAME' padding with a stride needs a known height and width")
    return max(span - (size % stride or stride), 0)
