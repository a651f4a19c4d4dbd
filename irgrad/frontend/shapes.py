"""What a tensor's `shape` gives."""

import math
from collections.abc import Iterable
from typing import Any


class Size(list[Any]):
    """A shape. It is a list, but also equals the tuple of its sizes."""

    __slots__ = ()

    def numel(self) -> int:
        """The product of the sizes."""
        return math.prod(self)

    def __eq__(self, other: object) -> bool:
        return super().__eq__(list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getitem__(self, index: Any) -> Any:
        item = list.__getitem__(self, index)
        return Size(item) if type(index) is slice else item

    def __add__(self, other: Iterable[Any]) -> "Size":
        return Size([*self, *other]) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Iterable[Any]) -> "Size":
        return Size([*other, *self]) if isinstance(other, tuple) else NotImplemented

    def __reduce__(self) -> tuple:
        return list, (list(self),)
