"""Reductions of rows by segment, which `geometric` and the sequence functions share.

`ids` gives each row's segment, in any order, and `count` the number of segments.
"""

from typing import Any

from irgrad.dialects.core import GatherOp, ScatterAddOp, ScatterMaxOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import INT64, may_equal, require_kind
from irgrad.dialects.value import Value

REDUCTIONS = ("sum", "mean", "max", "min")


def across_rows(numbers: Value, rows: Value) -> Value:
    """One number for each row, repeated to the shape of `rows`."""
    return spread(numbers, tuple(range(1, rows.rank)), rows)


def require_one_each(ids: Value, rows: Value) -> None:
    require_kind(ids.spec, "iu")
    if ids.rank != 1 or not rows.rank or not may_equal(ids.shape[0], rows.shape[0]):
        raise ShapeError(f"needs one index for each row of {rows.spec}, but gets {ids.spec}")


def _scatter(op: type[ScatterAddOp | ScatterMaxOp], rows: Value, ids: Value, count: Any) -> Value:
    return rows.emitter.emit(op, rows, ids, shape=(count, *rows.sizes[1:]))


def _reversed_order(x: Value) -> Value:
    return -x if x.spec.is_float else ~x


def reduce_segments(rows: Value, ids: Value, count: Any, reduction: str) -> Value:
    """One of `REDUCTIONS` for each segment. An empty segment gives zeros."""
    require_one_each(ids, rows)
    if reduction == "min":
        result = _reversed_order(_scatter(ScatterMaxOp, _reversed_order(rows), ids, count))
    else:
        result = _scatter(ScatterMaxOp if reduction == "max" else ScatterAddOp, rows, ids, count)
    if reduction == "sum":
        return result
    sizes = across_rows(_scatter(ScatterAddOp, ids.full_like(1, INT64), ids, count), result)
    if reduction != "mean":
        return (sizes > 0).where(result, 0)
    if rows.spec.is_float:
        return result / sizes.maximum(1).astype(rows.dtype)
    rounded = (abs(result.astype(INT64)) // sizes).astype(rows.dtype)  # towards zero
    return (result < 0).where(-rounded, rounded)


def softmax_segments(rows: Value, ids: Value, count: Any) -> Value:
    """The softmax of each column, over the rows of each segment."""
    require_kind(rows.spec, "f")

    def of_own_segment(op: type[ScatterAddOp | ScatterMaxOp], terms: Value) -> Value:
        return rows.emitter.emit(GatherOp, _scatter(op, terms, ids, count), ids)

    weights = (rows - of_own_segment(ScatterMaxOp, rows.stop_gradient())).exp()
    return weights / of_own_segment(ScatterAddOp, weights)
