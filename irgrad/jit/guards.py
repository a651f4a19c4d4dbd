"""Tells whether the Python state that a recording read is still the same."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from itertools import chain
from operator import call, is_
from typing import Any

import numpy as np

from irgrad.jit.places import MISSING, Entry, Place, same

_BOUNDARY = (MISSING,)


class Guards:
    """The check runs on each call, so it is made of built-in functions that loop in C."""

    def __init__(self) -> None:
        self.readers: dict[Hashable, Callable[[], Any]] = {}
        self._collections: list[Iterable[Any]] = []
        self._expected: list[Any] = []
        self.objects: dict[int, Any] = {}
        """The outer objects by their ids, which stay their own as long as they are kept here."""

    def watch(self, place: Place) -> None:
        if isinstance(place, Entry):
            self.readers[place.key] = partial(place.mapping.get, place.name, MISSING)
        else:
            self.readers[place.key] = place.read

    def watch_items(self, collection: Iterable[Any]) -> None:
        """`collection` is a container, or a live view of one."""
        self._collections += [collection, _BOUNDARY]

    def watch_array(self, array: np.ndarray) -> None:
        self.readers[id(array)] = lambda: (array.shape, array.dtype, array.tobytes())

    def seal(self) -> None:
        """Takes the present state as the one to expect."""
        self._expected = self._read()

    def still_holding(self) -> "Guards":
        """New guards, for the single values that have not changed since `seal`."""
        kept = Guards()
        pairs = zip(self.readers.items(), self._expected, strict=False)
        kept.readers = {key: read for (key, read), value in pairs if same(read(), value)}
        kept.objects = self.objects
        kept.seal()
        return kept

    def _read(self) -> list[Any]:
        return [*map(call, self.readers.values()), *chain.from_iterable(self._collections)]

    def hold(self) -> bool:
        found, expected = self._read(), self._expected
        if len(found) != len(expected):
            return False
        if all(map(is_, found, expected)):
            return True
        if is_equal := all(map(same, found, expected)):
            self._expected = found
        return is_equal
