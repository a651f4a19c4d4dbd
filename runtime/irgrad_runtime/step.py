"""A compiled step, loaded and ready to call on NumPy arrays."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np

from irgrad_runtime import abi, jit
from irgrad_runtime.arenas import shared_arenas
from irgrad_runtime.memory import aligned_copy
from irgrad_runtime.pool import get_pool
from irgrad_runtime.timing import Timer

SHORT_STEP_BYTES = 1 << 17
"""A step that touches less than this is over in some tens of microseconds."""


class CheckFailed(Exception):
    """A step met a bad index, and wrote no parameter. Launches and checks count from 0."""

    def __init__(self, launch: int, check: int, index: int, limit: int) -> None:
        super().__init__(launch, check, index, limit)
        self.launch, self.check, self.index, self.limit = launch, check, index, limit

    @classmethod
    def read(cls, status: int, arena: np.ndarray) -> "CheckFailed":
        check, index, limit = arena[:24].view(np.int64).tolist()
        return cls(status - 1, check - 1, index, limit)


@dataclass(frozen=True)
class Extents:
    """All of a call that depends on the shapes of its inputs."""

    sizes: np.ndarray
    arena_bytes: int
    results: Sequence[tuple[tuple[int, ...], np.dtype]]
    touched_bytes: int
    allocate: Callable[[tuple[int, ...], np.dtype], np.ndarray] = np.empty


class Step:
    """Many threads may call it at once: each borrows an arena of its own."""

    def __init__(self, code: bytes, constants: Sequence[np.ndarray]) -> None:
        self._pool = get_pool()
        self._library = jit.load(code, abi.ENTRY)
        self._entry = ctypes.c_void_p(self._library[abi.ENTRY])
        self._constants = tuple(map(aligned_copy, constants))
        self._arenas = shared_arenas()

    def __call__(
        self,
        extents: Extents,
        inputs: Sequence[np.ndarray],
        parameters: Sequence[np.ndarray],
        made: list[Any] | None = None,
        runtime: ctypes.c_void_p | None = None,
    ) -> list[np.ndarray]:
        """It trusts that shapes and dtypes are right, and that `parameters` are contiguous.

        `made` gets the results before they are filled. Python sees a Ctrl-C only as the step
        returns, and they would then be lost.
        """
        arena = self._arenas.take(extents.arena_bytes)
        results = [*starmap(extents.allocate, extents.results)]
        if made is not None:
            made += results
        dense = map(np.ascontiguousarray, inputs)
        buffers = (arena, extents.sizes, *dense, *parameters, *self._constants, *results)
        pool = self._pool
        call = pool.call_short_step if extents.touched_bytes < SHORT_STEP_BYTES else pool.call_step
        try:
            if failed := call(self._entry, runtime or pool.runtime, buffers):
                raise CheckFailed.read(failed, arena)
        finally:
            self._arenas.append(arena)
        return results

    def run_timed(
        self, extents: Extents, inputs: Sequence[np.ndarray], parameters: Sequence[np.ndarray]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The results of a call, and for each launch its start, end and number, and the symbols."""
        timer = Timer(self._pool.runtime, extents.sizes)
        results = self(extents, inputs, parameters, runtime=timer.runtime)
        times, symbols = timer.read()
        return results, np.column_stack([times, np.arange(len(times)), symbols])
