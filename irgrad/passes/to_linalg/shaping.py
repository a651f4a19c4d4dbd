"""The rules for the ops that make tensors, or move their elements."""

from itertools import pairwise, product
from typing import Any

import numpy as np
from xdsl.dialects import arith, builtin, tensor

from irgrad.dialects import extents
from irgrad.dialects.core import check_index
from irgrad.dialects.core.indexing import least_of
from irgrad.dialects.extents import Size
from irgrad.dialects.specs import BOOL, Axes, Number, Shape, TensorSpec
from irgrad.dialects.translation import Rule
from irgrad.dialects.value import Value
from irgrad.passes.to_linalg.scalars import as_signless
from irgrad.passes.to_linalg.tensors import Tensors, loop_indices, tensor_type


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
}
