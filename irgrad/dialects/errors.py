"""The errors that a program can cause, each with the line that wrote the op at fault."""

import re
from functools import lru_cache
from typing import Self

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr


@lru_cache(maxsize=4096)
def source_location(file: str, line: int, column: int) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))


def describe_location(location: LocationAttr | None) -> str | None:
    """`file:line:column`, or None when the place is not known."""
    if not isinstance(location, FileLineColLoc):
        return None
    return f"{location.filename.data}:{location.line.data}:{location.column.data}"


class IRError(Exception):
    """A fault in a program. `place` is `file:line:column`, when that is known."""

    def __init__(self, message: str, place: str | None = None) -> None:
        super().__init__(message)
        self.message, self.place = message, place

    def at(self, location: LocationAttr | None, op_name: str | None = None) -> Self:
        """Names the op at fault, unless an inner handler already has."""
        if self.place is None:
            self.place = describe_location(location)
            if op_name and not self.message.startswith(op_name):
                self.message = f"{op_name}: {self.message}"
        return self

    def in_call(self, location: LocationAttr | None, name: str) -> Self:
        """As `at`, for an API function. Users know it, and not the op inside that has failed."""
        if self.place == describe_location(location):
            self.message = re.sub(r"^(core|nn)\.\w+(?=: )", lambda _: name, self.message)
        return self.at(location, name)

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class ShapeError(IRError, ValueError):
    """Shapes or attributes that an op cannot take."""


class DTypeError(IRError, TypeError):
    """Element types that an op cannot take."""


class BadValueError(IRError, ValueError):
    """Data lies outside the domain of a function, as a singular matrix does for `inv`."""


class BadIndexError(IRError, IndexError):
    """An index that came from data lies outside its axis."""
