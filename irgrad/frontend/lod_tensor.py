"""The arrays with offsets that a run takes and gives for ragged tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from irgrad.dialects.callers import caller_location
from irgrad.dialects.errors import ShapeError
from irgrad.frontend.places import Place, to_place

Levels = Sequence[Sequence[int] | np.ndarray]
"""One list of numbers for each level of nesting, of which irgrad has at most one."""


def _fault(message: str) -> ShapeError:
    return ShapeError(message).at(caller_location())


def _only_level(levels: Levels) -> np.ndarray:
    if len(levels) != 1 or (level := np.asarray(levels[0])).ndim != 1:
        raise _fault(f"needs one level of sequences, such as [[2, 3]], but gets {levels}")
    if level.size and level.dtype.kind not in "iu":
        raise _fault(f"offsets and lengths must be integers, but are {level}")
    return level.astype(np.int64)


def require_offsets(offsets: np.ndarray, rows: int | None) -> None:
    """`rows` is None where it is not known yet."""
    if not len(offsets) or offsets[0] != 0:
        raise _fault(f"offsets must start at 0, but are {offsets}")
    if (falls := offsets[1:] < offsets[:-1]).any():
        at = falls.argmax()
        raise _fault(
            f"offsets must not fall, but sequence {at} runs from {offsets[at]} to {offsets[at + 1]}"
        )
    if rows is not None and offsets[-1] != rows:
        raise _fault(f"the sequences hold {offsets[-1]} rows in all, but the tensor has {rows}")


class LoDTensor:
    """An array on the host, and maybe the offsets that cut its rows into sequences."""

    def __init__(self, rows: Any = (), offsets: np.ndarray | None = None) -> None:
        self.rows, self.offsets = np.asarray(rows), offsets

    def set(self, array: Any, place: Place | None = None) -> None:
        """Gives the tensor a copy of `array`. Its offsets go unless the rows are as many."""
        to_place(place)
        old, self.rows = self.rows, np.array(array)
        if old.shape[:1] != self.rows.shape[:1]:
            self.offsets = None

    def lod(self) -> list[list[int]]:
        """`[offsets]`, or `[]` for a tensor that is not ragged."""
        return [] if self.offsets is None else [self.offsets.tolist()]

    def set_lod(self, lod: Levels) -> None:
        """Sets `[offsets]`, which rise from 0 to the number of rows. `[]` removes them."""
        offsets = _only_level(lod) if len(lod) else None
        if offsets is not None:
            require_offsets(offsets, len(self.rows))
        self.offsets = offsets

    def recursive_sequence_lengths(self) -> list[list[int]]:
        """`[lengths]`, or `[]` for a tensor that is not ragged."""
        return [np.diff(level).tolist() for level in self.lod()]

    def set_recursive_sequence_lengths(self, recursive_sequence_lengths: Levels) -> None:
        """As `set_lod`, from `[lengths]`."""
        levels = recursive_sequence_lengths
        self.set_lod([np.append(0, _only_level(levels).cumsum())] if len(levels) else [])

    def shape(self) -> list[int]:
        """The shape of the packed rows."""
        return list(self.rows.shape)

    def numpy(self) -> np.ndarray:
        """A copy of the packed rows."""
        return self.rows.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.rows, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"LoDTensor({self.rows!r}, lod={self.lod()})"


def create_lod_tensor(
    data: Any, recursive_seq_lens: Levels, place: Place | None = None
) -> LoDTensor:
    """A copy of the packed rows `data`, cut into sequences of the lengths `[lengths]`.

    `data` may also be a list of sequences, in which each number becomes a row of its own.
    """
    if isinstance(data, list):
        if (lengths := list(map(len, data))) != _only_level(recursive_seq_lens).tolist():
            raise _fault(f"the sequences have the lengths {lengths}, not {recursive_seq_lens[0]}")
        rows = np.array([row for sequence in data for row in sequence])
        data = rows[:, None] if rows.ndim == 1 else rows
    tensor = LoDTensor()
    tensor.set(data, place)
    tensor.set_recursive_sequence_lengths(recursive_seq_lens)
    return tensor
