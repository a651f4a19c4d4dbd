"""Works out which elements a NumPy-style index selects.

Its ints, slices and new axes cut a window out of the tensor. Its arrays then look up rows in a
table, which is the window with the axes that they index merged at the front.
"""

import operator
from typing import Any

import numpy as np

from irgrad.dialects.core import ScatterAddOp
from irgrad.dialects.core.logic import check_index
from irgrad.dialects.core.shaping import PadOp
from irgrad.dialects.errors import BadIndexError, DTypeError, ShapeError
from irgrad.dialects.specs import BOOL, INT64, TensorSpec, common_shape, require_kind
from irgrad.dialects.value import Value, broadcast_together, filled_with_size, same_sizes
from irgrad.frontend.varying import Varying
from irgrad.tensor.manipulation import flatten, flip, moveaxis, stack
from irgrad.tensor.ordering import cumsum
from irgrad.tensor.promotion import constant
from irgrad.tensor.sizes import larger, product, smaller, to_size
from irgrad_runtime.forks import cached_property


def true_positions(mask: Value) -> Value:
    """The row-major position of each true element."""
    flags = flatten(mask)
    places = flags.where(cumsum(flags), 0)  # the false elements go to a spare first place
    table = mask.emitter.emit(ScatterAddOp, flags.positions(0), places, shape=(flags.size(0) + 1,))
    return table.slice((1,), (flags.astype(INT64).sum(),))


def position_from_front(position: Any, size: Any) -> Any:
    """A position that counts from the end if it is negative."""
    if isinstance(position, Value):
        is_negative = larger(smaller(-position, 1), 0)  # as a size, so that it stays symbolic
        return position + is_negative * size
    return size + position if position < 0 else position


def _span(part: slice, size: Any) -> tuple[Any, Any, int]:
    """The start, count and step that `part` takes. A negative step is for the reversed axis."""
    step = 1 if part.step is None else operator.index(part.step)
    if step == 0:
        raise ShapeError("the step of a slice must not be 0")

    def bound(given: Any, default: Any) -> Any:
        if given is None:
            return default
        position = position_from_front(to_size(given), size)
        return smaller(larger(position if step > 0 else size - 1 - position, 0), size)

    start, stop = bound(part.start, 0), bound(part.stop, size)
    length = stop if part.start is None else larger(stop - start, 0)
    return start, length if abs(step) == 1 else (length + (abs(step) - 1)) // abs(step), step


def require_in_range(index: int, spec: TensorSpec, axis: int) -> None:
    size = spec.shape[axis]
    if isinstance(size, int) and not -size <= index < size:
        raise BadIndexError(f"index {index} is out of range for axis {axis} of {spec}")


def holds_values(items: Any) -> bool:
    """Whether there is a tensor among nested lists."""
    if isinstance(items, list | tuple):
        return any(map(holds_values, items))
    return isinstance(items, Value)


def joined(items: Any) -> Value:
    """Nested lists of tensors and numbers as one tensor."""
    if not isinstance(items, list | tuple):
        return items if isinstance(items, Value) else constant(np.asarray(items))
    pieces = list(map(joined, items))
    dtype = np.result_type(*(piece.dtype for piece in pieces))
    return stack([piece.astype(dtype) for piece in pieces])


def _entry(part: Any) -> Any:
    """One part of an index as None, `...`, a slice, an int, an array or a value."""
    if part is None or part is Ellipsis or type(part) in (int, slice, Varying):
        return part
    if holds_values(part):
        require_kind((indices := joined(part)).spec, "iub")
        return indices
    array = np.asarray(part)
    if not array.size and not isinstance(part, np.ndarray):
        return array.astype(INT64)
    if array.dtype.kind not in "iub":
        given = TensorSpec.of(array) if array.ndim else type(part).__name__
        raise DTypeError(f"an index needs integers, booleans or slices, but gets {given}")
    return array if array.ndim or array.dtype == BOOL else int(array)


def _is_array(part: Any) -> bool:
    return isinstance(part, Value | np.ndarray)


