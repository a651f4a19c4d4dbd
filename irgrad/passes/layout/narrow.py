"""Convolutions whose results have too few channels to fill a vector.

Places or taps along the last axis then join those channels, as further columns. Each rule falls
back on the plain one where that would not pay.
"""

from typing import Any

from irgrad.dialects.extents import Size, axes, ceildiv, product
from irgrad.dialects.specs import Shape
from irgrad.passes.estimates import typical
from irgrad.passes.layout import convolutions, folds
from irgrad.passes.layout.contractions import contract
from irgrad.passes.layout.convolutions import channels_last, padded, patches
from irgrad.passes.layout.placement import Claim, Placed, as_written

LEAST_PRODUCTS = 2**20
"""A smaller convolution is not worth any further kernel."""
MOST_SHARE = 0.8
"""Of the plain rule's cost."""
WINOGRAD_SHARE = 0.65
"""About what that method costs with so few channels. These rules would exclude it."""
TERM_COST = 4
"""Of adding up one tap's result afterwards, or of padding a place, in multiply-adds."""


def _share_to_beat(y: Shape, w: Shape, lanes: int, geometry: dict[str, Any]) -> float:
    """Of the plain rule's cost, for the convolution that gives `y` by a filter `w`."""
    if geometry["groups"] != 1 or len(w) < 3 or typical(product((*y, *w[1:]))) < LEAST_PRODUCTS:
        return 0
    is_short = typical(w[-1]) <= 3 * geometry["stride"][-1]
    return WINOGRAD_SHARE if is_short and min(map(typical, w[:2])) >= lanes / 2 else MOST_SHARE


def _share_of_joined_taps(
    taps: Size, channels: Size, depth: Size, terms: Size, lanes: int
) -> float:
    """Each of the `channels` is a sum of `depth` products for each of the `taps`."""
    vectors = ceildiv(channels, lanes)
    joined = depth * ceildiv(taps * channels, lanes) + terms * vectors * TERM_COST
    return typical(joined) / max(typical(depth * taps * vectors), 1)


def _with_last(geometry: dict[str, Any], **last: Size) -> dict[str, Any]:
    return geometry | {name: (*geometry[name][:-1], value) for name, value in last.items()}


def _one_wide(geometry: dict[str, Any]) -> dict[str, Any]:
    return _with_last(geometry, stride=1, dilation=1, low=0, high=0)


def conv(result: Shape, x: Placed, w: Placed, *, lanes: int, **geometry: Any) -> Placed:
    """Neighbouring places make one, whose filter holds a shifted copy of `w` for each of them."""
    count = _places_to_join(result, w.shape, lanes, geometry)
    if count == 1:
        return convolutions.conv(result, x, w, **geometry)
    outputs, taps, step = result[1], w.shape[-1], geometry["stride"][-1]
    shape = (count * outputs, *w.shape[1:-1], taps + (count - 1) * step)
    column, *middle, offset = axes("i", shape)
    tap = offset - column // outputs * step
    shifted = as_written(w.view(shape, [column % outputs, *middle, tap], ((tap, taps),)))

    width = ceildiv(result[-1], count)
    overhang = (width * count - result[-1]) * step
    wider = _with_last(geometry, stride=count * step, high=geometry["high"][-1] + overhang)
    joined = convolutions.conv((result[0], shape[0], *result[2:-1], width), x, shifted, **wider)
    stored = joined.stored.reshape((result[0], *result[2:-1], width * count, outputs))
    wanted = (result[0], *result[2:], outputs)
    return channels_last(as_written(stored).view(wanted, axes("i", wanted)))


def _places_to_join(result: Shape, w: Shape, lanes: int, geometry: dict[str, Any]) -> int:
    share = _share_to_beat(result, w, lanes, geometry)
    if not share or geometry["dilation"][-1] != 1:
        return 1
    outputs, width, taps = typical(result[1]), typical(result[-1]), typical(w[-1])

    def cost(count: int) -> int:
        window = taps + (count - 1) * geometry["stride"][-1]
        return -(-width // count) * window * -(-count * outputs // lanes)

    best = min(range(1, max(lanes // outputs, 1) + 1), key=cost)
    return best if cost(best) < share * cost(1) else 1


def conv_input_grad(result: Shape, y: Placed, w: Placed, *, lanes: int, **geometry: Any) -> Placed:
    """A filter one tap wide has the other taps as channels, which are then added where they go."""
    inputs, taps = result[1], w.shape[-1]
    depth = w.shape[0] * product(w.shape[2:-1]) // product(geometry["stride"][:-1])
    share = _share_of_joined_taps(taps, inputs, depth, taps, lanes)
    if share >= _share_to_beat(y.shape, w.shape, lanes, geometry):
        return convolutions.conv_input_grad(result, y, w, **geometry)
    shape = (w.shape[0], taps * inputs, *w.shape[2:-1], 1)
    output, column, *other_taps, _ = axes("i", shape)
    joined = as_written(w.view(shape, [output, column % inputs, *other_taps, column // inputs]))

    wide = (result[0], taps * inputs, *result[2:-1], y.shape[-1])
    terms = convolutions.conv_input_grad(wide, y, joined, **_one_wide(geometry)).stored
    windows = channels_last(terms.reshape((*terms.shape[:-1], taps, inputs)))
    last = {name: geometry[name][-1:] for name in ("stride", "dilation", "low")}
    return folds.overlap_add(result, windows, **last)


def conv_filter_grad(result: Shape, x: Placed, y: Placed, *, lanes: int, **geometry: Any) -> Placed:
    """What one place of the image meets through the taps, last first, is one run of `y`."""
    outputs, inputs, taps = result[0], result[1], result[-1]
    share = _share_of_joined_taps(taps, outputs, product(result[1:-1]), 1, lanes)
    is_dense = geometry["stride"][-1:] == geometry["dilation"][-1:] == (1,)
    if not is_dense or share >= _share_to_beat(y.shape, result, lanes, geometry):
        return convolutions.conv_filter_grad(result, x, y, **geometry)
    shape = (*result[2:-1], inputs, taps * outputs)
    over = (y.shape[0], *y.shape[2:-1], x.shape[-1])
    *other_taps, channel, column = axes("i", shape)
    sample, *places = axes("k", over)
    lhs = patches(x, sample, tuple(places), (*other_taps, 0), channel, _one_wide(geometry))

    before = (*[0] * len(other_taps), taps - 1 - geometry["low"][-1])
    rows = padded(y, before, (*over[1:-1], over[-1] + taps - 1))
    rows = rows.reshape((*over[:-1], product(rows.shape[-2:])))
    rhs = rows, (sample, *places[:-1], places[-1] * outputs + column)
    joined = as_written(contract(lhs, rhs, shape, over))

    output, channel, *other_taps, tap = axes("i", result)
    index = [*other_taps, channel, (taps - 1 - tap) * outputs + output]
    return as_written(joined.view(result, index), Claim.CONTRACTION)
