"""Functions of ragged tensors. They work on the packed rows."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from irgrad.dialects.core import GatherOp, ScatterAddOp, check_index
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.ragged import with_offsets
from irgrad.dialects.specs import INT32, INT64, require_kind
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.lod_tensor import require_offsets
from irgrad.frontend.ragged import find_offsets
from irgrad.frontend.recording import constant_operation, operation
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.tensor.creation import full
from irgrad.tensor.indexing import gather
from irgrad.tensor.manipulation import flatten, narrow, stack
from irgrad.tensor.ordering import argsort, cumsum
from irgrad.tensor.promotion import constant
from irgrad.tensor.segments import (
    across_rows,
    reduce_segments,
    require_one_each,
    softmax_segments,
)
from irgrad.tensor.sizes import count_up_to, to_size
from irgrad_runtime.forks import cached_property

__all__ = [
    "lod_rank_table",
    "lod_reset",
    "sequence_expand",
    "sequence_first_step",
    "sequence_last_step",
    "sequence_pad",
    "sequence_pool",
    "sequence_softmax",
    "sequence_unpad",
    "shrink_memory",
]


class _Sequences:
    """What follows from the offsets that cut `rows` rows into sequences."""

    def __init__(self, offsets: Value, rows: Any) -> None:
        self.offsets, self.rows, self.count = offsets, rows, offsets.size(0) - 1
        self.starts, self.ends = (narrow(offsets, 0, first, self.count) for first in (0, 1))
        self.lengths = self.ends - self.starts

    @staticmethod
    def of(x: Value) -> "_Sequences":
        if (offsets := _offsets(x)) is None:
            raise ShapeError(
                f"needs a ragged tensor, but {x.spec} has no offsets: declare its input with "
                "lod_level=1, or give it offsets with lod_reset"
            )
        return _Sequences(offsets, x.size(0))

    @staticmethod
    def with_lengths(lengths: Value) -> "_Sequences":
        return _Sequences(cumsum(lengths).pad((1,), (0,)), lengths.sum())

    @cached_property
    def ids(self) -> Value:
        """Each row's sequence, which is the number of sequences that end before it."""
        ones = self.ends.full_like(1, INT32)
        ended = ones.emitter.emit(ScatterAddOp, ones, self.ends, shape=(self.rows + 1,))
        return cumsum(narrow(ended, 0, 0, self.rows), dtype=INT32).astype(INT64)

    @property
    def steps(self) -> Value:
        """Each row's position in its sequence."""
        return self.ids.positions(0) - gather(self.starts, self.ids)


def _offsets(x: Value) -> Value | None:
    recorder = cast(StaticRecorder, x.emitter)
    found = find_offsets(recorder, x.ref)
    return None if found is None else recorder.value(found)


def _with_rows(x: Value, count: Any) -> Value:
    """`x` with `count` as the size of its first axis. The run fails if it has another."""
    if not x.rank:
        raise ShapeError(f"needs a tensor with rows, but gets {x.spec}")
    return x.reshape((count, *x.sizes[1:]))


@operation
def lod_reset(x: Value, y: Value | None = None, target_lod: Sequence[int] | None = None) -> Value:
    """`x` with the offsets of a ragged `y`, or else those listed in `y` or in `target_lod`."""
    if (y is None) == (target_lod is None):
        raise ShapeError("needs either y or target_lod")
    if y is not None:
        offsets = _offsets(y)
        return with_offsets(x, flatten(y) if offsets is None else offsets)
    listed = np.asarray(target_lod)
    require_offsets(listed, x.shape[0] if x.rank and isinstance(x.shape[0], int) else None)
    return with_offsets(x, constant(listed))


_POOLS = ("average", "sum", "sqrt", "max", "min", "first", "last")


@operation
def sequence_pool(
    input: Value, pool_type: str, is_test: bool = False, pad_value: float = 0.0
) -> Value:
    """One row for each sequence: its average, sum, max, min, first or last.

    "sqrt" divides the sum by the root of the length. An empty sequence gives `pad_value`.
    """
    require_choice("pool_type", kind := pool_type.lower(), _POOLS)
    parts = _Sequences.of(input)
    if kind in ("first", "last"):
        rest = (0,) * (input.rank - 1)
        table = input.pad((1, *rest), (1, *rest))  # an empty sequence may point past either end
        pooled = gather(table, parts.starts + 1 if kind == "first" else parts.ends)
    else:
        reduction = kind if kind in ("max", "min") else "sum"
        pooled = reduce_segments(input, parts.ids, parts.count, reduction)
    if kind in ("average", "sqrt"):
        lengths = parts.lengths.maximum(1).astype(input.dtype)
        pooled /= across_rows(lengths.sqrt() if kind == "sqrt" else lengths, pooled)
    return across_rows(parts.lengths > 0, pooled).where(pooled, pad_value)


