"""Slices, lookups by index, `x[...]` and assignment to it."""

import builtins
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from irgrad.dialects.core import GatherOp, ScatterSetOp
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.specs import BOOL, kind_of
from irgrad.dialects.value import Sizes, Value
from irgrad.frontend.recording import operation
from irgrad.frontend.varying import Varying
from irgrad.tensor.manipulation import moveaxis
from irgrad.tensor.outputs import with_last_out
from irgrad.tensor.promotion import constant
from irgrad.tensor.selection import Selection, holds_values, joined
from irgrad.tensor.sizes import to_axis, to_sizes
from irgrad.tensor.views import viewing

__all__ = ["gather", "index_select", "slice", "strided_slice"]


def _take(x: Value, indices: Value, axis: int) -> Value:
    """The axes of `indices` take the place of `axis`."""
    rows = x.emitter.emit(GatherOp, moveaxis(x, axis, 0), indices)
    return moveaxis(rows, range(indices.rank), range(axis, axis + indices.rank))


@with_last_out
@operation
def gather(x: Value, index: Value, axis: int | None = None) -> Value:
    """The entries of an axis at `index`, which is a number, a vector or one column."""
    if index.rank == 2 and index.shape[1] == 1:
        index = index.reshape(index.sizes[:1])
    if index.rank > 1:
        raise ShapeError(f"needs an index with at most one axis, but gets {index.spec}")
    return _take(x, index, to_axis(axis or 0, x))


@operation
def index_select(x: Value, index: Value, axis: int = 0) -> Value:
    """The entries of an axis at the vector `index`."""
    return gather(x, index, axis)


@operation
def getitem(x: Value, index: Any) -> Value:
    """`x[index]`, by NumPy's rules."""
    chosen = Selection(x, index)
    window = chosen.window()
    if not chosen.lookups:
        return window
    rows = x.emitter.emit(GatherOp, chosen.as_table(window), chosen.rows)
    return moveaxis(rows, range(chosen.rows.rank), chosen.row_axes)


def _spread(value: Value, sizes: Sizes) -> Value:
    """`value` broadcast to `sizes`, after it has lost any extra axes of size 1 at its front."""
    extra = value.rank - len(sizes)
    if extra > 0 and value.shape[:extra] == (1,) * extra:
        value = value.reshape(value.sizes[extra:])
    return value.broadcast(sizes)


def _assigned(chosen: Selection, value: Value) -> Value:
    """The window of a selection, with `value` where its lookups point."""
    window = chosen.window()
    if len(chosen.lookups) == 1:
        ((axis, flags),) = chosen.lookups.items()
        from_end = window.rank - axis
        is_same_for_each = value.rank < from_end or value.shape[-from_end] == 1
        if flags.dtype == BOOL and is_same_for_each:
            # No size depends on the mask, so this fuses with its neighbours.
            flags = flags.unsqueeze(tuple(range(1, from_end))).broadcast_like(window)
            return flags.where(_spread(value, window.sizes), window)

    table, rows = chosen.as_table(window), chosen.rows
    others = table.sizes[1:]
    value = _spread(value, (*others[: chosen.place], *rows.sizes, *others[chosen.place :]))
    value = moveaxis(value, chosen.row_axes, range(rows.rank))
    return chosen.from_table(window.emitter.emit(ScatterSetOp, table, value, rows))


@operation
def setitem(x: Value, index: Any, value: Any) -> Value:
    """A copy of `x` after `x[index] = value`. Where an index repeats, its last value stays."""
    chosen = Selection(x, index)
    if isinstance(value, Varying):
        value = x.emitter.full((), cast(float, value), x.dtype)
    elif not isinstance(value, Value):
        value = joined(value) if holds_values(value) else constant(_array_of(value, x.dtype))
    value = value.astype(x.dtype)
    window = _assigned(chosen, value) if chosen.lookups else _spread(value, chosen.sizes)
    return chosen.with_window(window)


def _array_of(numbers: Any, dtype: np.dtype) -> np.ndarray:
    if kind_of(np.asarray(numbers).dtype) not in "biuf":
        raise DTypeError(f"can assign a Tensor or numbers, but gets {type(numbers).__name__}")
    try:
        return np.asarray(numbers, dtype)
    except (OverflowError, ValueError):
        raise DTypeError(f"{dtype} cannot hold {numbers}") from None


def strided_index(x: Value, axes: Sequence[int], starts: Any, ends: Any, strides: Any) -> tuple:
    bounds = list(map(to_sizes, (starts, ends, strides)))
    if any(len(each) != len(axes) for each in bounds):
        raise ShapeError(f"needs a start, an end and a stride for each of the axes {list(axes)}")
    index = [builtins.slice(None)] * x.rank
    for axis, *part in zip(axes, *bounds, strict=True):
        index[to_axis(axis, x)] = builtins.slice(*part)
    return tuple(index)


@viewing
@operation
def strided_slice(x: Value, axes: Sequence[int], starts: Any, ends: Any, strides: Any) -> Value:
    """`start:end:stride` along each of `axes`."""
    return getitem(x, strided_index(x, axes, starts, ends, strides))


@viewing
@operation
def slice(input: Value, axes: Sequence[int], starts: Any, ends: Any) -> Value:
    """`start:end` along each of `axes`."""
    return strided_slice(input, axes, starts, ends, [1] * len(axes))
