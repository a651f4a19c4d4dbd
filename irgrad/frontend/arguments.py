"""Checks on the plain arguments of API functions."""

import os
from collections.abc import Collection
from numbers import Integral
from typing import Any


def as_list(items: Any) -> list[Any]:
    """A collection as a list. None is empty, and anything else stands for a list of itself."""
    if items is None:
        return []
    return list(items) if isinstance(items, list | tuple | set | frozenset | range) else [items]


def require_choice(name: str, given: Any, choices: Collection[Any]) -> None:
    if given not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, but is {given!r}")


def require_callable(optional: bool = False, **arguments: Any) -> None:
    for name, given in arguments.items():
        if not (callable(given) or (optional and given is None)):
            raise TypeError(f"{name} must be a function, but is a {type(given).__name__}")


def require_count(least: int = 1, **arguments: Any) -> None:
    for name, given in arguments.items():
        if not isinstance(given, Integral) or int(given) < least:
            raise ValueError(f"{name} must be a whole number from {least} up, but is {given!r}")


def file_name(path: str | os.PathLike[str]) -> str:
    """`path` as text, which must name a file or the start of one."""
    if os.path.basename(text := os.fsdecode(path)) in ("", ".", ".."):
        raise ValueError(f"the path must end in a name, as in 'folder/model', but is {text!r}")
    return text


def reject(**arguments: Any) -> None:
    """Raises for an argument that is in use, and that irgrad would otherwise have to ignore."""
    for name, given in arguments.items():
        if given is not None and given is not False:
            raise NotImplementedError(f"irgrad does not support the argument {name}={given!r}")
