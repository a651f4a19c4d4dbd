"""Tensor arrays: lists of tensors whose length may depend on data. Eager ones are Python lists."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import as_list
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.frontend.recording import operation, static_recording
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.tensor_array import TensorArray
from irgrad.tensor.creation import clone, zeros_like
from irgrad.tensor.sizes import to_size

__all__ = ["array_length", "array_read", "array_write", "create_array"]


def _require(kind: type, name: str, given: Any) -> None:
    if not isinstance(given, kind):
        raise TypeError(f"'{name}' must be a {kind.__name__}, but is a {type(given).__name__}")


def _index(recorder: StaticRecorder, given: Tensor | int) -> Value:
    index = to_size(recorder.read(given) if isinstance(given, Tensor) else given)
    return index if isinstance(index, Value) else recorder.full((), index, INT64)


def create_array(dtype: Any, initialized_list: Sequence[Tensor] | None = None) -> Any:
    """An array of tensors of `dtype`, which starts empty or with the given entries."""
    array: Any = []
    if not in_dynamic_mode():
        with static_recording("create_array") as recorder:
            array = TensorArray(recorder, to_dtype(dtype), recorder.region)
    for at, entry in enumerate(as_list(initialized_list)):
        array_write(entry, at, array)
    return array


def array_write(x: Tensor, i: Tensor | int, array: Any = None) -> Any:
    """Makes `x` entry `i` of `array`, in place, or of a new array. Entries skipped are zeros."""
    _require(Tensor, "x", x)
    if array is None:
        array = create_array(x.dtype)
    if in_dynamic_mode():
        _require(list, "array", array)
        array += [zeros_like(x) for _ in range(_position(i, math.inf) + 1 - len(array))]
        array[int(i)] = clone(x)
        return array
    _require(TensorArray, "array", array)
    with static_recording("array_write") as recorder:
        array.write(recorder, _index(recorder, i), x)
    return array


def _position(i: Tensor | int, length: float) -> int:
    if not 0 <= operator.index(i) < length:
        raise IndexError(f"the array has no entry {int(i)}")
    return int(i)


def array_read(array: Any, i: Any) -> Tensor:
    """Entry `i`. An index past the end raises, or fails the run."""
    return clone(array[_position(i, len(array))]) if in_dynamic_mode() else _read(array, i)


def array_length(array: Any) -> Any:
    """The number of entries: an int64 tensor of shape `[1]`, or in eager mode an int."""
    return len(array) if in_dynamic_mode() else _length(array)


@partial(operation, kind="array_read")
def _read(array: TensorArray, i: Any) -> Value:
    _require(TensorArray, "array", array)
    with static_recording("array_read") as recorder:
        return array.read(recorder, _index(recorder, i))


@partial(operation, kind="array_length", differentiable=False)
def _length(array: TensorArray) -> Value:
    _require(TensorArray, "array", array)
    with static_recording("array_length") as recorder:
        return recorder.read(array.length)
