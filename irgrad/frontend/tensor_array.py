"""A list of tensors that a program writes and reads at indices known only when it runs."""

from __future__ import annotations

import numpy as np

from irgrad.dialects.core import DimOp, GatherOp, PadOp, ScatterSetOp
from irgrad.dialects.errors import BadIndexError, DTypeError, ShapeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import INT64, Shape, TensorSpec, common_shape
from irgrad.dialects.value import Value
from irgrad.frontend.open_region import OpenRegion
from irgrad.frontend.recorder import Recorder
from irgrad.frontend.static_recorder import StaticRecorder, retyped
from irgrad.frontend.tensor import Tensor


def with_entry(rows: Value, index: Value, entry: Value) -> Value:
    """`rows`, whose number is open, with `entry` at `index`. They grow by zeros to reach it."""
    emit, count = rows.emitter.emit, rows.size(0)
    if not entry.spec.is_static or entry.shape != rows.shape[1:]:
        # No size may shrink in the pad, so equal element counts here mean equal shapes.
        count = emit(DimOp, rows.reshape((count, *entry.sizes)), axis=0)
    length = count.maximum(index.maximum(0) + 1)  # a write into no rows would go unchecked
    grown = emit(PadOp, rows, start=(0,) * rows.rank, shape=(length, *entry.sizes))
    return emit(ScatterSetOp, grown, entry, index)


class TensorArray:
    """Entries of one type, held as one tensor whose first axis is open. It changes in place."""

    outline = "TensorArray"

    def __init__(self, recorder: StaticRecorder, dtype: np.dtype, home: OpenRegion | None) -> None:
        self.dtype, self._home = dtype, home
        self.rows: Tensor | None = None
        """None until the first write gives the shape of an entry."""
        self.length = self._zeros(recorder, TensorSpec((1,), INT64))

    def __repr__(self) -> str:
        shape = None if self.rows is None else self.rows.shape[1:]
        return f"TensorArray(entry_shape={shape}, dtype={self.dtype})"

    def _zeros(self, recorder: StaticRecorder, spec: TensorSpec) -> Tensor:
        """A tensor that dates from the array's creation, whichever region asks for it."""
        with recorder.outside():
            return recorder.wrap_in(self._home, recorder.empty(spec), "array")

    def entries(self, recorder: Recorder) -> Value:
        """The entries along a first axis."""
        if self.rows is None:
            raise BadIndexError(
                "the array is read ahead of any array_write, so its entries have no shape yet"
            )
        return recorder.read(self.rows)

    def _prepare(self, recorder: StaticRecorder, entry: TensorSpec) -> tuple[Tensor, Shape]:
        """The rows that are to take `entry`, and all that is then known of its shape."""
        recorder.find(self.length)
        if entry.dtype != self.dtype:
            raise DTypeError(f"the array holds {self.dtype}, but is given {entry}")
        if self.rows is None:
            self.rows = self._zeros(recorder, entry.with_shape((OPEN, *entry.shape)))
        if (shape := common_shape(own := self.rows.spec.shape[1:], entry.shape)) is None:
            raise ShapeError(
                f"the entries of an array have one shape, here {list(own)}, but it is given {entry}"
            )
        return self.rows, shape

    def read(self, recorder: StaticRecorder, index: Value) -> Value:
        return recorder.emit(GatherOp, self.entries(recorder), index)

    def write(self, recorder: StaticRecorder, index: Value, x: Tensor) -> None:
        entry = recorder.read(x)
        rows, shape = self._prepare(recorder, entry.spec)
        entry = retyped(entry, entry.spec.with_shape(shape))
        self._set(recorder, rows, with_entry(recorder.read(rows), index, entry), x)

    def assign(self, recorder: StaticRecorder, other: TensorArray) -> None:
        """Takes on the entries of another array."""
        if other is self:
            return
        if other.rows is not None:
            value = other.entries(recorder)
            rows, _ = self._prepare(recorder, value.spec.with_shape(value.shape[1:]))
            self._set(recorder, rows, value, other.rows)
        elif self.rows is not None:
            self._set(recorder, self.rows, recorder.empty(self.rows.spec), self.rows)

    def _set(self, recorder: StaticRecorder, rows: Tensor, value: Value, source: Tensor) -> None:
        recorder.rebind(rows, value)
        recorder.rebind(self.length, value.size(0).reshape((1,)))
        rows.stop_gradient &= source.stop_gradient
