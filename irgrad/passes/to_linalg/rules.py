"""How each op that is neither pointwise nor a plain view becomes upstream ops."""

from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
from xdsl.dialects import arith, builtin, tensor
from xdsl.dialects.linalg import ops as linalg

from irgrad.dialects import extents
from irgrad.dialects.core import PadOp, check_index
from irgrad.dialects.core.indexing import least_of
from irgrad.dialects.extents import Size
from irgrad.dialects.families import Bounds, Index, drop_axes
from irgrad.dialects.specs import BOOL, Axes, Number, Shape, TensorSpec
from irgrad.dialects.translation import Rule
from irgrad.dialects.value import Value
from irgrad.passes.to_linalg.scalars import as_signless
from irgrad.passes.to_linalg.tensors import Tensors, loop_indices, tensor_type


def guarded(writer: Tensors, x: Value, index: Index, bounds: Bounds, fill: Number) -> Value:
    """The element of `x` at `index`, or `fill` where `bounds` do not hold."""
    size, holds = writer.scalars.size, writer.scalars.full((), True, BOOL)
    for at, extent in bounds:
        holds = (size(at) >= 0) & (size(at) < size(extent)) & holds
    return holds.where(writer.element(x, [holds.where(size(at), 0) for at in index]), fill)


def _full(writer: Tensors, result: TensorSpec, *, value: Any, **_: Any) -> Value:
    return writer.filled(result, writer.scalars.full((), value, result.dtype))


def _constant(writer: Tensors, result: TensorSpec, *, value: np.ndarray) -> Value:
    data = builtin.BytesAttr(as_signless(value).tobytes())
    attribute = builtin.DenseIntOrFPElementsAttr(tensor_type(result), data)
    return writer.add(arith.ConstantOp(attribute), result)


def _iota(writer: Tensors, result: TensorSpec, *, axis: int, **_: Any) -> Value:
    index = loop_indices(result.rank)[axis]
    return writer.tabulate(result, [], lambda: writer.scalars.size(index).astype(result.dtype))


def _reshape(writer: Tensors, result: TensorSpec, x: Value, *, shape: Shape) -> Value:
    """Runs of axes are joined, and then split anew."""
    if 0 in shape or 0 in x.shape:
        return writer.empty(result)
    if not (shape and x.rank):
        return writer.filled(result, writer.element(x, [0] * x.rank))
    before, after = _equal_runs(x.shape, shape)
    if len(before) < x.rank:
        joined, properties = _joined(x.spec, before), {"reassociation": _listed(before)}
        op = tensor.CollapseShapeOp.create(
            operands=[x.ref], result_types=[tensor_type(joined)], properties=properties
        )
        x = writer.add(op, joined)
    source = writer.fitted(x, _joined(result, after))
    if len(after) == len(shape):
        return Value(writer, source, result)
    if any(sum(not isinstance(shape[axis], int) for axis in run) > 1 for run in after):
        # MLIR cannot lower an `expand_shape` that splits one axis into two of open size.
        at = loop_indices(len(shape))
        index = (
            extents.flatten(at[run.start : run.stop], shape[run.start : run.stop]) for run in after
        )
        return writer.tabulate(result, [(x, tuple(index))], lambda element: element)
    sizes, made = writer.open_sizes(shape), tensor_type(result)
    split = tensor.ExpandShapeOp(source, sizes, _listed(after), made.get_shape(), made)
    return writer.add(split, result)


def _equal_runs(left: Shape, right: Shape) -> tuple[list[range], list[range]]:
    """Cuts two shapes into runs of axes, of which each pair holds as many elements."""
    cuts = [(0, 0)]
    for i, j in product(range(1, len(left)), range(1, len(right))):
        (a, b), size = cuts[-1], extents.product
        if (
            i > a
            and j > b
            and (size(left[a:i]), size(left[i:])) == (size(right[b:j]), size(right[j:]))
        ):
            cuts.append((i, j))
    runs = list(pairwise([*cuts, (len(left), len(right))]))
    return [range(a, i) for (a, _), (i, _) in runs], [range(b, j) for (_, b), (_, j) in runs]


def _joined(spec: TensorSpec, runs: list[range]) -> TensorSpec:
    return spec.with_shape(extents.product(spec.shape[axis] for axis in run) for run in runs)


def _listed(runs: list[range]) -> builtin.ArrayAttr[Any]:
    return builtin.ArrayAttr(
        builtin.ArrayAttr(builtin.IntegerAttr(at, 64) for at in run) for run in runs
    )


def _broadcast(writer: Tensors, result: TensorSpec, x: Value, *, shape: Shape) -> Value:
    index: list[Size] = []
    for at, size, wanted in zip(
        loop_indices(len(shape))[::-1], x.shape[::-1], shape[::-1], strict=False
    ):
        if size not in (1, wanted):
            own = writer.scalars.size(size)
            fits = own.equal(1) | own.equal(writer.scalars.size(wanted))
            writer.insist(fits, "the shapes do not broadcast together")
            at = extents.minimum(at, size - 1)  # which is 0 if the size turns out to be 1
        index.insert(0, 0 if size == 1 != wanted else at)
    return writer.tabulate(result, [(x, tuple(index))], lambda element: element)


