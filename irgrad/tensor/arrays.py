"""Tensor arrays: lists of tensors whose length may depend on data."""

from collections.abc import Sequence
from typing import Any

from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import as_list
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import constant_operation, operation, static_recording
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.tensor_array import TensorArray
from irgrad.tensor.sizes import to_size

__all__ = ["array_length", "array_read", "array_write", "create_array"]


def _require(kind: type, name: str, given: Any) -> None:
    if not isinstance(given, kind):
        raise TypeError(f"'{name}' must be a {kind.__name__}, but is a {type(given).__name__}")


def _index(recorder: StaticRecorder, given: Tensor | int) -> Value:
    index = to_size(recorder.read(given) if isinstance(given, Tensor) else given)
    return index if isinstance(index, Value) else recorder.full((), index, INT64)


def create_array(dtype: Any, initialized_list: Sequence[Tensor] | None = None) -> TensorArray:
    """An array of tensors of `dtype`, which starts empty or with the given entries."""
    with static_recording("create_array") as recorder:
        array = TensorArray(recorder, to_dtype(dtype), recorder.region)
    for at, entry in enumerate(as_list(initialized_list)):
        array_write(entry, at, array)
    return array


def array_write(x: Tensor, i: Tensor | int, array: TensorArray | None = None) -> TensorArray:
    """Makes `x` entry `i` of `array`, in place, or of a new array. Entries skipped are zeros."""
    _require(Tensor, "x", x)
    if array is None:
        array = create_array(x.dtype)
    _require(TensorArray, "array", array)
    with static_recording("array_write") as recorder:
        array.write(recorder, _index(recorder, i), x)
    return array


@operation
def array_read(array: TensorArray, i: Any) -> Value:
    """Entry `i`. An index past the end fails the run."""
    _require(TensorArray, "array", array)
    with static_recording("array_read") as recorder:
        return array.read(recorder, _index(recorder, i))


@constant_operation
def array_length(array: TensorArray) -> Value:
    """The number of entries, as an int64 tensor of shape `[1]`."""
    _require(TensorArray, "array", array)
    with static_recording("array_length") as recorder:
        return recorder.read(array.length)
