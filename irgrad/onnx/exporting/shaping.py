"""The rules for the ops that make tensors, or move their elements."""

from typing import Any

import numpy as np

from irgrad.dialects import extents
from irgrad.dialects.core import GatherOp, ScatterAddOp, ScatterMaxOp
from irgrad.dialects.core.indexing import least_of
from irgrad.dialects.extents import Extent, Size
from irgrad.dialects.families import inverse
from irgrad.dialects.specs import INT64, Axes, Number, Shape, TensorSpec
from irgrad.dialects.translation import Rule
from irgrad.dialects.value import Value
from irgrad.onnx.exporting.graph import Wire
from irgrad.onnx.exporting.writer import Spread, Writer, unspread

_TO_THE_END = np.iinfo(INT64).max


def _full(writer: Writer, result: TensorSpec, *, value: Number | Extent, **_: Any) -> Spread:
    if isinstance(value, Extent):
        return unspread(writer.size(value))
    return Spread(writer.graph.constant(np.array(value, result.dtype)), ())


def _iota(writer: Writer, result: TensorSpec, *, axis: int, shape: Shape, dtype: np.dtype) -> Value:
    bounds = map(writer.size, (0, shape[axis], 1))
    row = writer.value(writer.node("Range", *bounds), (shape[axis],)).astype(dtype)
    return row.unsqueeze(tuple(range(1, len(shape) - axis))).broadcast(shape)


def _reshape(writer: Writer, result: TensorSpec, x: Value, *, shape: Shape) -> Wire | Value:
    """A constant shape, where one will do, lets a runtime work out the later shapes too."""
    if 0 in shape:
        return writer.full(shape, 0, x.dtype)
    if result.is_static:
        return writer.node("Reshape", x, shape)
    if x.spec.count == result.count:
        if (axes := _ones_added(x.shape, shape)) is not None:
            return writer.node("Unsqueeze", x, axes=axes)
        if (axes := _ones_added(shape, x.shape)) is not None:
            return writer.node("Squeeze", x, axes=axes)
        open_axes = [axis for axis, size in enumerate(shape) if not isinstance(size, int)]
        are_kept = all(x.shape[axis : axis + 1] == (shape[axis],) for axis in open_axes)
        if are_kept or len(open_axes) == 1:
            mark = 0 if are_kept else -1
            marked = tuple(size if isinstance(size, int) else mark for size in shape)
            return writer.node("Reshape", x, marked)
    return writer.reshaped(x, shape)


def _ones_added(small: Shape, large: Shape) -> Axes | None:
    """The axes of size 1 that make `large` of `small`, if that is all that it takes."""
    axes: list[int] = []
    for axis, size in enumerate(large):
        if small[axis - len(axes) :][:1] != (size,):
            axes.append(axis)
    fits = len(small) + len(axes) == len(large) and all(large[axis] == 1 for axis in axes)
    return tuple(axes) if axes and fits else None


def _slice(
    writer: Writer, _: TensorSpec, x: Value, *, start: Shape, shape: Shape, step: Axes
) -> Wire:
    cuts = []
    for axis, (first, count, gap) in enumerate(
        zip(start, shape, step or [1] * x.rank, strict=True)
    ):
        if (first, count, gap) != (0, x.shape[axis], 1):
            end = first + count * gap
            if count != 0:  # `Slice` takes what there is, without a word
                writer.check_later(first, count, x.shape[axis] - (end - gap + 1))
            cuts.append((first, _TO_THE_END if end == x.shape[axis] else end, axis, gap))
    return writer.node("Slice", x, *zip(*cuts, strict=True))


def _flip(writer: Writer, _: TensorSpec, x: Value, *, axes: Axes) -> Wire | Value:
    back = (-1,) * len(axes)
    return writer.node("Slice", x, back, (-_TO_THE_END,) * len(axes), axes, back) if axes else x


def _pad(
    writer: Writer, _: TensorSpec, x: Value, *, start: Shape, shape: Shape, step: Axes, fill: Number
) -> Wire:
    gaps = step or (1,) * x.rank
    spans = [(size - 1) * gap + 1 for size, gap in zip(x.shape, gaps, strict=True)]
    spare = (size - first - span for size, first, span in zip(shape, start, spans, strict=True))
    writer.check_later(*start, *spare)  # `Pad` would crop
    if step:  # each element gets its gap on an axis of its own
        pairs = x.unsqueeze(tuple(range(1, 2 * x.rank, 2)))
        high = tuple(each for gap in step for each in (0, gap - 1))
        x = pairs.pad((0,) * pairs.rank, high, fill)
        x = x.reshape(size * gap for size, gap in zip(x.shape[::2], step, strict=True))
    after = (size - first - own for size, first, own in zip(shape, start, x.shape, strict=True))
    return writer.widely("Pad", x, (*start, *after), writer.full((), fill, x.dtype))


def _taps(writer: Writer, count: Size, window: Size, stride: int, dilation: int) -> Value:
    """The place of each tap of each window along one axis."""
    grid = writer.full((count, window), 0, INT64)
    return grid.positions(0) * stride + grid.positions(1) * dilation


