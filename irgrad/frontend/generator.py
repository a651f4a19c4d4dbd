"""Counter-based random generators: the process's, and those of programs with a `random_seed`."""

import operator
import os

import numpy as np

from irgrad_runtime.forks import fork_safe_lock

_lock = fork_safe_lock()


def state_array(seed: int, count: int = 0) -> np.ndarray:
    """A seed and a count as `core.random_bits` takes them."""
    return np.array([seed % 2**64, count % 2**64], np.uint64).view(np.int64)


class Generator:
    """A seed, and a count of the draws so far."""

    def __init__(self, seed: int) -> None:
        self.seed, self._count = seed, 0

    def reserve_draws(self, draws: int) -> np.ndarray:
        """The state for a run that makes `draws` draws. The next run's draws come after them."""
        with _lock:
            self._count += draws
            return state_array(self.seed, self._count - draws)

    def get_state(self) -> np.ndarray:
        """The seed and the count, as a checkpoint holds them."""
        return self.reserve_draws(0)

    def set_state(self, state: np.ndarray) -> None:
        """Goes on from a state that `get_state` gave."""
        with _lock:
            self.seed, self._count = state.view(np.uint64).tolist()


process_generator = Generator(int.from_bytes(os.urandom(8)))


def seed(seed: int) -> None:
    """Restarts the process's random numbers. The same seed gives the same draws."""
    process_generator.set_state(state_array(operator.index(seed)))
