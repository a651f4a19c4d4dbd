"""Reading and writing at indices that come from data. A bad index fails the whole call.

The table is `[*batch, row, *rest]`, the indices `[*batch, *picks]`, and what is read or written
`[*batch, *picks, *rest]`. The attribute `batch` counts the batch axes.
"""

import numpy as np

from irgrad.dialects.core.logic import CheckIndexOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import LinearOp
from irgrad.dialects.specs import Axes, Shape, TensorSpec, common_shape, require_kind
from irgrad.dialects.value import Sizes, Value


def _places(shape: Axes, indices: np.ndarray, batch: int) -> tuple[np.ndarray, ...]:
    rows = CheckIndexOp.evaluate(indices, np.array(shape[batch]))
    return (*np.indices(indices.shape, sparse=True)[:batch], rows)


class GatherOp(LinearOp):
    """Reads the rows of a table."""

    name = "core.gather"

    @staticmethod
    def infer(table: TensorSpec, indices: TensorSpec, *, batch: int = 0) -> TensorSpec:
        require_kind(indices, "iu")
        shared = common_shape(table.shape[:batch], indices.shape[:batch])
        if not 0 <= batch < table.rank or shared is None:
            raise ShapeError(f"cannot index {table} by {indices} with {batch} batch axes")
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


class ScatterAddOp(LinearOp):
    """Adds rows into a table of zeros, in the order of the indices."""

    name = "core.scatter_add"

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
