"""Padding, with a number or with the tensor's own elements."""

from typing import Any

import numpy as np

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.value import Value, add_sizes
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.recording import operation
from irgrad.nn.functional.geometry import spatial_axes
from irgrad.tensor.indexing import gather
from irgrad.tensor.manipulation import concat, flip, narrow
from irgrad.tensor.promotion import constant
from irgrad.tensor.sizes import larger, replaced, to_sizes

__all__ = ["pad", "zeropad2d"]

COPYING_MODES = ("reflect", "replicate", "circular")

Sides = dict[int, tuple[Any, ...]]
"""How much goes before and after each of some axes."""


def _cropped(x: Value, axis: int, before: Any, after: Any) -> Value:
    """`x` less what negative amounts of padding take away."""
    front, back = larger(-before, 0), larger(-after, 0)
    if front == back == 0:
        return x
    return narrow(x, axis, front, add_sizes(x.size(axis), -front, -back))


def _margin(x: Value, axis: int, count: Any, mode: str, is_before: bool) -> Value:
    """The `count` elements that go on one side of an axis."""
    size = x.size(axis)
    if mode == "replicate":
        edge = narrow(x, axis, 0 if is_before else size - 1, 1)
        return edge.broadcast(replaced(x.sizes, axis, count))
    most = size - 1 if mode == "reflect" else size
    if isinstance(count, int) and isinstance(most, int) and count > most:  # it goes round again
        sides, own = (count, 0) if is_before else (0, count), np.arange(size)
        sources = np.pad(own, sides, "reflect" if mode == "reflect" else "wrap")
        return gather(x, constant(sources[:count] if is_before else sources[size:]), axis)
    if mode == "circular":
        return narrow(x, axis, size - count if is_before else 0, count)
    return flip(narrow(x, axis, 1 if is_before else most - count, count), axis)


def padded(x: Value, sides: Sides, mode: str, value: float = 0.0) -> Value:
    low, high = [0] * x.rank, [0] * x.rank
    for axis, amounts in sides.items():
        before, after = (larger(side, 0) for side in amounts)
        if mode == "constant":
            low[axis], high[axis] = before, after
        elif before != 0 or after != 0:
            margins = _margin(x, axis, before, mode, True), _margin(x, axis, after, mode, False)
            x = concat([margins[0], x, margins[1]], axis)
    x = x.pad(tuple(low), tuple(high), value)
    for axis, amounts in sides.items():
        x = _cropped(x, axis, *amounts)
    return x


@operation
def pad(
    x: Value,
    pad: Any,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
) -> Value:
    """Pads with `value`, or by the `mode` "reflect", "replicate" or "circular".

    `pad` has an amount before and one after each spatial axis, from the last to the first. The
    mode "constant" also takes pairs for any other number of last axes. Pairs for all the axes start
    at the first, if `pad_from_left_axis`. A negative amount crops.
    """
    require_choice("mode", mode, ("constant", *COPYING_MODES))
    amounts = to_sizes(pad)
    pairs = list(zip(amounts[::2], amounts[1::2], strict=False))
    is_spatial = len(pairs) == x.rank - 2 and 1 <= len(pairs) <= 3
    if len(amounts) % 2 or len(pairs) > x.rank or not (is_spatial or mode == "constant"):
        axes = "axis that it pads" if mode == "constant" else "spatial axis"
        raise ShapeError(f"needs two amounts for each {axes} of {x.spec}, but gets {len(amounts)}")
    if is_spatial:
        order = spatial_axes(x, data_format)[::-1]
    else:
        order = range(x.rank)[:: 1 if len(pairs) == x.rank and pad_from_left_axis else -1]
    return padded(x, dict(zip(order, pairs, strict=False)), mode, value)


def pad_space(
    x: Value, padding: Any, mode: str = "constant", value: float = 0.0, data_format: str = "NCHW"
) -> Value:
    """`pad` of each spatial axis, for which one number serves every side."""
    sides = 2 * len(spatial_axes(x, data_format))
    amounts = to_sizes(padding)
    if len(amounts) not in (1, sides):
        raise ShapeError(f"padding must be one number or {sides}, but has {len(amounts)}")
    return pad(x, amounts * (sides // len(amounts)), mode, value, data_format)


@operation
def zeropad2d(x: Value, padding: Any, data_format: str = "NCHW") -> Value:
    """Pads images with zeros, by one number or by `[left, right, top, bottom]`."""
    return pad_space(x, padding, data_format=data_format)
