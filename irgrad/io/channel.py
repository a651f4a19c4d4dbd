"""Carries tasks to a worker, and batches back."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from irgrad.io.batches import are_alike, map_fields, stacked

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_MIN_SHARED_BYTES = 1 << 14
"""Smaller arrays are quicker through the pipe."""


def shared_files(count: int) -> list[int]:
    """Files in memory. They have no name, so they go with the last process that holds them."""
    if not hasattr(os, "memfd_create"):
        return []
    return [os.memfd_create("irgrad-batch") for _ in range(count)]


@dataclass
class _Shared:
    """Stands for an array in a shared file. Until it is sent, `parts` hold its elements."""

    shape: tuple[int, ...]
    dtype: np.dtype
    parts: Sequence[np.ndarray] = ()


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.ravel().view(np.uint8).data


class Channel:
    """One end. Both ends take the shared `files` in turn, one for each batch with large arrays.

    The files are reused, which spares the page faults of fresh shared memory. Without any, large
    arrays go through the pipe as all else does.
    """

    def __init__(self, pipe: Connection, files: list[int]) -> None:
        self.pipe, self._files, self._turns = pipe, files, cycle(files)

    def stack(self, items: Sequence[Any]) -> Any:
        """As `stacked`, for a batch to send. Large samples are joined as they are written."""
        if self._files and are_alike(items, _MIN_SHARED_BYTES):
            return _Shared((len(items), *items[0].shape), items[0].dtype, items)
        return stacked(items)

    def send_batch(self, batch: Any) -> None:
        """If it raises, the channel can carry no more large arrays."""
        parts: list[np.ndarray] = []

        def stow(field: Any) -> Any:
            if self._files and are_alike([field], _MIN_SHARED_BYTES):
                field = _Shared(field.shape, field.dtype, [field])
            if not isinstance(field, _Shared):
                return field
            parts.extend(field.parts)
            return _Shared(field.shape, field.dtype)

        outline = map_fields(stow, batch)
        if parts:
            with open(next(self._turns), "wb", closefd=False) as stream:
                stream.seek(0)
                stream.writelines(map(_bytes_of, parts))
        self.pipe.send((outline, bool(parts)))

    def receive_batch(self) -> Any:
        outline, is_shared = self.pipe.recv()
        if not is_shared:
            return outline

        def unstow(field: Any) -> Any:
            if isinstance(field, _Shared):
                field = np.empty(field.shape, field.dtype)
                stream.readinto(_bytes_of(field))
            return field

        with open(next(self._turns), "rb", closefd=False) as stream:
            stream.seek(0)
            return map_fields(unstow, outline)

    def close(self) -> None:
        self.pipe.close()
        while self._files:
            os.close(self._files.pop())
