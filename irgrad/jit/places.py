"""The places in which Python keeps state: closure cells, entries of dicts, and whole containers."""

from collections.abc import Hashable
from types import CellType
from typing import Any, Protocol

import numpy as np

MISSING: Any = type("Missing", (), {})()
"""What a place holds while it has no value."""
PLAIN = (bool, int, float, complex, str, bytes, range, np.generic, np.dtype, type(None))
"""The types whose objects never change, and count by their value."""


def same(left: Any, right: Any) -> bool:
    """Whether one can stand for the other. Unlike `==`, it tells 1 from 1.0 and 0.0 from -0.0."""
    if left is right or type(left) is not type(right):
        return left is right
    if type(left) is tuple:
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, float | complex | np.inexact):
        return repr(left) == repr(right)
    return isinstance(left, PLAIN) and bool(left == right)


class Place(Protocol):
    @property
    def key(self) -> Hashable: ...
    def read(self) -> Any: ...
    def write(self, value: Any) -> None: ...


class Cell:
    def __init__(self, cell: CellType) -> None:
        self.cell, self.key = cell, id(cell)

    def read(self) -> Any:
        try:
            return self.cell.cell_contents
        except ValueError:
            return MISSING

    def write(self, value: Any) -> None:
        self.cell.cell_contents = value
        if value is MISSING:
            del self.cell.cell_contents


class Entry:
    """An item of a dict, or of the dict of another object. A global is one, or an attribute."""

    def __init__(self, owner: Any, name: Hashable) -> None:
        self.mapping = owner if type(owner) is dict else vars(owner)
        # Each `vars` of a class is a new view.
        self.name, self.key = name, (id(owner if isinstance(owner, type) else self.mapping), name)

    def read(self) -> Any:
        return self.mapping.get(self.name, MISSING)

    def write(self, value: Any) -> None:
        self.mapping[self.name] = value
        if value is MISSING:
            del self.mapping[self.name]


class Member:
    """An attribute that no dict holds."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name, self.key = owner, name, (id(owner), name)

    def read(self) -> Any:
        return getattr(self.owner, self.name, MISSING)

    def write(self, value: Any) -> None:
        setattr(self.owner, self.name, value)


class Contents:
    """All that a list or a dict holds."""

    def __init__(self, container: list[Any] | dict[Any, Any]) -> None:
        self.container, self.key = container, id(container)

    def read(self) -> Any:
        return (list if isinstance(self.container, list) else dict)(self.container)

    def write(self, value: Any) -> None:
        if isinstance(self.container, list):
            self.container[:] = value
        else:
            self.container.clear()
            self.container.update(value)


def is_unchanged(place: Place, before: Any, after: Any) -> bool:
    if not isinstance(place, Contents):
        return same(before, after)
    return same(*(tuple(x.items() if isinstance(x, dict) else x) for x in (before, after)))
