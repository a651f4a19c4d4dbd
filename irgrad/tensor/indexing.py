"""Slices, lookups by index, and `x[...]`."""

import builtins
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from irgrad.dialects.core import GatherOp, ScatterAddOp
from irgrad.dialects.errors import BadIndexError, ShapeError
from irgrad.dialects.specs import BOOL, INT64, common_shape, require_kind
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.recording import operation
from irgrad.tensor.manipulation import flatten, flip, moveaxis
from irgrad.tensor.ordering import cumsum
from irgrad.tensor.promotion import constant
from irgrad.tensor.sizes import (
    larger,
    product,
    smaller,
    to_axis,
    to_size,
    to_sizes,
)

__all__ = ["gather", "index_select", "slice", "strided_slice"]


def _take(x: Value, indices: Value, axis: int) -> Value:
    """The axes of `indices` take the place of `axis`."""
    rows = x.emitter.emit(GatherOp, moveaxis(x, axis, 0), indices)
    return moveaxis(rows, range(indices.rank), range(axis, axis + indices.rank))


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


def true_positions(mask: Value) -> Value:
    """The row-major position of each true element."""
    flags = flatten(mask)
    places = flags.where(cumsum(flags), 0)  # the false elements go to a spare first place
    table = mask.emitter.emit(ScatterAddOp, flags.positions(0), places, shape=(flags.size(0) + 1,))
    return table.slice((1,), (flags.astype(INT64).sum(),))


def _from_front(position: Any, size: Any) -> Any:
    """A position that counts from the end if it is negative."""
    if isinstance(position, Value):
        is_negative = larger(smaller(-position, 1), 0)  # as a size, so that it stays symbolic
        return position + is_negative * size
    return size + position if position < 0 else position


def _span(part: builtins.slice, size: Any) -> tuple[Any, Any, int]:
    """The start, count and step that `part` takes. A negative step is for the reversed axis."""
    step = 1 if part.step is None else operator.index(part.step)
    if step == 0:
        raise ShapeError("the step of a slice must not be 0")

    def bound(given: Any, default: Any) -> Any:
        if given is None:
            return default
        position = _from_front(to_size(given), size)
        return smaller(larger(position if step > 0 else size - 1 - position, 0), size)

    start, stop = bound(part.start, 0), bound(part.stop, size)
    length = stop if part.start is None else larger(stop - start, 0)
    return start, length if abs(step) == 1 else (length + (abs(step) - 1)) // abs(step), step


def _position(index: Any, x: Value, axis: int) -> Any:
    index, size = operator.index(index), x.shape[axis]
    if isinstance(size, int) and not -size <= index < size:
        raise BadIndexError(f"index {index} is out of range for axis {axis} of {x.spec}")
    return _from_front(index, x.size(axis))


def _is_mask(part: Any) -> bool:
    return isinstance(part, Value) and part.dtype == BOOL


def _spell_out(index: Any, x: Value) -> list[Any]:
    """An entry for each axis of `x` or each mask over some, and a None for each new axis."""
    parts = [
        constant(np.asarray(part)) if isinstance(part, list | np.ndarray) else part
        for part in (index if isinstance(index, tuple) else (index,))
    ]
    lookups = [part for part in parts if isinstance(part, Value)]
    if len(lookups) > 1 or any(isinstance(part, bool) for part in parts):
        raise NotImplementedError(
            "an index may hold one tensor or list, and no plain True or False"
        )
    for lookup in lookups:
        require_kind(lookup.spec, "iub")
    if Ellipsis not in parts:
        parts.append(Ellipsis)
    used = [part for part in parts if part is not None and part is not Ellipsis]
    left = x.rank - sum(part.rank if _is_mask(part) else 1 for part in used)
    if left < 0 or parts.count(Ellipsis) > 1:
        raise BadIndexError(f"too many indices for {x.spec}")
    at = parts.index(Ellipsis)
    return [*parts[:at], *[builtins.slice(None)] * left, *parts[at + 1 :]]


def _without_mask(x: Value, parts: list[Any]) -> tuple[Value, list[Any]]:
    """Merges the axes that a mask covers, and puts its true positions in its place."""
    for at, mask in enumerate(parts):
        if _is_mask(mask):
            start = sum(part is not None for part in parts[:at])
            stop = start + mask.rank
            if common_shape(x.shape[start:stop], mask.shape) is None:
                raise BadIndexError(f"the mask {mask.spec} does not fit axis {start} of {x.spec}")
            before, covered, after = x.sizes[:start], x.sizes[start:stop], x.sizes[stop:]
            mask &= x.emitter.full(covered, True, BOOL)  # fails the run if open sizes differ
            merged = x.reshape((*before, product(covered), *after))
            return merged, [*parts[:at], true_positions(mask), *parts[at + 1 :]]
    return x, parts


@operation
def getitem(x: Value, index: Any) -> Value:
    """`x[index]`, with ints, slices, None, `...` and at most one tensor or list."""
    x, parts = _without_mask(x, _spell_out(index, x))
    spans: list[tuple[Any, Any, int]] = []
    shape: list[Any] = []
    lookup = None
    for part in parts:
        axis = len(spans)
        if part is None:
            shape.append(1)
        elif isinstance(part, builtins.slice):
            spans.append(_span(part, x.size(axis)))
            shape.append(spans[-1][1])
        elif isinstance(part, Value):
            lookup = part, len(shape)
            spans.append((0, x.size(axis), 1))
            shape.append(x.size(axis))
        else:
            spans.append((_position(part, x, axis), 1, 1))
    if spans:
        starts, counts, steps = zip(*spans, strict=True)
        x = flip(x, [axis for axis, step in enumerate(steps) if step < 0])
        x = x.slice(starts, counts, tuple(map(abs, steps)))
    if len(shape) != x.rank or None in parts:
        x = x.reshape(shape)
    if lookup is None:
        return x

    indices, axis = lookup[0].astype(INT64), lookup[1]
    indices = (indices < 0).where(indices + filled_with_size(indices, x.size(axis)), indices)
    return _take(x, indices, axis)


@operation
def strided_slice(x: Value, axes: Sequence[int], starts: Any, ends: Any, strides: Any) -> Value:
    """`start:end:stride` along each of `axes`."""
    bounds = list(map(to_sizes, (starts, ends, strides)))
    if any(len(each) != len(axes) for each in bounds):
        raise ShapeError(f"needs a start, an end and a stride for each of the axes {list(axes)}")
    index = [builtins.slice(None)] * x.rank
    for axis, *part in zip(axes, *bounds, strict=True):
        index[to_axis(axis, x)] = builtins.slice(*part)
    return getitem(x, tuple(index))


@operation
def slice(input: Value, axes: Sequence[int], starts: Any, ends: Any) -> Value:
    """`start:end` along each of `axes`."""
    return strided_slice(input, axes, starts, ends, [1] * len(axes))
