"""Reading images at positions that lie between their elements."""

import operator
from collections.abc import Sequence
from functools import reduce
from itertools import product as combinations
from typing import Any

from irgrad.dialects.core import GatherOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import INT64, common_shape, may_equal, require_kind, widened
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.recording import operation
from irgrad.nn.functional.activations import hardtanh
from irgrad.tensor.manipulation import flatten, moveaxis, stack, unstack
from irgrad.tensor.sizes import to_sizes

__all__ = ["affine_grid", "grid_sample"]


def _read(table: Value, sizes: Sequence[Any], places: Sequence[Value]) -> Value:
    """The channels at whole-numbered places, or zeros outside the image."""
    rows, is_inside = places[0].full_like(0, INT64), []
    for size, place in zip(sizes, places, strict=True):
        is_inside.append((place >= 0) & (place < filled_with_size(place, size)))
        rows = rows * filled_with_size(rows, size) + is_inside[-1].where(place, 0).astype(INT64)
    channels = table.emitter.emit(GatherOp, table, rows, batch=1)
    return spread(reduce(operator.and_, is_inside), (rows.rank,), channels).where(channels, 0)


def sample(x: Value, places: Sequence[Value], is_nearest: bool = False) -> Value:
    """`[batch, *points, channels]`, from a coordinate `[batch, *points]` for each spatial axis."""
    table, sizes = flatten(x, 2).mT, x.sizes[2:]
    if is_nearest:
        return _read(table, sizes, [place.round() for place in places])
    neighbours = []
    for place in places:
        below = place.floor().stop_gradient()
        neighbours.append([(below, below + 1 - place), (below + 1, place - below)])
    terms = []
    for corner in combinations(*neighbours):
        whole, shares = zip(*corner, strict=True)
        channels = _read(table, sizes, whole)
        share = reduce(operator.mul, shares).astype(x.dtype)
        terms.append(channels * spread(share, (share.rank,), channels))
    return reduce(operator.add, terms)


def _in_elements(unit: Value, size: Any, padding_mode: str, align_corners: bool) -> Value:
    """A coordinate that runs from -1 to 1, counted in elements."""
    if padding_mode == "reflection":
        unit = unit - ((unit + 1) / 4).floor() * 4
        unit = (unit > 1).where(2 - unit, unit)
    last = filled_with_size(unit, size) - 1
    place = (unit + 1) / 2 * last if align_corners else ((unit + 1) * (last + 1) - 1) / 2
    return place if padding_mode == "zeros" else hardtanh(place, 0, last)


@operation
def grid_sample(
    x: Value,
    grid: Value,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Value:
    """Reads images or volumes at `grid`, whose last axis holds `(x, y)` or `(x, y, z)`.

    -1 and 1 are the centres of the outer elements if `align_corners`, and else their outer edges.
    Beyond lie "zeros", the "border" or a "reflection". `mode` is "bilinear" or "nearest".
    """
    require_choice("mode", mode, ("bilinear", "nearest"))
    require_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    require_kind(x.spec, "f")
    require_kind(grid.spec, "f")
    fits = x.rank == grid.rank and x.rank in (4, 5) and grid.shape[-1] == x.rank - 2
    if not (fits and may_equal(x.shape[0], grid.shape[0])):
        raise ShapeError(
            f"needs images with a grid of [batch, height, width, 2], or volumes with one of "
            f"[batch, depth, height, width, 3], but gets {x.spec} and {grid.spec}"
        )
    units = reversed(unstack(grid.astype(widened(grid.dtype)), -1))
    places = [
        _in_elements(unit, size, padding_mode, align_corners)
        for unit, size in zip(units, x.sizes[2:], strict=True)
    ]
    return moveaxis(sample(x, places, mode == "nearest"), -1, 1)


@operation
def affine_grid(theta: Value, out_shape: Any, align_corners: bool = True) -> Value:
    """The grid with which `grid_sample` gives `out_shape` under the affine maps `theta`.

    `theta` is `[batch, 2, 3]` for images, and `[batch, 3, 4]` for volumes.
    """
    space = to_sizes(out_shape)[2:]
    if theta.rank != 3 or common_shape(theta.shape[1:], (len(space), len(space) + 1)) is None:
        raise ShapeError(f"{theta.spec} holds no affine maps of {len(space)} spatial axes")
    ones, columns = theta.emitter.full(space, 1, theta.dtype), []
    for axis in reversed(range(len(space))):
        places, size = ones.positions(axis, ones.dtype), filled_with_size(ones, space[axis])
        span = (size - 1).maximum(1) if align_corners else size
        columns.append((places * 2 + 1 - size) / span)
    points = flatten(stack([*columns, ones], -1), 0, -2)
    moved = points.broadcast((theta.size(0), *points.sizes)) @ theta.mT
    return moved.reshape([theta.size(0), *space, len(space)])
