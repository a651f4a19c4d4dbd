"""Matrix products and convolutions as `kernel.contract`, with operands laid out to suit it.

A contraction's last axis runs along vector lanes, so its second operand must be contiguous there.
That makes images channels-last, and packs filters as `[*window, in, group, out]`.
"""

from collections.abc import Sequence
from typing import Any

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, axes, ceildiv, product
from irgrad.dialects.families import Index
from irgrad.dialects.kernel import ContractOp, MapOp
from irgrad.dialects.specs import Axes, Shape
from irgrad.dialects.value import Value
from irgrad.passes.layout.placement import Claim, Placed, as_written

Read = tuple[Value, Index]


def _contract(lhs: Read, rhs: Read, shape: Shape, over: Shape) -> Value:
    (a, a_index), (b, b_index) = lhs, rhs
    if 0 in over or 0 in shape:
        return a.emitter.full(shape, 0, a.dtype)
    if product(over) == 1:  # an outer product is pointwise, and so fuses with its neighbours
        return as_written(a).view(shape, a_index) * as_written(b).view(shape, b_index)
    return a.emitter.emit(ContractOp, a, b, over=over, lhs=a_index, rhs=b_index, shape=shape)


def _read_in_place(x: Placed, index: Index) -> Read:
    """Reads through a strided view, so that it is never copied."""
    value, index = x.stored, x.locate(index)
    if made := value.made_by(MapOp):
        (source,), attrs = made
        inner = MapOp.locate(index, source.spec, **attrs)
        if not attrs["within"] and all(map(extents.is_linear, inner)):
            return source, inner
    return value, index


def matmul(result: Shape, a: Placed, b: Placed, *, b_is_invariant: bool = False) -> Placed:
    """`b_is_invariant` says that a loop around it can share one copy of `b` among its trips."""
    *batch, row, column = axes("i", result)
    over = a.shape[-1:]
    (k,) = axes("k", over)
    rhs = _read_in_place(b, (*batch, k, column))
    step = extents.stride(extents.flatten(rhs[1], rhs[0].shape), f"i{len(result) - 1}")
    is_reread = b_is_invariant or result[-2] != 1  # or a copy would cost more than the product
    if step != 1 and is_reread and result[-1] != 1:
        rhs = b.plain(), (*batch, k, column)
    lhs = _read_in_place(a, (*batch, row, k))
    return as_written(_contract(lhs, rhs, result, over), Claim.CONTRACTION)


def _channels_last(stored: Value) -> Placed:
    return Placed(stored, (0, *range(2, stored.rank), 1), Claim.CONTRACTION)


def _padded(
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


def _patches(
    x: Placed, sample: Size, places: Index, taps: Index, channel: Size, geometry: dict[str, Any]
) -> Read:
    """The element of the padded image that the tap of a window at a place reads."""
    space = [
        size + a + b
        for size, a, b in zip(x.shape[2:], geometry["low"], geometry["high"], strict=True)
    ]
    parts = zip(places, taps, geometry["stride"], geometry["dilation"], strict=True)
    positions = [place * step + tap * gap for place, tap, step, gap in parts]
    return _padded(x, geometry["low"], space), (sample, *positions, channel)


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
    lhs = _patches(x, sample, tuple(places), tuple(taps), group * w.shape[1] + channel, geometry)
    rhs = _packed_filter(w, groups, outputs_last=True), (*taps, channel, group, output)
    return _channels_last(_contract(lhs, rhs, shape, over).reshape((*shape[:-2], result[1])))


def conv_filter_grad(
    result: Shape, x: Placed, y: Placed, *, groups: int, shape: Shape, **geometry: Any
) -> Placed:
    outputs, inputs = result[0] // groups, result[1]
    shape = (*result[2:], inputs, groups, outputs)
    *taps, channel, group, output = axes("i", shape)
    over = (y.shape[0], *y.shape[2:])
    sample, *places = axes("k", over)
    lhs = _patches(x, sample, tuple(places), tuple(taps), group * inputs + channel, geometry)
    rhs = y.in_order((0, *range(2, len(result)), 1)), (sample, *places, group * outputs + output)
    stored = _contract(lhs, rhs, shape, over).reshape((*shape[:-2], result[0]))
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
    lhs = _padded(y, before, space, spread), (sample, *positions, group * outputs + output)
    rhs = _packed_filter(w, groups, outputs_last=False), (*taps, output, group, channel)

    whole = [size * period for size, period in zip(blocks, periods, strict=True)]
    stored = _contract(lhs, rhs, shape, (*over, outputs)).reshape((result[0], *whole, result[1]))
    wanted = (result[0], *result[2:], result[1])
    return _channels_last(as_written(stored).view(wanted, axes("i", wanted)))