def _paired(rank: int, count: int) -> Axes:
    """The order that puts the axis within each window next to the axis that counts them."""
    lead = rank - 2 * count
    return (*range(lead), *(lead + at + side for at in range(count) for side in (0, count)))


def _windows(
    writer: Writer, result: TensorSpec, x: Value, *, window: Axes, stride: Axes, dilation: Axes
) -> Value:
    lead, wire = x.rank - len(window), writer.dense(x)
    for at in reversed(range(len(window))):
        taps = _taps(writer, result.shape[lead + at], window[at], stride[at], dilation[at])
        wire = writer.node("Gather", wire, taps, axis=lead + at)
    order = _paired(result.rank, len(window))
    return writer.value(wire, tuple(result.shape[at] for at in order)).transpose(inverse(order))


def _overlap_add(
    writer: Writer, _: TensorSpec, x: Value, *, stride: Axes, dilation: Axes, shape: Shape
) -> Value:
    lead, x = len(shape) - len(stride), x.transpose(_paired(x.rank, len(stride)))
    for axis, steps in enumerate(zip(stride, dilation, strict=True), lead):
        taps = _taps(writer, x.shape[axis], x.shape[axis + 1], *steps)
        indices = taps.broadcast((*x.shape[:axis], *taps.shape))
        table = (*shape[: axis + 1], *x.shape[axis + 2 :])
        x = writer.emit(ScatterAddOp, x, indices, batch=axis, shape=table)
    return x


def _strict(indices: Value) -> Value:
    """ONNX counts a negative index from the end, so it becomes one that is far out of range."""
    indices = indices.astype(INT64)
    return (indices < 0).where(np.iinfo(INT64).max, indices)


def _gather(writer: Writer, _: TensorSpec, table: Value, indices: Value, *, batch: int) -> Wire:
    if not batch:
        return writer.node("Gather", table, _strict(indices))
    return writer.node(
        "GatherND", table, _strict(indices).unsqueeze((indices.rank,)), batch_dims=batch
    )


def _scatter(
    writer: Writer, table: Value, rows: Value, indices: Value, batch: int, **attrs: Any
) -> Wire:
    """ONNX Runtime's `ScatterND` would let its threads race for a row that is named twice."""
    lead, rest = (
        (*indices.shape[:batch], extents.product(indices.shape[batch:])),
        table.shape[batch + 1 :],
    )
    places = _strict(indices).reshape((*lead, *[1] * len(rest))).broadcast((*lead, *rest))
    rows = rows.reshape(places.shape)
    return writer.widely("ScatterElements", table, places, rows, axis=batch, **attrs)


def _scatter_add(
    writer: Writer, _: TensorSpec, rows: Value, indices: Value, *, batch: int, shape: Shape
) -> Wire:
    return _scatter(
        writer, writer.full(shape, 0, rows.dtype), rows, indices, batch, reduction="add"
    )


def _scatter_max(
    writer: Writer, _: TensorSpec, rows: Value, indices: Value, *, batch: int, shape: Shape
) -> Value:
    writer.graph.require_opset(18, "ScatterElements with a maximum")
    table = writer.full(shape, least_of(rows.dtype), rows.dtype)
    largest = writer.value(_scatter(writer, table, rows, indices, batch, reduction="max"), shape)
    if not rows.spec.is_float:
        return largest
    nans = rows.isnan().where(rows, 0)  # which ONNX Runtime may pass over
    return largest - writer.emit(ScatterAddOp, nans, indices, batch=batch, shape=shape)


def _scatter_set(
    writer: Writer, _: TensorSpec, table: Value, rows: Value, indices: Value, *, batch: int
) -> Wire:
    if (count := extents.product(indices.shape[batch:])) != 1:
        # ONNX does not say which of the rows for one index stays, so each becomes the last.
        indices = indices.reshape((*indices.shape[:batch], count))
        rows = rows.reshape((*indices.shape, *table.shape[batch + 1 :]))
        order, heads = indices.positions(batch), table.shape[: batch + 1]
        last = writer.emit(ScatterMaxOp, order, indices, batch=batch, shape=heads)
        rows = writer.emit(
            GatherOp, rows, writer.emit(GatherOp, last, indices, batch=batch), batch=batch
        )
    return _scatter(writer, table, rows, indices, batch)


RULES: dict[str, Rule] = {
    "core.full": _full,
    "core.constant": lambda writer, _, *, value: writer.graph.constant(value),
    "core.iota": _iota,
    "core.stop_gradient": lambda writer, _, x: x,
    "core.broadcast": lambda writer, _, x, *, shape: unspread(x),
    "core.reshape": _reshape,
    "core.transpose": lambda writer, _, x, *, perm: writer.node("Transpose", x, perm=perm),
    "core.concat": lambda writer, _, *pieces, axis: writer.node("Concat", *pieces, axis=axis),
    "core.slice": _slice,
    "core.flip": _flip,
    "core.pad": _pad,
    "core.windows": _windows,
    "core.overlap_add": _overlap_add,
    "core.gather": _gather,
    "core.scatter_add": _scatter_add,
    "core.scatter_max": _scatter_max,
    "core.scatter_set": _scatter_set,
}
