"""Times the launches of a step. Its native half is `timing.ll`."""

import ctypes
import time
import warnings
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from irgrad_runtime import jit

MAX_LAUNCHES = 1 << 20
"""How many launches of one call are timed. Rows that are never written take no memory."""


def now() -> int:
    """Nanoseconds on the clock that launches are timed by."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


@cache
def _library() -> Any:
    source = files(__package__).joinpath("timing.ll").read_text()
    return jit.load_source(source, "timed_launch")


class Timer:
    """Its `runtime` stands for `inner` in one call, and notes `watched` at each launch."""

    def __init__(self, inner: ctypes.c_void_p, watched: np.ndarray) -> None:
        self._watched = watched
        self._rows = np.empty((MAX_LAUNCHES, 4 + len(watched)), np.int64)
        clock = _library()["timed_launch"], inner.value, time.CLOCK_MONOTONIC
        log = watched.ctypes.data, len(watched), self._rows.ctypes.data, len(self._rows), 0
        self._words = np.array([*clock, *log], np.uint64)
        self.runtime = ctypes.c_void_p(self._words.ctypes.data)

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The start and end of each launch in nanoseconds, and the watched words at that time."""
        if (count := int(self._words[-1])) > len(self._rows):
            message = f"only the first {len(self._rows)} of a run's {count} launches were timed"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        rows = self._rows[:count]
        return rows[:, 0:4:2] * 10**9 + rows[:, 1:4:2], rows[:, 4:]
