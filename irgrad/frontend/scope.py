"""Scopes, which hold the values of persistable tensors between runs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import require_match
from irgrad.dialects.specs import TensorSpec, element_type
from irgrad.engine.packing import outdate
from irgrad.frontend.places import Place, to_place
from irgrad_runtime.cuda.driver import Device
from irgrad_runtime.cuda.memory import DeviceArray
from irgrad_runtime.interruptions import uninterrupted
from irgrad_runtime.memory import aligned_copy


class UninitializedError(IRError, RuntimeError):
    """A parameter is read before anything has given it a value."""


class Scope:
    """Values by name. It owns their storage, which compiled code updates in place.

    A value stays on the device that last ran a program on it.
    """

    def __init__(self) -> None:
        self._arrays: dict[str, Any] = {}
        self.version = object()
        """Replaced whenever a name gets new storage, which outdates the results of `storage`."""

    def var(self, name: str) -> Variable:
        """The variable of that name, which need not have a value yet."""
        return Variable(self, name)

    def find_var(self, name: str) -> Variable | None:
        """The variable of that name, or None if it has no value."""
        return Variable(self, name) if name in self else None

    def local_var_names(self) -> list[str]:
        """The names that have a value."""
        return list(self._arrays)

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def read(self, name: str) -> np.ndarray:
        """A copy of a value."""
        self.require([name])
        held = self._arrays[name]
        return held.read() if isinstance(held, DeviceArray) else held.copy()

    def write(self, name: str, array: np.ndarray) -> None:
        """Copies a value in."""
        element_type(array.dtype)
        held = self._arrays.get(name)
        if held is None or TensorSpec.of(held) != TensorSpec.of(array):
            self._arrays[name], self.version = aligned_copy(array), object()
        elif isinstance(held, DeviceArray):
            held.write(array)
        else:
            outdate([held])  # on both sides, against Ctrl-C and against other threads
            held[...] = array
            outdate([held])

    @uninterrupted()
    def write_each(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            self.write(name, array)

    def storage(self, specs: Mapping[str, TensorSpec], gpu: Device | None = None) -> tuple:
        """The buffers of the parameters in `specs`, checked, and moved to `gpu` or to the host."""
        self.require(specs)
        for name, spec in specs.items():
            what = f"parameter '{name}' in the scope"
            require_match(what, TensorSpec.of(self._arrays[name]), spec)
        for name in specs:
            held = self._arrays[name]
            if (held.device if isinstance(held, DeviceArray) else None) is not gpu:
                value = self.read(name)
                moved = DeviceArray.copy_of(gpu, value) if gpu else aligned_copy(value)
                self._arrays[name], self.version = moved, object()
        return tuple(self._arrays[name] for name in specs)

    def require(self, names: Collection[str]) -> None:
        """Raises unless each name has a value."""
        if missing := [name for name in names if name not in self]:
            raise UninitializedError(
                f"the parameters {missing} have no value in this scope: run the startup program "
                "in it first, or give them values with set_program_state"
            )


class Variable:
    """A view of one name in a scope. `np.array` of it is a copy of the value."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope, self._name = scope, name

    def get_tensor(self) -> Variable:
        """The tensor that the variable holds, which is this same view."""
        return self

    def set(self, array: Any, place: Place | None = None) -> None:
        """Gives the variable a copy of `array`."""
        to_place(place)
        self._scope.write(self._name, np.asarray(array))

    def shape(self) -> list[int]:
        return list(np.shape(self.__array__()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a scope's value can only be read as a copy")
        return np.asarray(self._scope.read(self._name), dtype)


_global = Scope()


def global_scope() -> Scope:
    """The scope that is used where none is given."""
    return _global


@contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Makes `scope` the global scope inside the block."""
    global _global
    if not isinstance(scope, Scope):
        raise TypeError(f"expected a Scope, but got {type(scope).__name__}")
    outer, _global = _global, scope
    try:
        yield
    finally:
        _global = outer


def write_all(specs: Mapping[str, TensorSpec], values: Mapping[str, Any]) -> None:
    """Puts `values` in the global scope, or none of them if one does not match its spec."""
    arrays = {name: np.asarray(value) for name, value in values.items()}
    for name, array in arrays.items():
        require_match(f"the value for '{name}'", TensorSpec.of(array), specs[name])
    _global.write_each(arrays)
