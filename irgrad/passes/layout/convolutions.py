"""Convolutions and their gradients as `kernel.contract`.

Output channels run along vector lanes. That makes images channels-last, and packs filters as
`[*window, in, group, out]`.
"""

from collections.abc import Sequence
from typing import Any

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, axes, ceildiv
from irgrad.dialects.families import Index
from irgrad.dialects.specs import Axes, Shape
from irgrad.dialects.value import Value
from irgrad.passes.layout.contractions import Read, contract
from irgrad.passes.layout.placement import Claim, Placed, as_written

FEW_CHANNELS = 4
"""So few are quicker to pad in the order that they have than to transpose."""


def channels_last(stored: Value) -> Placed:
    return Placed(stored, (0, *range(2, stored.rank), 1), Claim.CONTRACTION)


def padded(
    x: Placed, low: Sequence[Size], space: Sequence[Size], spread: Sequence[int] = ()
) -> Value:
    """A channels-last image of `space` with the elements of `x` from `low`, `spread` apart."""
    shape = (x.shape[0], *space, x.shape[1])
    sample, *positions, channel = axes("i", shape)
    gaps = spread or [1] * len(space)
    shifted = [(at - before, gap) for at, before, gap in zip(positions, low, gaps, strict=True)]
    index = [at // gap for at, gap in shifted]
    within = (*zip(index, x.shape[2:], strict=True), *((at % gap, 1) for at, gap in shifted))
    return x.view(shape, [sample, channel, *index], within)


def patches(
    x: Placed, sample: Size, places: Index, taps: Index, channel: Size, geometry: dict[str, Any]
) -> Read:
    """The element of the padded image that the tap of a window at a place reads."""
    space = [
        size + a + b
        for size, a, b in zip(x.shape[2:], geometry["low"], geometry["high"], strict=True)
    ]
    parts = zip(places, taps, geometry["stride"], geometry["dilation"], strict=True)
    positions = [place * step + tap * gap for place, tap, step, gap in parts]
    image, index = padded(x, geometry["low"], space), (sample, *positions, channel)
    if x.order[-1] != 1 and x.shape[1] in range(2, FEW_CHANNELS + 1):
        return channels_last(image).plain(), (sample, channel, *positions)
    return image, index


def _packed_filter(w: Placed, groups: int, outputs_last: bool) -> Value:
    outputs, inputs = w.shape[0] // groups, w.shape[1]
    summed, kept = (inputs, outputs) if outputs_last else (outputs, inputs)
    shape = (*w.shape[2:], summed, groups, kept)
    *taps, first, group, last = axes("i", shape)
    output, channel = (last, first) if outputs_last else (first, last)
    return w.view(shape, [group * outputs + output, channel, *taps])


def conv(result: Shape, x: Placed, w: Placed, *, groups: int, **geometry: Any) -> Placed:
    shape = (result[0], *result[2:], groups, result[1] // groups)
    sample, *places, group, output = axes("i", shape)
    over = (*w.shape[2:], w.shape[1])
    *taps, channel = axes("k", over)
    lhs = patches(x, sample, tuple(places), tuple(taps), group * w.shape[1] + channel, geometry)
    rhs = _packed_filter(w, groups, outputs_last=True), (*taps, channel, group, output)
    return channels_last(contract(lhs, rhs, shape, over).reshape((*shape[:-2], result[1])))


def conv_filter_grad(
    result: Shape, x: Placed, y: Placed, *, groups: int, shape: Shape, **geometry: Any
) -> Placed:
    outputs, inputs = result[0] // groups, result[1]
    shape = (*result[2:], inputs, groups, outputs)
    *taps, channel, group, output = axes("i", shape)
    over = (y.shape[0], *y.shape[2:])
    sample, *places = axes("k", over)
    lhs = patches(x, sample, tuple(places), tuple(taps), group * inputs + channel, geometry)
    rhs = y.in_order((0, *range(2, len(result)), 1)), (sample, *places, group * outputs + output)
    stored = contract(lhs, rhs, shape, over).reshape((*shape[:-2], result[0]))
    return Placed(stored, (*range(2, len(result)), 1, 0), Claim.CONTRACTION)


def conv_input_grad(
    result: Shape,
    y: Placed,
    w: Placed,
    *,
    stride: Axes,
    low: Axes,
    dilation: Axes,
    groups: int,
    **_: Any,
) -> Placed:
    """Each position is a block and a phase within a stride, and a phase meets only some taps."""
    if set(w.shape[2:]) == {1} and set(stride) != {1}:  # most phases meet none
        ones, zeros = (1,) * len(stride), (0,) * len(stride)
        dense = conv_input_grad(
            (*result[:2], *y.shape[2:]), y, w, stride=ones, low=zeros, dilation=ones, groups=groups
        )
        return channels_last(padded(dense, [-pad for pad in low], result[2:], stride))
    # Where an axis is dilated too, phases do not help: its gradient is spread out with zeros.
    spread = [step if gap > 1 else 1 for step, gap in zip(stride, dilation, strict=True)]
    periods = [step // gap for step, gap in zip(stride, spread, strict=True)]
    blocks = [ceildiv(size, period) for size, period in zip(result[2:], periods, strict=True)]
    interleaved = [size for pair in zip(blocks, periods, strict=True) for size in pair]
    shape = (result[0], *interleaved, groups, w.shape[1])
    sample, *split, group, channel = axes("i", shape)

    over, taps, positions, before, space = [], [], [], [], []
    for at, (window, period, pad, gap) in enumerate(
        zip(w.shape[2:], periods, low, dilation, strict=True)
    ):
        block, phase = split[2 * at : 2 * at + 2]
        most, first_tap = ceildiv(window, period), (phase + pad) % period
        over.append(most if window % period == 0 else ceildiv(window - first_tap, period))
        # A loop that may be empty keeps its axis, or its loads could be moved out of it.
        turn = extents.axis(f"k{at}", most if isinstance(over[-1], int) else most + 1)
        taps.append(first_tap + turn * period)
        positions.append(block + (phase + pad % period) // period + (most - 1 - turn) * gap)
        before.append((most - 1) * gap - pad // period)
        space.append(blocks[at] + (pad % period > 0) + (most - 1) * gap)
    outputs = w.shape[0] // groups
    output = extents.axis(f"k{len(over)}", outputs)
    lhs = padded(y, before, space, spread), (sample, *positions, group * outputs + output)
    rhs = _packed_filter(w, groups, outputs_last=False), (*taps, output, group, channel)

    whole = [size * period for size, period in zip(blocks, periods, strict=True)]
    stored = contract(lhs, rhs, shape, (*over, outputs)).reshape((result[0], *whole, result[1]))
    wanted = (result[0], *result[2:], result[1])
    return channels_last(as_written(stored).view(wanted, axes("i", wanted)))
