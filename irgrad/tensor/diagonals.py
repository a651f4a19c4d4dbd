"""Diagonals and triangles. An `offset` above 0 is above the main diagonal."""

from typing import Any

import numpy as np

from irgrad.dialects.core import GatherOp, ScatterSetOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import BOOL
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import constant_operation, operation
from irgrad.tensor.creation import counting, full
from irgrad.tensor.manipulation import flatten, moveaxis
from irgrad.tensor.promotion import constant
from irgrad.tensor.sizes import larger, smaller, to_axis
from irgrad.tensor.views import viewing

__all__ = [
    "diag",
    "diag_embed",
    "diagflat",
    "diagonal",
    "diagonal_scatter",
    "trace",
    "tril",
    "tril_indices",
    "triu",
    "triu_indices",
]


def require_matrices(x: Value) -> None:
    if x.rank < 2:
        raise ShapeError(f"needs at least two axes, but gets {x.spec}")


def offsets_of(x: Value) -> Value:
    """The diagonal that each element of a stack of matrices lies on."""
    require_matrices(x)
    return x.positions(x.rank - 1) - x.positions(x.rank - 2)


@operation
def tril(x: Value, diagonal: int = 0) -> Value:
    """Zeros what lies above a diagonal of the last two axes."""
    return (offsets_of(x) <= diagonal).where(x, 0)


@operation
def triu(x: Value, diagonal: int = 0) -> Value:
    """Zeros what lies below a diagonal of the last two axes."""
    return (offsets_of(x) >= diagonal).where(x, 0)


@constant_operation
def tril_indices(row: int, col: int | None, offset: int = 0, dtype: Any = "int64") -> Value:
    """The rows, and below them the columns, of the elements that `tril` keeps."""
    return constant(np.array(np.tril_indices(row, offset, col), to_dtype(dtype)))


@constant_operation
def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: Any = "int64") -> Value:
    """The rows, and below them the columns, of the elements that `triu` keeps."""
    return constant(np.array(np.triu_indices(row, offset, col), to_dtype(dtype)))


def _as_table(x: Value, offset: int, axis1: int, axis2: int) -> tuple[Value, Value]:
    """`x` with two axes merged at the front, and the rows of that which lie on a diagonal."""
    require_matrices(x)
    if to_axis(axis1, x) == to_axis(axis2, x):
        raise ShapeError(f"needs two different axes, but gets {axis1} and {axis2}")
    rows, columns, *_ = (moved := moveaxis(x, [axis1, axis2], [0, 1])).sizes
    top, left = max(-offset, 0), max(offset, 0)
    steps = counting(larger(smaller(rows - top, columns - left), 0))
    return flatten(moved, 0, 1), (steps + top) * filled_with_size(steps, columns) + steps + left


@viewing
@operation
def diagonal(x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """A diagonal of two axes, as a new last axis in their place."""
    return moveaxis(x.emitter.emit(GatherOp, *_as_table(x, offset, axis1, axis2)), 0, -1)


@operation
def diagonal_scatter(x: Value, y: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """Puts `y` where `diagonal` reads."""
    table, places = _as_table(x, offset, axis1, axis2)
    table = x.emitter.emit(ScatterSetOp, table, moveaxis(y, -1, 0), places)
    sizes = (x.size(axis1), x.size(axis2), *table.sizes[1:])
    return moveaxis(table.reshape(sizes), [0, 1], [axis1, axis2])


@operation
def fill_diagonal_tensor(
    x: Value, y: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    """`diagonal_scatter`, with other names for its axes."""
    return diagonal_scatter(x, y, offset, dim1, dim2)


@operation
def fill_diagonal(x: Value, value: Any, offset: int = 0, wrap: bool = False) -> Value:
    """Puts one number on a diagonal. With `wrap`, it starts anew further down a tall matrix."""
    require_matrices(x)
    if x.rank > 2 and (offset or len(set(x.shape)) > 1):
        raise ShapeError(f"needs equal sizes and no offset for {x.spec}")
    rows = x.positions(0)
    if wrap:
        rows %= filled_with_size(rows, x.size(1) + 1)
    is_filled = x.full_like(True, BOOL)
    for axis in range(1, x.rank):
        is_filled &= x.positions(axis).equal(rows + offset)
    return is_filled.where(full(x.sizes, value, x.dtype), x)


@operation
def trace(x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The sum of a `diagonal`."""
    return diagonal(x, offset, axis1, axis2).sum([x.rank - 2])


def _embedded(x: Value, offset: int, fill: Any) -> Value:
    if not x.rank:
        raise ShapeError(f"needs at least one axis, but gets {x.spec}")
    lead = (0,) * (x.rank - 1)
    row = x.pad((*lead, max(offset, 0)), (*lead, max(-offset, 0)))
    grid = row.unsqueeze((x.rank - 1,)).broadcast((*row.sizes, row.size(-1)))
    return offsets_of(grid).equal(offset).where(grid, fill)


@operation
def diag_embed(input: Value, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Value:
    """Square matrices in two new axes, with the last axis of `input` on a diagonal."""
    return moveaxis(_embedded(input, offset, 0), [-2, -1], [dim1, dim2])


@operation
def diagflat(x: Value, offset: int = 0) -> Value:
    """A square matrix with all the elements of `x` on a diagonal."""
    return _embedded(flatten(x), offset, 0)


@operation
def diag(x: Value, offset: int = 0, padding_value: float = 0) -> Value:
    """A diagonal of a matrix, or the matrix that has a vector there and `padding_value` around."""
    if x.rank not in (1, 2):
        raise ShapeError(f"needs a vector or a matrix, but gets {x.spec}")
    return diagonal(x, offset) if x.rank == 2 else _embedded(x, offset, padding_value)
