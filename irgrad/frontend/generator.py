"""The state of the process's counter-based random generator: a seed, and a count of draws."""

import operator
import os
import threading

import numpy as np

_lock = threading.Lock()
_seed, _count = int.from_bytes(os.urandom(8)), 0


def seed(seed: int) -> None:
    """Restarts the random numbers. The same seed gives the same draws."""
    global _seed, _count
    with _lock:
        _seed, _count = operator.index(seed), 0


def state_array(seed: int, count: int = 0) -> np.ndarray:
    """A seed and a count as `core.random_bits` takes them."""
    return np.array([seed % 2**64, count % 2**64], np.uint64).view(np.int64)


def reserve_draws(draws: int) -> np.ndarray:
    """The state for a run that makes `draws` draws. The next run's draws come after them."""
    global _count
    with _lock:
        _count += draws
        return state_array(_seed, _count - draws)


def get_state() -> np.ndarray:
    """The seed and the count, as a checkpoint holds them."""
    return reserve_draws(0)


def set_state(state: np.ndarray) -> None:
    """Goes on from a state that `get_state` gave."""
    global _seed, _count
    with _lock:
        _seed, _count = state.view(np.uint64).tolist()
