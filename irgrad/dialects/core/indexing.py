"""Reading and writing at indices that come from data. A bad index fails the whole call.

The table is `[*batch, row, *rest]`, the indices `[*batch, *picks]`, and what is read or written
`[*batch, *picks, *rest]`. The attribute `batch` counts the batch axes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irgrad.dialects import extents
from irgrad.dialects.batching import Batched, move_axis, with_batch_axis
from irgrad.dialects.core.logic import CheckIndexOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import LinearOp, TangentOp
from irgrad.dialects.op import Attrs, Precision
from irgrad.dialects.specs import (
    INT64,
    Axes,
    Shape,
    TensorSpec,
    common_shape,
    kind_of,
    may_reach,
    require_kind,
    require_same_dtype,
)
from irgrad.dialects.value import Sizes, Value


def _places(shape: Axes, indices: np.ndarray, batch: int) -> tuple[np.ndarray, ...]:
    rows = CheckIndexOp.evaluate(indices, np.array(shape[batch]))
    return (*np.indices(indices.shape, sparse=True)[:batch], rows)


class GatherOp(LinearOp):
    """Reads the rows of a table."""

    name = "core.gather"
    takes_halves = True

    @staticmethod
    def infer(table: TensorSpec, indices: TensorSpec, *, batch: int = 0) -> TensorSpec:
        require_kind(indices, "iu")
        shared = common_shape(table.shape[:batch], indices.shape[:batch])
        if not 0 <= batch < table.rank or shared is None:
            raise ShapeError(f"cannot index {table} by {indices} with {batch} batch axes")
        if extents.data_symbols(table.shape[batch]):  # compiled code reads row 0 for a bad index
            may_reach(table.shape[batch], extents.minimum(indices.count, 1))
        return table.with_shape([*shared, *indices.shape[batch:], *table.shape[batch + 1 :]])

    @staticmethod
    def evaluate(table: np.ndarray, indices: np.ndarray, *, batch: int) -> np.ndarray:
        return table[_places(table.shape, indices, batch)]

    @staticmethod
    def transpose(
        cotangent: Value, table: Value, indices: Value, *, batch: int
    ) -> tuple[Value, None]:
        return table.emitter.emit(
            ScatterAddOp, cotangent, indices, batch=batch, shape=table.sizes
        ), None

    @classmethod
    def vectorize(cls, size: Any, table: Value, indices: Value, *, batch: int) -> Value:
        if isinstance(table, Batched):
            return with_batch_axis(cls, size, table, indices, batch=batch)
        rows = table.emitter.emit(cls, table, move_axis(indices, 0, batch), batch=batch)
        return move_axis(rows, batch, 0)


class ScatterAddOp(LinearOp):
    """Adds rows into a table of zeros, in the order of the indices."""

    name = "core.scatter_add"
    precision = Precision.FULL
    vectorize = classmethod(with_batch_axis)

    @staticmethod
    def infer(rows: TensorSpec, indices: TensorSpec, *, batch: int = 0, shape: Shape) -> TensorSpec:
        require_kind(rows, "fiu")
        table = rows.with_shape(shape)
        if common_shape(GatherOp.infer(table, indices, batch=batch).shape, rows.shape) is None:
            raise ShapeError(f"cannot add {rows} into {table} at {indices}")
        return table

    @staticmethod
    def evaluate(rows: np.ndarray, indices: np.ndarray, *, batch: int, shape: Axes) -> np.ndarray:
        table = np.zeros(shape, rows.dtype)
        np.add.at(table, _places(shape, indices, batch), rows)
        return table

    @staticmethod
    def transpose(
        cotangent: Value, rows: Value, indices: Value, *, batch: int, shape: Sizes
    ) -> tuple[Value, None]:
        return rows.emitter.emit(GatherOp, cotangent, indices, batch=batch), None

    @staticmethod
    def fold(rows: Value, indices: Value, *, batch: int, shape: Sizes) -> Value | None:
        return rows.emitter.full(shape, 0, rows.dtype) if 0 in indices.shape else None


def least_of(dtype: np.dtype) -> float:
    return -np.inf if kind_of(dtype) == "f" else np.iinfo(dtype).min


class ScatterMaxOp(TangentOp):
    """The largest of the rows that go to each row of a table, or else the least possible value.

    Tied elements share the gradient equally.
    """

    name = "core.scatter_max"
    vectorize = classmethod(with_batch_axis)
    infer = staticmethod(ScatterAddOp.infer)

    @staticmethod
    def evaluate(rows: np.ndarray, indices: np.ndarray, *, batch: int, shape: Axes) -> np.ndarray:
        table = np.full(shape, least_of(rows.dtype), rows.dtype)
        np.maximum.at(table, _places(shape, indices, batch), rows)
        return table

    @staticmethod
    def tangent(
        tangent: Value, rows: Value, indices: Value, *, batch: int, shape: Sizes, result: Value
    ) -> Value:
        def total(terms: Value) -> Value:
            return rows.emitter.emit(ScatterAddOp, terms, indices, batch=batch, shape=shape)

        wins = rows.equal(rows.emitter.emit(GatherOp, result, indices, batch=batch))
        return total(wins.where(tangent, 0)) / total(wins.astype(rows.dtype)).maximum(1)

    @staticmethod
    def fold(rows: Value, indices: Value, *, batch: int, shape: Sizes) -> Value | None:
        least = least_of(rows.dtype)
        return rows.emitter.full(shape, least, rows.dtype) if 0 in indices.shape else None


class ScatterSetOp(LinearOp):
    """A table with some of its rows replaced. Of the rows that go to one index, the last stays."""

    name = "core.scatter_set"
    takes_halves = True
    vectorize = classmethod(with_batch_axis)

    @staticmethod
    def infer(
        table: TensorSpec, rows: TensorSpec, indices: TensorSpec, *, batch: int = 0
    ) -> TensorSpec:
        require_same_dtype(table, rows)
        if common_shape(GatherOp.infer(table, indices, batch=batch).shape, rows.shape) is None:
            raise ShapeError(f"cannot put {rows} into {table} at {indices}")
        return table

    @staticmethod
    def evaluate(
        table: np.ndarray, rows: np.ndarray, indices: np.ndarray, *, batch: int
    ) -> np.ndarray:
        result = table.copy()
        result[_places(table.shape, indices, batch)] = rows
        return result

    @staticmethod
    def fold(table: Value, rows: Value, indices: Value, *, batch: int) -> Value | None:
        return table if 0 in indices.shape else None

    @staticmethod
    def transpose(
        cotangent: Value, table: Value, rows: Value, indices: Value, *, batch: int
    ) -> tuple[Value, Value, None]:
        emit = table.emitter.emit
        taken = emit(GatherOp, cotangent, indices, batch=batch)
        if any(size != 1 for size in indices.shape[batch:]):
            order = (
                indices.full_like(0, INT64)
                .reshape((math.prod(indices.sizes),))
                .positions(0)
                .reshape(indices.sizes)
            )
            last = emit(ScatterMaxOp, order, indices, batch=batch, shape=table.sizes[: batch + 1])
            stays = emit(GatherOp, last, indices, batch=batch).equal(order)
            taken = (
                stays.unsqueeze(tuple(range(indices.rank, rows.rank)))
                .broadcast_like(taken)
                .where(taken, 0)
            )
        return emit(ScatterSetOp, cotangent, rows.full_like(0), indices, batch=batch), taken, None

    @classmethod
    def push_forward(
        cls, tangents: Sequence[Value | None], operands: Sequence[Value], attrs: Attrs
    ) -> Value:
        *values, indices = operands
        filled = (
            x.full_like(0) if t is None else t for x, t in zip(values, tangents, strict=False)
        )
        return indices.emitter.emit(cls, *filled, indices, **attrs)
