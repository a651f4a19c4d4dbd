"""Pooling over a grid that has a given number of cells, whatever the size of the image."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irgrad.dialects.core import GatherOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32, INT64
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.nn.functional.geometry import FORMATS, channels_first, in_format, per_axis
from irgrad.nn.functional.pooling import first_largest
from irgrad.tensor.arithmetic import add
from irgrad.tensor.creation import full, zeros
from irgrad.tensor.indexing import gather
from irgrad.tensor.manipulation import concat, flatten, narrow
from irgrad.tensor.random import rand
from irgrad.tensor.reductions import argmax, mean
from irgrad.tensor.sizes import replaced

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
]


def _known_size(x: Value, axis: int) -> int:
    if not isinstance(size := x.shape[axis], int):
        raise ShapeError(f"needs a known height and width to pool {x.spec} to more than one cell")
    return size


def reduce_to(x: Value, reduce: Callable[..., Value], axis: int, count: int) -> Value:
    if count == 1:
        return reduce(x, axis, keepdim=True)
    size = _known_size(x, axis)
    if size % count == 0:
        return reduce(x.reshape(replaced(x.sizes, axis, count, size // count)), axis + 1)
    bounds = [(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]
    cells = [reduce(narrow(x, axis, start, end - start), axis, True) for start, end in bounds]
    return concat(cells, axis)


def largest(x: Value, axis: int, keepdim: bool = False) -> Value:
    """As `max`, but only the first of equal elements gets the gradient, as in `max_pool2d`."""
    is_first = x.positions(axis).equal(argmax(x, axis, True).broadcast_like(x))
    return is_first.where(x, 0).sum([axis], keepdim)


def _counts(output_size: Any, dimensions: int) -> Sequence[int | None]:
    counts = output_size if isinstance(output_size, list | tuple) else [output_size] * dimensions
    per_axis("output_size", [1 if count is None else count for count in counts], dimensions)
    return counts


def _adaptive_pool(
    x: Value, dimensions: int, data_format: str, output_size: Any, reduce: Callable[..., Value]
) -> Value:
    x = channels_first(x, data_format, dimensions)
    counts = _counts(output_size, dimensions)
    for axis, count in zip(range(x.rank - 1, 1, -1), reversed(counts), strict=True):
        x = x if count is None else reduce_to(x, reduce, axis, count)
    return in_format(x, data_format)


@operation
def adaptive_avg_pool1d(x: Value, output_size: Any) -> Value:
    """`adaptive_avg_pool2d` for sequences."""
    return _adaptive_pool(x, 1, "NCL", output_size, mean)


@operation
def adaptive_avg_pool2d(x: Value, output_size: Any, data_format: str = "NCHW") -> Value:
    """The means of the cells of a grid of `output_size`, in which None keeps a size."""
    return _adaptive_pool(x, 2, data_format, output_size, mean)


@operation
def adaptive_avg_pool3d(x: Value, output_size: Any, data_format: str = "NCDHW") -> Value:
    """`adaptive_avg_pool2d` for volumes."""
    return _adaptive_pool(x, 3, data_format, output_size, mean)


def _grid(x: Value, output_size: Any) -> list[tuple[int, int]]:
    """The size of each spatial axis, and its number of cells."""
    sizes = [_known_size(x, axis) for axis in range(2, x.rank)]
    counts = _counts(output_size, len(sizes))
    return [(size, count or size) for size, count in zip(sizes, counts, strict=True)]


def _largest_in_cells(x: Value, cells: Sequence[Value]) -> tuple[Value, Value]:
    """The largest elements and their mask. For each axis, `cells` has a row of indices a cell."""
    count, places = len(cells), zeros([], INT64)
    for axis, members in enumerate(cells):
        others = tuple(at for at in range(2 * count) if at % count != axis)
        places = add(places * x.size(axis + 2), members.unsqueeze(others))
    flat = flatten(x, 2)
    elements = gather(flat, flatten(places), 2).reshape([*x.sizes[:2], *places.sizes])
    mask = first_largest(elements, places, count)
    return x.emitter.emit(GatherOp, flat, mask, batch=2), mask


def _even_cells(size: int, count: int) -> Value:
    grid = zeros([count, math.ceil(size / count) + 1], INT64)
    cell = grid.positions(0)
    return (cell * size // count + grid.positions(1)).minimum(((cell + 1) * size - 1) // count)


def _adaptive_max_pool(x: Value, dimensions: int, output_size: Any, return_mask: bool) -> Any:
    data_format = FORMATS[dimensions][0]
    if not return_mask:
        return _adaptive_pool(x, dimensions, data_format, output_size, largest)
    x = channels_first(x, data_format, dimensions)
    return _largest_in_cells(x, [_even_cells(*axis) for axis in _grid(x, output_size)])


@operation
def adaptive_max_pool1d(x: Value, output_size: Any, return_mask: bool = False) -> Any:
    """`adaptive_max_pool2d` for sequences."""
    return _adaptive_max_pool(x, 1, output_size, return_mask)


@operation
def adaptive_max_pool2d(x: Value, output_size: Any, return_mask: bool = False) -> Any:
    """The largest element of each cell of a grid of `output_size`, and a mask as `max_pool2d`."""
    return _adaptive_max_pool(x, 2, output_size, return_mask)


@operation
def adaptive_max_pool3d(x: Value, output_size: Any, return_mask: bool = False) -> Any:
    """`adaptive_max_pool2d` for volumes."""
    return _adaptive_max_pool(x, 3, output_size, return_mask)


def _fractional_cells(size: int, count: int, width: int, offset: Value) -> Value:
    """The pseudorandom cells of Graham (2014). With a `width` of 0 they tile the axis."""
    if count + max(width - 1, 0) > size:
        raise ShapeError(f"{count} cells do not fit in {size} elements")
    pitch = np.float32((size - width) / max(count - 1, 1) if width else size / count).item()
    if not width:
        least = size // count
        offset = offset * min((least + 2) / pitch - 1, (size + 1 - least) / pitch - (count - 1))
    grid = zeros([count, width or math.ceil(pitch) + 1], INT64)
    offset, cell = offset.broadcast_like(grid), grid.positions(0, FLOAT32)

    def start(index: Value) -> Value:
        return ((index + offset) * pitch).astype(INT64) - (offset * pitch).astype(INT64)

    members = (start(cell) + grid.positions(1)).minimum(size - 1)
    return members if width else members.minimum(start(cell + 1) - 1)


def _fractional_max_pool(
    x: Value, dimensions: int, output_size: Any, kernel_size: Any, u: float | None, with_mask: bool
) -> Any:
    x = channels_first(x, FORMATS[dimensions][0], dimensions)
    if u is not None and not 0 < u < 1:
        raise ShapeError(f"random_u must be between 0 and 1, but is {u}")
    offset = rand([], FLOAT32) if u is None else full([], u, FLOAT32)
    widths = per_axis("kernel_size", kernel_size or 0, dimensions, least=0)
    axes = zip(_grid(x, output_size), widths, strict=True)
    found = _largest_in_cells(x, [_fractional_cells(*axis, width, offset) for axis, width in axes])
    return found if with_mask else found[0]


@operation
def fractional_max_pool2d(
    x: Value,
    output_size: Any,
    kernel_size: Any = None,
    random_u: float | None = None,
    return_mask: bool = False,
) -> Any:
    """`adaptive_max_pool2d` with cells that `random_u`, by default a new draw, shifts.

    They tile the image, unless `kernel_size` gives them one size.
    """
    return _fractional_max_pool(x, 2, output_size, kernel_size, random_u, return_mask)


@operation
def fractional_max_pool3d(
    x: Value,
    output_size: Any,
    kernel_size: Any = None,
    random_u: float | None = None,
    return_mask: bool = False,
) -> Any:
    """`fractional_max_pool2d` for volumes."""
    return _fractional_max_pool(x, 3, output_size, kernel_size, random_u, return_mask)
