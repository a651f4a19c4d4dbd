"""Running sums and sorting."""

from collections.abc import Callable
from typing import Any

from irgrad.dialects.core import GatherOp
from irgrad.dialects.ordering import ArgsortOp, CumsumOp
from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.tensor.manipulation import flatten, moveaxis
from irgrad.tensor.sizes import to_axis

__all__ = ["argsort", "cumsum", "msort", "sort"]


def along_last_axis(axis: int, x: Value, on_rows: Callable[[Value], Value]) -> Value:
    """Applies a function of the last axis to another."""
    axis = to_axis(axis, x)
    if not x.rank:
        return on_rows(x.reshape([1])).reshape([])
    return moveaxis(on_rows(moveaxis(x, axis, -1)), -1, axis)


def pick(x: Value, indices: Value, axis: int) -> Value:
    """The elements at `indices` along `axis`. The two agree in their other sizes."""
    places = moveaxis(indices, axis, -1) if x.rank else indices.reshape([1])
    return along_last_axis(
        axis, x, lambda rows: x.emitter.emit(GatherOp, rows, places, batch=rows.rank - 1)
    )


@operation
def cumsum(x: Value, axis: int | None = None, dtype: Any = None) -> Value:
    """The running sum along `axis`, or of the flattened tensor. Integers add up as int64."""
    x = x.astype(to_dtype(dtype, x.dtype if x.spec.is_float else INT64))
    if axis is None:
        x, axis = flatten(x), 0
    return along_last_axis(axis, x, lambda rows: rows.emitter.emit(CumsumOp, rows))


@operation
def argsort(x: Value, axis: int = -1, descending: bool = False, stable: bool = False) -> Value:
    """The positions that sort `x` along `axis`. It is always stable, and NaN is the largest."""
    return along_last_axis(
        axis, x, lambda rows: rows.emitter.emit(ArgsortOp, rows, descending=bool(descending))
    )


@operation
def sort(x: Value, axis: int = -1, descending: bool = False, stable: bool = False) -> Value:
    """`x` in the order of `argsort`."""
    return pick(x, argsort(x, axis, descending), axis)


@operation
def msort(input: Value) -> Value:
    """`sort` along the first axis."""
    return sort(input, 0)
