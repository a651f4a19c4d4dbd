"""Slices, lookups by index, and `x[...]`."""

import builtins
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from irgrad.dialects.core import GatherOp
from irgrad.dialects.errors import BadIndexError, ShapeError
from irgrad.dialects.specs import INT64, require_kind
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.tensor.manipulation import flip, moveaxis
from irgrad.tensor.promotion import constant
from irgrad.tensor.sizes import filled_with_size, larger, smaller, to_axis, to_size, to_sizes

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


def _spell_out(index: Any, x: Value) -> list[Any]:
    """One entry for each axis of `x`, and a None for each new axis."""
    parts = [
        constant(np.asarray(part)) if isinstance(part, list | np.ndarray) else part
        for part in (index if isinstance(index, tuple) else (index,))
    ]
    lookups = [part for part in parts if isinstance(part, Value)]
    if len(lookups) > 1 or any(isinstance(part, bool) for part in parts):
        raise NotImplementedError("an index may hold one integer tensor or list, and no boolean")
    for lookup in lookups:
        require_kind(lookup.spec, "iu")
    if Ellipsis not in parts:
        parts.append(Ellipsis)
    left = x.rank - sum(part is not None and part is not Ellipsis for part in parts)
    if left < 0 or parts.count(Ellipsis) > 1:
        raise BadIndexError(f"too many indices for {x.spec}")
    at = parts.index(Ellipsis)
    return [*parts[:at], *[builtins.slice(None)] * left, *parts[at + 1 :]]


@operation
def getitem(x: Value, index: Any) -> Value:
    """`x[index]`, with ints, slices, None, `...` and at most one integer tensor or list."""
    parts = _spell_out(index, x)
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
