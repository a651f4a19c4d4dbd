"""Rolls, turns and repeats of elements, and grids and combinations of them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irgrad.dialects.core import GatherOp, ScatterAddOp, check_index
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import INT64, require_kind
from irgrad.dialects.value import Value, broadcast_together
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.recording import operation
from irgrad.tensor.indexing import gather
from irgrad.tensor.manipulation import concat, flatten, flip, moveaxis, narrow, stack, tensor_list
from irgrad.tensor.ordering import cumsum
from irgrad.tensor.promotion import constant
from irgrad.tensor.scans import cumprod
from irgrad.tensor.sizes import larger, replaced, to_axis, to_size, to_sizes

__all__ = [
    "broadcast_tensors",
    "cartesian_prod",
    "combinations",
    "meshgrid",
    "repeat_interleave",
    "roll",
    "rot90",
    "vander",
]

MAX_COMBINATIONS = 1 << 24


@operation
def roll(x: Value, shifts: Any, axis: Any = None) -> Value:
    """Moves the elements forward along some axes, or the flattened tensor, and wraps them round."""
    if not as_list(axis):
        return roll(flatten(x), shifts, 0).reshape(x.sizes)
    if len(shifts := to_sizes(shifts)) != len(axes := [to_axis(a, x) for a in as_list(axis)]):
        raise ShapeError(f"needs a shift for each of the axes {axes}, but gets {len(shifts)}")
    for shift, at in zip(shifts, axes, strict=True):
        wrapped = shift % larger(size := x.size(at), 1)
        pieces = [narrow(x, at, size - wrapped, wrapped), narrow(x, at, 0, size - wrapped)]
        x = concat(pieces, at).reshape(x.sizes)
    return x


@operation
def rot90(x: Value, k: int = 1, axes: Sequence[int] = (0, 1)) -> Value:
    """Turns `x` by `k` quarters, from the first of two axes toward the second."""
    if len(plane := [to_axis(axis, x) for axis in axes]) != 2 or plane[0] == plane[1]:
        raise ShapeError(f"needs two different axes, but gets {list(axes)}")
    flipped = flip(x, [[], plane[1:], plane, plane[:1]][k % 4])
    return moveaxis(flipped, plane, plane[::-1]) if k % 2 else flipped


def owners(counts: Value, total: Any = None) -> Value:
    """Each position of the vector `counts`, as often as it says."""
    require_kind(counts.spec, "iu")
    ends = cumsum(check_index(counts, np.iinfo(INT64).max))
    found = ends.pad((1,), (0,)).max()
    steps = ends.emitter.emit(ScatterAddOp, ends.full_like(1), ends, shape=(found + 1,))
    result = narrow(cumsum(steps), 0, 0, found)
    return result if total is None else result.reshape([total])


@operation
def repeat_interleave(
    x: Value, repeats: Any, axis: int | None = None, *, output_size: int | None = None
) -> Value:
    """Repeats each entry of an axis, or each element: by one count, or each by its own."""
    x, axis = (flatten(x), 0) if axis is None or not x.rank else (x, to_axis(axis, x))
    if isinstance(repeats, Value) and repeats.spec.count != 1:
        return gather(x, owners(repeats.reshape([x.size(axis)]), output_size), axis)
    size, count = x.size(axis), to_size(repeats)
    copies = x.unsqueeze((axis + 1,)).broadcast(replaced(x.sizes, axis, size, count))
    return copies.reshape(replaced(x.sizes, axis, output_size or size * count))


@operation
def broadcast_tensors(input: Sequence[Value]) -> list[Value]:
    """The tensors at the one shape that they broadcast to."""
    return broadcast_together(*tensor_list(input))


@operation
def meshgrid(*args: Any, indexing: str | None = None) -> list[Value]:
    """Each vector's coordinate at each point of their grid. "xy" swaps the first two axes."""
    require_choice("indexing", indexing, (None, "ij", "xy"))
    vectors = tensor_list(args[0] if args and isinstance(args[0], list | tuple) else args)
    if any(x.rank > 1 for x in vectors):
        raise ShapeError("needs tensors of at most one axis")
    rank = len(vectors)
    axes = [1, 0, *range(2, rank)] if indexing == "xy" and rank > 1 else range(rank)
    lines = [
        flatten(x).unsqueeze(tuple(range(1, rank - at)))
        for x, at in zip(vectors, axes, strict=True)
    ]
    sizes = [flatten(vectors[at]).size(0) for at in axes]
    return [line.broadcast(sizes) for line in lines]


@operation
def cartesian_prod(x: Sequence[Value]) -> Value:
    """A row for each way to take one element from each vector. A single vector stays as it is."""
    grids = [flatten(grid) for grid in meshgrid(x)]
    return stack(grids, 1) if len(grids) > 1 else grids[0]


@operation
def combinations(x: Value, r: int = 2, with_replacement: bool = False) -> Value:
    """A row for each way to choose `r` elements of a vector, whose length must be known."""
    if x.rank != 1 or not isinstance(count := x.shape[0], int) or r < 0:
        raise ShapeError(f"cannot choose {r} elements of {x.spec}")
    if r == 0:
        return narrow(x, 0, 0, 0)
    if math.comb(count + (r - 1) * with_replacement, r) > MAX_COMBINATIONS:
        raise ShapeError(f"would give more than {MAX_COMBINATIONS} rows")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return x.emitter.emit(
        GatherOp, x, constant(np.fromiter(choose(range(count), r), (INT64, (r,))))
    )


@operation
def vander(x: Value, n: int | None = None, increasing: bool = False) -> Value:
    """A row for each element of a vector, with its powers below `n`, the highest first."""
    if x.rank != 1:
        raise ShapeError(f"needs a vector, but gets {x.spec}")
    grid = x.unsqueeze((1,)).broadcast((x.size(0), x.size(0) if n is None else to_size(n)))
    powers = cumprod(grid.positions(1).equal(0).where(1, grid), 1)
    return powers if increasing else flip(powers, 1)
