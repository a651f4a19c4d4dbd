"""Reads and restores the state of the process's random numbers."""

import os
from typing import Any, Self

import numpy as np

from irgrad.frontend import generator
from irgrad.frontend.generator import process_generator
from irgrad.frontend.places import to_place

__all__ = ["Generator", "get_rng_state", "set_rng_state"]


class Generator:
    """A handle on the process's generator, which serves every device."""

    def __init__(self, device: Any = None) -> None:
        to_place(device)

    def manual_seed(self, seed: int) -> Self:
        """As `irgrad.seed`."""
        generator.seed(seed)
        return self

    def seed(self) -> int:
        """Restarts from a seed that the system makes up, and returns that."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The last seed."""
        return process_generator.seed

    def get_state(self) -> np.ndarray:
        """The seed and the count of draws so far, as an array that `irgrad.save` can store."""
        return process_generator.get_state()

    def set_state(self, state: Any) -> None:
        """Goes on from what `get_state` gave."""
        if (array := np.array(state)).shape != (2,) or array.dtype != np.int64:
            raise ValueError(f"a random state is two int64 numbers, but this is {state!r}")
        process_generator.set_state(array)


def get_rng_state(device: Any = None) -> list[np.ndarray]:
    """A list that holds the state of the one generator."""
    return [Generator(device).get_state()]


def set_rng_state(state_list: Any, device: Any = None) -> None:
    """Goes on from what `get_rng_state` gave."""
    if len(state_list) != 1:
        raise ValueError(f"set_rng_state needs a list of one state, but gets {len(state_list)}")
    Generator(device).set_state(state_list[0])
