"""Takes apart the containers in which tensors travel: lists, tuples, dicts and dataclasses."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import is_dataclass
from typing import Any

from irgrad.frontend.shapes import Size
from irgrad.jit.trust import is_own

Form = tuple[type, Any]
"""A container's type, and its keys or its length."""


def taken_apart(value: Any) -> tuple[Form, Sequence[Any]] | None:
    kind = type(value)
    if kind is Size:
        return (list, len(value)), value
    if kind is list or kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return (kind, len(value)), value
    if kind is dict or kind is OrderedDict:
        return (kind, tuple(value)), list(value.values())
    if is_dataclass(kind) and hasattr(value, "__dict__") and not is_own(kind):
        return (kind, tuple(vars(value))), list(vars(value).values())
    return None


def put_together(form: Form, items: Sequence[Any]) -> Any:
    kind, keys = form
    if isinstance(keys, int):
        return getattr(kind, "_make", kind)(items)
    if issubclass(kind, dict):
        return kind(zip(keys, items, strict=True))
    made: Any = object.__new__(kind)
    vars(made).update(zip(keys, items, strict=True))
    return made


def walk(value: Any) -> Iterator[Any]:
    """`value`, and all that is within it."""
    yield value
    if parts := taken_apart(value):
        for item in parts[1]:
            yield from walk(item)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """A copy of `value`, with `function` applied to all that is not a container."""
    if (parts := taken_apart(value)) is None:
        return function(value)
    return put_together(parts[0], [mapped(function, item) for item in parts[1]])