def _axes_used(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    return len(part.shape) if _is_array(part) and part.dtype == BOOL else 1


class Selection:
    """The elements of `x` that `index` selects."""

    def __init__(self, x: Value, index: Any) -> None:
        self._x = x
        self._spans: list[tuple[Any, Any, int]] = []
        self.sizes: tuple[Any, ...] = ()
        """Those of the window, in which the axes under each mask are merged."""
        self.lookups: dict[int, Value] = {}
        """The integers, or the flat mask, for some axes of the window."""

        parts = list(index) if isinstance(index, tuple) else [index]
        if parts and isinstance(parts[0], Varying):  # a row that changes from step to step
            parts[0] = parts[0].value
        parts = list(map(_entry, parts))
        ellipses = sum(part is Ellipsis for part in parts)
        left = x.rank - sum(map(_axes_used, parts))
        if left < 0 or ellipses > 1:
            raise BadIndexError(f"too many indices for {x.spec}")
        for part in parts if ellipses else [*parts, Ellipsis]:
            if part is Ellipsis:
                self.sizes += tuple(self._take_whole(left))
            else:
                self._add(part)

    def _take_whole(self, count: int) -> list[Any]:
        """Keeps all of the next `count` axes of `x`, and returns their sizes."""
        sizes = [self._x.size(len(self._spans) + at) for at in range(count)]
        self._spans += [(0, size, 1) for size in sizes]
        return sizes

    def _add(self, part: Any) -> None:
        x, axis = self._x, len(self._spans)
        if part is None:
            self.sizes += (1,)
        elif isinstance(part, slice):
            self._spans.append(_span(part, x.size(axis)))
            self.sizes += (self._spans[-1][1],)
        elif isinstance(part, Varying):
            self._spans.append((part.size, 1, 1))
        elif isinstance(part, int):
            require_in_range(part, x.spec, axis)
            self._spans.append((position_from_front(part, x.size(axis)), 1, 1))
        else:
            lookup = self._flat_mask(part, axis) if part.dtype == BOOL else self._ints(part, axis)
            self.lookups[len(self.sizes)] = lookup
            self.sizes += (product(self._take_whole(_axes_used(part))),)

    def _ints(self, indices: Value | np.ndarray, axis: int) -> Value:
        if isinstance(indices, Value):
            return indices.astype(INT64)
        for extreme in (indices.min(), indices.max()) if indices.size else ():
            require_in_range(int(extreme), self._x.spec, axis)
        return constant(indices.astype(INT64))

    def _flat_mask(self, mask: Value | np.ndarray, axis: int) -> Value:
        """A mask as a vector. One that is known becomes its true positions, whose count is too."""
        x, stop = self._x, axis + len(mask.shape)
        if common_shape(x.shape[axis:stop], mask.shape) is None:
            spec = TensorSpec(mask.shape, BOOL)
            raise BadIndexError(f"the mask {spec} does not fit axis {axis} of {x.spec}")
        if isinstance(mask, np.ndarray):
            if x.shape[axis:stop] == mask.shape:
                return constant(np.flatnonzero(mask))
            mask = constant(mask)
        # This fails the run if open sizes differ.
        return flatten(mask & x.emitter.full(x.sizes[axis:stop], True, BOOL))

    @cached_property
    def rows(self) -> Value:
        """The rows of the table that are looked up."""
        lookups = (true_positions(x) if x.dtype == BOOL else x for x in self.lookups.values())
        rows = None
        for axis, indices in zip(self.lookups, broadcast_together(*lookups), strict=True):
            size = filled_with_size(indices, self.sizes[axis])
            indices = (indices < 0).where(indices + size, indices)
            if len(self.lookups) > 1:  # or a bad index could pass as one in the next row
                indices = check_index(indices, self.sizes[axis])
            rows = indices if rows is None else rows * size + indices
        assert rows is not None
        return rows

    @property
    def place(self) -> int:
        """Where the axes of the arrays go: in their place if they are neighbours, or else first.

        As in Paddle, and unlike NumPy, a single integer does not count as an array.
        """
        arrays = [axis for axis, indices in self.lookups.items() if indices.rank]
        others = [axis for axis in range(len(self.sizes)) if axis not in self.lookups]
        places = {sum(other < axis for other in others) for axis in arrays}
        return places.pop() if len(places) == 1 else 0

    @property
    def row_axes(self) -> range:
        """Where the axes of `rows` are in the result."""
        return range(self.place, self.place + self.rows.rank)

    def _reversed(self, x: Value) -> Value:
        return flip(x, [axis for axis, (_, _, step) in enumerate(self._spans) if step < 0])

    @cached_property
    def _bounds(self) -> tuple[tuple[Any, ...], ...]:
        """The starts, counts and steps of the window, along axes that are already reversed."""
        spans = [(start, count, abs(step)) for start, count, step in self._spans]
        return tuple(zip(*spans, strict=True)) or ((), (), ())

    def _is_whole(self) -> bool:
        return same_sizes(self._bounds[1], self._x.sizes) and all(
            isinstance(start, int) and start == 0 for start in self._bounds[0]
        )

    def window(self) -> Value:
        """What the ints, slices and new axes select."""
        x = self._reversed(self._x)
        return _reshaped(x.slice(*self._bounds) if x.rank else x, self.sizes)

    def with_window(self, window: Value) -> Value:
        """`x` with `window` in the place of its own."""
        start, counts, step = self._bounds
        window = window.reshape(counts)
        if self._is_whole():
            return self._reversed(window)

        def padded(inner: Value) -> Value:
            outer = inner.emitter.emit(PadOp, inner, start=start, shape=self._x.sizes, step=step)
            return self._reversed(outer)

        return padded(window.full_like(True, BOOL)).where(padded(window), self._x)

    def _table_sizes(self) -> tuple[list[Any], list[Any]]:
        others = [size for axis, size in enumerate(self.sizes) if axis not in self.lookups]
        return [self.sizes[axis] for axis in self.lookups], others

    def as_table(self, window: Value) -> Value:
        indexed, others = self._table_sizes()
        table = moveaxis(window, list(self.lookups), range(len(indexed)))
        return _reshaped(table, (product(indexed), *others))

    def from_table(self, table: Value) -> Value:
        indexed, others = self._table_sizes()
        window = _reshaped(table, (*indexed, *others))
        return moveaxis(window, range(len(indexed)), list(self.lookups))


def _reshaped(x: Value, sizes: tuple[Any, ...]) -> Value:
    """Emits no op where the shape stays."""
    return x if len(sizes) == x.rank and same_sizes(x.sizes, sizes) else x.reshape(sizes)