@operation
def sequence_first_step(input: Value) -> Value:
    """The first row of each sequence, or zeros for an empty one."""
    return sequence_pool(input, "first")


@operation
def sequence_last_step(input: Value) -> Value:
    """The last row of each sequence, or zeros for an empty one."""
    return sequence_pool(input, "last")


@operation
def sequence_softmax(input: Value, use_cudnn: bool = False) -> Value:
    """The softmax of each column, within each sequence."""
    parts = _Sequences.of(input)
    return softmax_segments(input, parts.ids, parts.count)


@operation
def sequence_expand(x: Value, y: Value, ref_level: int = -1) -> Value:
    """Repeats each sequence of `x` once for each row in the matching sequence of `y`.

    If `x` is not ragged, its rows are repeated, and the result has the offsets of `y`.
    """
    require_choice("ref_level", ref_level, (-1, 0))
    repeats = _Sequences.of(y)
    if _offsets(x) is None:
        return gather(_with_rows(x, repeats.count), repeats.ids)
    parts = _Sequences.of(x)
    starts, lengths = (
        gather(_with_rows(each, repeats.count), repeats.ids)
        for each in (parts.starts, parts.lengths)
    )
    copies = _Sequences.with_lengths(lengths)
    return with_offsets(gather(x, gather(starts, copies.ids) + copies.steps), copies.offsets)


@operation
def sequence_pad(x: Value, pad_value: Any, maxlen: Any = None) -> tuple[Value, Value]:
    """The sequences as `[count, maxlen, ...]`, filled up with `pad_value`, and their lengths.

    `maxlen` is by default the longest length. A sequence that is longer fails the run.
    """
    parts = _Sequences.of(x)
    width = count_up_to(parts.lengths) if maxlen is None else to_size(maxlen)
    places = parts.ids * filled_with_size(parts.ids, width) + check_index(parts.steps, width)
    padded = reduce_segments(x, places, parts.count * width, "sum")
    padded = padded.reshape((parts.count, width, *x.sizes[1:]))
    fill = pad_value if isinstance(pad_value, Value) else full([], pad_value, x.dtype)
    fill = fill.reshape(()) if fill.spec.count == 1 else fill
    is_real = padded.positions(1) < across_rows(parts.lengths, padded)
    return is_real.where(padded, fill.broadcast_like(padded)), parts.lengths


@operation
def sequence_unpad(x: Value, length: Value) -> Value:
    """The first `length[i]` rows of each `x[i]`, packed into a ragged tensor."""
    if x.rank < 2:
        raise ShapeError(f"needs a tensor of the shape [count, maxlen, ...], but gets {x.spec}")
    require_one_each(length := flatten(length), x)
    width = x.size(1)
    parts = _Sequences.with_lengths(check_index(_with_rows(length, x.size(0)), width + 1))
    places = parts.ids * filled_with_size(parts.ids, width) + parts.steps
    return with_offsets(gather(flatten(x, 0, 1), places), parts.offsets)


@constant_operation
def offsets_of(x: Value) -> Value:
    return _Sequences.of(x).offsets


@operation
def nearby_rows(x: Value, first: int, count: int) -> Value:
    """`[rows, count, ...]`: those from `first` after each row, and zeros outside its sequence."""
    parts, grid = _Sequences.of(x), full([x.size(0), count], 0, INT64)
    starts, ends = (across_rows(gather(at, parts.ids), grid) for at in (parts.starts, parts.ends))
    sources = grid.positions(0) + grid.positions(1) + first
    is_inside = (sources >= starts) & (sources < ends)
    rows = x.emitter.emit(GatherOp, x, is_inside.where(sources, 0))
    return spread(is_inside, tuple(range(2, rows.rank)), rows).where(rows, 0)


@constant_operation
def lod_rank_table(x: Value, level: int = 0) -> Value:
    """A row `(index, length)` for each sequence, longest first. Ties keep their order."""
    require_choice("level", level, (0,))
    lengths = _Sequences.of(x).lengths
    order = argsort(lengths, descending=True)
    return stack([order, gather(lengths, order)], 1)


@operation
def shrink_memory(x: Value, i: Any, table: Value) -> Value:
    """The first rows of `x`: one for each sequence in the rank `table` that is longer than `i`."""
    require_kind(table.spec, "i")
    if table.shape[1:] != (2,):
        raise ShapeError(f"needs a table from lod_rank_table, but gets {table.spec}")
    lengths = narrow(table, 1, 1, 1)
    is_running = lengths > filled_with_size(lengths, to_size(i))
    return narrow(x, 0, 0, is_running.astype(INT64).sum())
