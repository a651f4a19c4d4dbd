"""What can be wrong with a model."""

from collections.abc import Mapping
from typing import Any, TypeVar

from irgrad.dialects.errors import IRError
from irgrad.dialects.value import Value

T = TypeVar("T")


class ModelError(IRError, ValueError):
    """A model is damaged, breaks the rules of ONNX, or lies past a limit."""


class UnsupportedError(IRError, NotImplementedError):
    """A model is sound, but needs something that irgrad lacks."""


class UndecidedError(UnsupportedError):
    """The ops to record depend on `value`, which is known only at run time."""

    def __init__(self, message: str, value: Value | None = None) -> None:
        super().__init__(message)
        self.value = value


def chosen(name: str, given: Any, choices: Mapping[Any, T]) -> T:
    """The entry of `choices` for the value of an attribute."""
    if given not in choices:
        raise UnsupportedError(f"{name}={given!r} is not supported, only {list(choices)}")
    return choices[given]


def require_known_sizes(what: str, *sizes: Any) -> None:
    if unknown := [size for size in sizes if isinstance(size, Value)]:
        raise UndecidedError(f"{what} needs known sizes", unknown[-1])


def require_among(name: str, given: Any, *choices: Any) -> None:
    chosen(name, given, dict.fromkeys(choices))
