"""The rules for reductions, products and convolutions."""

from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.linalg import ops as linalg

from irgrad.dialects.core import PadOp
from irgrad.dialects.core.indexing import least_of
from irgrad.dialects.families import drop_axes
from irgrad.dialects.specs import BOOL, Axes, Shape, TensorSpec
from irgrad.dialects.translation import Rule
from irgrad.dialects.value import Value
from irgrad.passes.to_linalg.tensors import Tensors, loop_indices


def _reduce(how: str, writer: Tensors, result: TensorSpec, x: Value, *, axes: Axes) -> Value:
    least = False if x.dtype == BOOL else least_of(x.dtype)
    most = True if x.dtype == BOOL else -least if x.spec.is_float else np.iinfo(x.dtype).max
    first, combine = {
        "sum": (0, Value.__add__),
        "max": (least, Value.maximum),
        "min": (most, Value.minimum),
    }[how]
    at, start = loop_indices(x.rank), writer.full(result.shape, first, x.dtype)
    return writer.generic(x.shape, [(x, at)], start, drop_axes(at, axes), combine)


def _add_product(a: Value, b: Value, total: Value) -> Value:
    return total + a * b


def _matmul(writer: Tensors, result: TensorSpec, a: Value, b: Value) -> Value:
    zeros = writer.full(result.shape, 0, result.dtype)
    if result.rank == 2 and result.is_float and 0 not in a.shape + b.shape:
        return writer.add(linalg.MatmulOp([a.ref, b.ref], [zeros.ref], [zeros.ref.type]), result)
    *batch, row, column, term = loop_indices(result.rank + 1)
    reads = [(a, (*batch, row, term)), (b, (*batch, term, column))]
    space = (*result.shape, b.shape[-2] if isinstance(b.shape[-2], int) else a.shape[-1])
    return writer.generic(space, reads, zeros, (*batch, row, column), _add_product)


def _convolve(
    writer: Tensors,
    given: dict[str, Value],
    shape: Shape,
    groups: int,
    stride: Axes,
    dilation: Axes,
) -> Value:
    """Gives the result `y` or the filter `w` from the other one and a padded image `x`."""
    x, wanted = given["x"], "y" if "w" in given else "w"
    shapes = {role: value.shape for role, value in given.items()} | {wanted: shape}
    (count, _, *places), (outs, ins, *taps) = shapes["y"], shapes["w"]
    space = (count, *[groups][: groups > 1], outs // groups, *places, ins, *taps)
    loops = iter(loop_indices(len(space)))
    n, *group, out = (next(loops) for _ in range(2 + (groups > 1)))
    place, channel, tap = [next(loops) for _ in places], next(loops), list(loops)
    which = sum(group)
    spots = (p * s + t * d for p, s, t, d in zip(place, stride, tap, dilation, strict=True))
    whole = which * (outs // groups) + out
    reads = {
        "x": (n, which * ins + channel, *spots),
        "w": (whole, channel, *tap),
        "y": (n, whole, *place),
    }
    at = (n, *group, out, *place) if wanted == "y" else (*group, out, channel, *tap)
    sizes = dict(zip(loop_indices(len(space)), space, strict=True))
    zeros = writer.full(tuple(sizes[index] for index in at), 0, x.dtype)
    pairs = [(value, reads[role]) for role, value in given.items()]
    return writer.generic(space, pairs, zeros, at, _add_product).reshape(shape)


def _conv(
    other: str,
    writer: Tensors,
    result: TensorSpec,
    x: Value,
    operand: Value,
    *,
    low: Axes,
    high: Axes,
    **attrs: Any,
) -> Value:
    given = {"x": x.pad((0, 0, *low), (0, 0, *high)), other: operand}
    return _convolve(
        writer, given, result.shape, attrs["groups"], attrs["stride"], attrs["dilation"]
    )


def _conv_input_grad(
    writer: Tensors,
    _: TensorSpec,
    y: Value,
    w: Value,
    *,
    shape: Shape,
    groups: int,
    **geometry: Axes,
) -> Value:
    """A convolution of `y`, spaced out by the stride, with the filter turned about."""
    low, high, stride, dilation = (geometry[key] for key in ("low", "high", "stride", "dilation"))
    (outs, ins, *taps), space = w.shape, range(2, w.rank)
    reach = [(size - 1) * gap for size, gap in zip(taps, dilation, strict=True)]
    sizes = [size + more for size, more in zip(shape[2:], reach, strict=True)]
    padded = (*y.shape[:2], *map(sum, zip(sizes, low, high, strict=True)))
    spaced = writer.emit(PadOp, y, start=(0, 0, *reach), shape=padded, step=(1, 1, *stride))
    w = writer.call("core.flip", w, axes=tuple(space)).reshape((groups, outs // groups, ins, *taps))
    w = w.transpose((0, 2, 1, *range(3, w.rank))).reshape((groups * ins, outs // groups, *taps))
    given = {"x": spaced.slice((0, 0, *low), (*y.shape[:2], *sizes)), "w": w}
    return _convolve(writer, given, shape, groups, (1,) * len(taps), dilation)


def _overlap_add(
    writer: Tensors, result: TensorSpec, x: Value, *, stride: Axes, dilation: Axes, shape: Shape
) -> Value:
    """Each element sums over the taps, for each of which at most one window covers it."""
    loops, lead, rank = loop_indices(x.rank), len(shape) - len(stride), len(shape)
    starts = tuple(
        at - tap * gap
        for at, tap, gap in zip(loops[lead:rank], loops[rank:], dilation, strict=True)
    )
    counts, placing = (
        x.spec.with_shape(x.shape[lead:rank]),
        {"start": (0,) * len(stride), "step": stride},
    )

    def add(total: Value) -> Value:
        bounds = PadOp.bounds(starts, counts, **placing)
        index = (*loops[:lead], *PadOp.locate(starts, counts, **placing), *loops[rank:])
        return total + writer.guarded(x, index, bounds, 0)

    zeros = writer.full(shape, 0, x.dtype)
    return writer.generic((*shape, *x.shape[rank:]), [], zeros, loops[:rank], add)


RULES: dict[str, Rule] = {
    **{f"core.reduce_{how}": partial(_reduce, how) for how in ("sum", "max", "min")},
    "core.matmul": _matmul,
    "core.conv": partial(_conv, "w"),
    "core.conv_filter_grad": partial(_conv, "y"),
    "core.conv_input_grad": _conv_input_grad,
    "core.overlap_add": _overlap_add,
}
