"""The scratch memory of steps. All steps share it, so many need only as much as the largest."""

from weakref import WeakValueDictionary

import numpy as np

from irgrad_runtime import abi
from irgrad_runtime.memory import aligned_empty


class Arenas(list[np.ndarray]):
    """The idle ones. A call takes one, and appends it again when it is done."""

    def take(self, size: int) -> np.ndarray:
        try:
            if len(arena := self.pop()) >= abi.ARENA_HEADER + size:
                return arena
            del arena  # so that the old one and the new one are never held together
        except IndexError:
            pass
        return aligned_empty((abi.ARENA_HEADER + size,), np.dtype("uint8"))


_shared: WeakValueDictionary[None, Arenas] = WeakValueDictionary()


def shared_arenas() -> Arenas:
    """They are freed along with the last step that holds them."""
    return _shared.setdefault(None, Arenas())