def _pad(
    writer: Tensors,
    _: TensorSpec,
    x: Value,
    *,
    start: Shape,
    shape: Shape,
    step: Axes,
    fill: Number,
) -> Value:
    return writer.put(x, writer.full(shape, fill, x.dtype), start, step)


def _concat(writer: Tensors, result: TensorSpec, *pieces: Value, axis: int) -> Value:
    whole = writer.empty(result)
    start: list[Size] = [0] * result.rank
    for piece in pieces:
        whole = writer.put(piece, whole, start)
        start[axis] += piece.shape[axis]
    return whole


def _check_index(writer: Tensors, result: TensorSpec, index: Value, limit: Value) -> Value:
    """It gives 0 for a bad index, since a compiler may start the read before the assertion."""
    at = loop_indices(result.rank)
    reads = [(index, at), (limit, at)]

    def fits(index: Value, limit: Value) -> Value:
        return (index >= 0) & (index < limit)

    first = writer.full((), True, BOOL)
    all_fit = writer.generic(
        result.shape, reads, first, (), lambda i, n, so_far: fits(i, n) & so_far
    )
    writer.insist(writer.element(all_fit), "an index is out of range")
    return writer.tabulate(result, reads, lambda i, n: fits(i, n).where(i, 0))


def _gather(
    writer: Tensors, result: TensorSpec, table: Value, indices: Value, *, batch: int
) -> Value:
    at = loop_indices(result.rank)

    def read(row: Value) -> Value:
        return writer.element(table, (*at[:batch], row, *at[indices.rank :]))

    return writer.tabulate(
        result, [(check_index(indices, table.shape[batch]), at[: indices.rank])], read
    )


def _scatter(
    writer: Tensors, table: Value, rows: Value, indices: Value, batch: int, combine: Any
) -> Value:
    """A loop over the indices, in order. `combine` gives the new row from the old and the given."""
    heads, rest = table.shape[: batch + 1], table.shape[batch + 1 :]
    indices = check_index(indices, heads[-1])
    places = indices.full_like(0)
    for axis, size in enumerate(heads):
        places = places * size + (indices if axis == batch else indices.positions(axis))
    count, zeros = indices.spec.count, (0,) * len(rest)
    places, rows = places.reshape((count,)), rows.reshape((count, *rest))

    def step(trip: Value, whole: Value) -> list[Value]:
        start: list[Size | Value] = [writer.element(places, [trip]), *zeros]
        old, new = (
            writer.part(whole, start, (1, *rest)),
            writer.part(rows, (trip, *zeros), (1, *rest)),
        )
        return [writer.put(combine(old, new), whole, start)]

    whole = table.reshape((extents.product(heads), *rest))
    (whole,) = (
        step(writer.scalars.size(0), whole) if count == 1 else writer.repeat(count, [whole], step)
    )
    return whole.reshape(table.shape)


def _scatter_add(
    writer: Tensors, _: TensorSpec, rows: Value, indices: Value, *, batch: int, shape: Shape
) -> Value:
    return _scatter(writer, writer.full(shape, 0, rows.dtype), rows, indices, batch, Value.__add__)


def _scatter_max(
    writer: Tensors, _: TensorSpec, rows: Value, indices: Value, *, batch: int, shape: Shape
) -> Value:
    table = writer.full(shape, least_of(rows.dtype), rows.dtype)
    return _scatter(writer, table, rows, indices, batch, Value.maximum)


def _scatter_set(writer: Tensors, _: TensorSpec, *operands: Value, batch: int) -> Value:
    table, rows, indices = operands
    return _scatter(writer, table, rows, indices, batch, lambda _, new: new)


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
        return total + guarded(writer, x, index, bounds, 0)

    zeros = writer.full(shape, 0, x.dtype)
    return writer.generic((*shape, *x.shape[rank:]), [], zeros, loops[:rank], add)


RULES: dict[str, Rule] = {
    "core.full": _full,
    "core.constant": _constant,
    "core.iota": _iota,
    "core.stop_gradient": lambda writer, _, x: x,
    "core.reshape": _reshape,
    "core.broadcast": _broadcast,
    "core.slice": lambda writer, _, x, **window: writer.part(x, **window),
    "core.pad": _pad,
    "core.concat": _concat,
    "core.check_index": _check_index,
    "core.gather": _gather,
    "core.scatter_add": _scatter_add,
    "core.scatter_max": _scatter_max,
    "core.scatter_set": _scatter_set,
    **{f"core.reduce_{how}": partial(_reduce, how) for how in ("sum", "max", "min")},
    "core.matmul": _matmul,
    "core.conv": partial(_conv, "w"),
    "core.conv_filter_grad": partial(_conv, "y"),
    "core.conv_input_grad": _conv_input_grad,
    "core.overlap_add": _overlap_add,
}
