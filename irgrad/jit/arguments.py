"""The arguments of a call: which recording serves them, and how they fit an `input_spec`."""

from itertools import chain, repeat
from typing import Any

import numpy as np

from irgrad.dialects.callers import caller_location
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.specs import TensorSpec, common_shape
from irgrad.frontend.tensor import Tensor
from irgrad.jit import nests
from irgrad.jit.places import PLAIN
from irgrad.static.input_spec import InputSpec
from irgrad.tensor.creation import to_tensor


class Description:
    """`key` is equal for values that differ only in the elements of their `tensors`.

    An object that is no tensor, container or plain value counts by its identity.
    """

    __slots__ = ("arrays", "key", "positions", "specs", "tensors")

    def __init__(self) -> None:
        self.key: list[Any] = []
        self.tensors: list[Any] = []
        self.specs: list[Any] = []
        """For each tensor, its `InputSpec` or None."""
        self.positions: dict[int, int] = {}
        """By the `id` of each tensor or array that was given."""
        self.arrays = False
        """Whether some of `tensors` were made from NumPy arrays."""

    def add_call(self, args: tuple, kwargs: dict[str, Any], input_spec: list[Any] | None) -> None:
        for value, declared in zip(args, chain(input_spec or (), repeat(None)), strict=False):
            self.add(value, declared)
        if kwargs:
            self.key.append(len(args))
            self.add(kwargs)

    def tensor_for(self, value: Any) -> Any:
        return self.tensors[self.positions[id(value)]] if id(value) in self.positions else value

    def add(self, value: Any, declared: Any = None) -> None:
        if isinstance(value, Tensor):
            self._add_tensor(value, value, declared)
        elif isinstance(value, np.ndarray):
            self.arrays = True
            self._add_tensor(value, to_tensor(value), declared)
        elif isinstance(value, InputSpec):
            self._add_tensor(value, value, value)
        elif isinstance(declared, InputSpec):
            raise TypeError(f"input_spec has {declared} for a {type(value).__name__}")
        elif isinstance(value, PLAIN):
            self.key += type(value), repr(value) if isinstance(value, float | np.inexact) else value
        elif (parts := nests.taken_apart(value)) is None:
            self.key.append(id(value))
        else:
            self.key.append(parts[0])
            for item, spec in zip(parts[1], _parts_of(declared, parts[0]), strict=True):
                self.add(item, spec)

    def _add_tensor(self, given: Any, tensor: Any, declared: Any) -> None:
        self.key.append(position := self.positions.setdefault(id(given), len(self.tensors)))
        if isinstance(declared, InputSpec):
            require_fit("an argument", tensor.spec, declared.spec)
            self.key.append(tensor.stop_gradient)
        else:
            declared = None
            self.key += tensor.spec.shape, tensor.spec.dtype, tensor.stop_gradient
        if position == len(self.tensors):
            self.tensors.append(tensor)
            self.specs.append(declared)


def _parts_of(declared: Any, form: nests.Form) -> list[Any]:
    keys = form[1]
    if not isinstance(keys, int):
        return [declared.get(key) if isinstance(declared, dict) else None for key in keys]
    listed = list(declared) if isinstance(declared, list | tuple) else []
    return listed[:keys] + [None] * (keys - len(listed))


def require_fit(what: str, given: TensorSpec, wanted: TensorSpec) -> None:
    if given.dtype != wanted.dtype or common_shape(given.shape, wanted.shape) is None:
        error = ShapeError if given.dtype == wanted.dtype else DTypeError
        raise error(f"{what} is declared as {wanted}, but is {given}").at(caller_location())


def checked_specs(input_spec: Any) -> list[Any] | None:
    """A copy of an `input_spec`, with a spec in the place of each tensor."""
    if input_spec is None:
        return None
    if not isinstance(input_spec, list | tuple):
        raise TypeError(
            f"input_spec must be a list or a tuple, but is a {type(input_spec).__name__}"
        )
    return nests.mapped(_as_spec, list(input_spec))


def _as_spec(item: Any) -> Any:
    if isinstance(item, InputSpec):
        return InputSpec(item.shape, item.dtype, item.name, item.stop_gradient)
    if isinstance(item, Tensor | np.ndarray):
        return InputSpec(item.shape, item.dtype)
    return item
