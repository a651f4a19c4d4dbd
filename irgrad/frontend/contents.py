"""Reads and replaces the values of tensors, which in static mode the global scope holds."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from irgrad.dialects.functions import require_match
from irgrad.dialects.specs import TensorSpec
from irgrad.frontend.eager.devices import beside
from irgrad.frontend.eager.trace import holding
from irgrad.frontend.eager.writes import version_of
from irgrad.frontend.scope import global_scope
from irgrad.frontend.tensor import Tensor
from irgrad_runtime.interruptions import uninterrupted


def _require_stored(tensor: Tensor) -> None:
    if not (tensor.is_eager or tensor.persistable):
        raise ValueError(f"'{tensor.name}' is not persistable, so no scope holds its value")


def array_of(source: Any) -> np.ndarray:
    """The value of a tensor, or of anything that NumPy takes for an array."""
    if not isinstance(source, Tensor) or source.is_eager:
        return np.asarray(source)
    _require_stored(source)
    return global_scope().read(source.name)


@uninterrupted()
def set_all(updates: Iterable[tuple[str, Tensor, Any]]) -> None:
    """Takes `(label, tensor, value)`s, and sets all or, if a value does not fit, none."""
    checked = []
    for label, tensor, value in updates:
        _require_stored(tensor)
        array = array_of(value)
        require_match(f"the value for '{label}'", TensorSpec.of(array), tensor.spec)
        checked.append((tensor, array))
    for tensor, array in checked:
        if tensor.is_eager:
            tensor.set_value(array)
        else:
            global_scope().write(tensor.name, array)


def convert_all(tensors: Iterable[Tensor], dtype: np.dtype) -> None:
    """Gives eager tensors, and their gradients, another dtype. They stay the same objects."""
    changing = [tensor for tensor in tensors if tensor.dtype != dtype]
    if static := [tensor.name for tensor in changing if not tensor.is_eager]:
        raise TypeError(f"{static} belong to a program, so their dtype is fixed")
    for tensor in changing:
        tensor._version, tensor._view = version_of(tensor) + 1, None
        converted = holding(tensor._array().astype(dtype))
        tensor._slot, tensor._origin = beside(converted, tensor._slot), None
        tensor.spec = tensor._slot.spec
        if not tensor.spec.is_float:
            tensor._grad, tensor.stop_gradient = None, True
        elif tensor._grad is not None:
            convert_all([tensor._grad], dtype)
