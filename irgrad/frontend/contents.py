"""Reads and replaces the values of tensors, which in static mode the global scope holds."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from irgrad.dialects.functions import require_match
from irgrad.dialects.specs import TensorSpec
from irgrad.frontend.recording import in_dynamic_mode
from irgrad.frontend.scope import global_scope
from irgrad.frontend.tensor import Tensor


def _is_eager(tensor: Tensor) -> bool:
    return in_dynamic_mode()


def _require_stored(tensor: Tensor) -> None:
    if not (_is_eager(tensor) or tensor.persistable):
        raise ValueError(f"'{tensor.name}' is not persistable, so no scope holds its value")


def array_of(source: Any) -> np.ndarray:
    """The value of a tensor, or of anything that NumPy takes for an array."""
    if not isinstance(source, Tensor) or _is_eager(source):
        return np.asarray(source)
    _require_stored(source)
    return global_scope().read(source.name)


def set_all(updates: Iterable[tuple[str, Tensor, Any]]) -> None:
    """Takes `(label, tensor, value)`s, and sets all or, if a value does not fit, none."""
    checked = []
    for label, tensor, value in updates:
        _require_stored(tensor)
        array = array_of(value)
        require_match(f"the value for '{label}'", TensorSpec.of(array), tensor.spec)
        checked.append((tensor, array))
    for tensor, array in checked:
        if _is_eager(tensor):
            tensor.set_value(array)
        else:
            global_scope().write(tensor.name, array)
