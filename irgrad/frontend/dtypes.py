"""Element types. They are NumPy's own dtype objects."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irgrad.dialects.errors import DTypeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import ELEMENT_TYPES, FLOAT32, TensorSpec, element_type, kind_of

_default = FLOAT32
on_default_change: list[Callable[[], None]] = []
"""Each forgets what was worked out under the old default."""


def to_dtype(dtype: Any, default: np.dtype | None = None) -> np.dtype:
    """Reads any spelling of a dtype. None means `default`, or else the default float type."""
    if dtype is None:
        return _default if default is None else default
    try:
        chosen = FLOAT32 if isinstance(dtype, str) and dtype == "float" else np.dtype(dtype)
    except TypeError:
        known = ", ".join(map(str, ELEMENT_TYPES))
        raise DTypeError(f"{dtype!r} is not a supported dtype; use {known}") from None
    element_type(chosen)
    return chosen


def get_default_dtype() -> str:
    """The name of the float type that is used where none is given."""
    return _default.name


def set_default_dtype(d: Any) -> None:
    """Chooses the float type that is used where none is given."""
    global _default
    if kind_of(chosen := to_dtype(d)) != "f":
        raise DTypeError(f"the default dtype must be a float type, but is {chosen}")
    if chosen != _default:
        _default = chosen
        for forget in on_default_change:
            forget()


def declared_spec(shape: Sequence[int | None], dtype: Any) -> TensorSpec:
    """A size of None or -1 is left open."""
    sizes = (OPEN if size is None or size == -1 else operator.index(size) for size in shape)
    return TensorSpec(tuple(sizes), to_dtype(dtype))
