"""Serves a model that `irgrad-translate --to object` has compiled, through its C functions."""

import ctypes
import json
import math
import os
import re
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from pathlib import Path

import llvmlite.binding as llvm
import ml_dtypes  # noqa: F401 (it teaches NumPy the name bfloat16)
import numpy as np

from irgrad_runtime import jit
from irgrad_runtime.pool import get_pool

VERSION = 1
"""Of the C interface, and of the JSON that describes it inside the object file."""
MESSAGE_BYTES = 512

_DESCRIPTION = re.compile(rb'\{"irgrad_object": [^\0]*')


class Status(IntEnum):
    OK = 0
    BAD_INPUT = 1
    BAD_SHAPE = 2
    BAD_INDEX = 3
    NO_MEMORY = 4
    BAD_CPU = 5


_ERRORS = {Status.BAD_INDEX: IndexError, Status.NO_MEMORY: MemoryError, Status.BAD_CPU: OSError}


@dataclass(frozen=True)
class Port:
    """An input or an output. In C it is a pointer, and then an int64 for each axis."""

    name: str
    dtype: np.dtype
    shape: tuple[int | None, ...]

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}".replace("None", "?")


class Workspace(ctypes.Structure):
    _fields_ = (
        ("memory", ctypes.c_void_p),
        ("size", ctypes.c_size_t),
        ("pool", ctypes.c_void_p),
        ("needed", ctypes.c_size_t),
        ("owns_memory", ctypes.c_size_t),
        ("message", ctypes.c_char * MESSAGE_BYTES),
    )


class Model:
    """An object file is machine code: load only one that you would run as a program.

    Many threads may call it at once.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        code = Path(path).read_bytes()
        try:
            self._load(code)
        except (ValueError, RuntimeError, KeyError) as error:
            raise ValueError(f"cannot load {path}: {error}") from None

    def _load(self, code: bytes) -> None:
        if not (found := _DESCRIPTION.search(code)):
            raise ValueError("it is not a whole file from irgrad-translate --to object")
        description = json.loads(found[0])
        if (version := description["irgrad_object"]) != VERSION:
            raise ValueError(f"it has version {version}, not {VERSION}: build it again")
        if (triple := description["triple"]) != llvm.get_process_triple():
            raise ValueError(f"it is for {triple}, but this is {llvm.get_process_triple()}")
        self.inputs, self.outputs = (
            [Port(name, np.dtype(dtype), tuple(shape)) for name, dtype, shape in description[side]]
            for side in ("inputs", "outputs")
        )
        run, release = (f"{description['name']}_{verb}" for verb in ("run", "release"))
        library = jit.load(jit.code_of([code]), run, release)
        self._run = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(library[run])
        self._release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library[release])
        self._outputs_type = ctypes.c_int64 * sum(1 + len(port.shape) for port in self.outputs)
        self._idle: list[Workspace] = []
        weakref.finalize(self, _release_all, self._release, self._idle, library).atexit = False

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Takes an array for each of `inputs`, and gives a fresh one for each of `outputs`."""
        if len(inputs) != len(self.inputs):
            names = [port.name for port in self.inputs]
            raise TypeError(f"the model takes the inputs {names}, but gets {len(inputs)}")
        arrays = list(map(_checked, self.inputs, inputs))
        words = [word for array in arrays for word in (array.ctypes.data, *array.shape)]
        given, results = (ctypes.c_int64 * len(words))(*words), self._outputs_type()
        try:
            work = self._idle.pop()
        except IndexError:
            work = Workspace(pool=get_pool().runtime)
        try:
            if status := self._run(ctypes.byref(work), given, results):
                self._release(ctypes.byref(work))  # a runaway loop may have bloated it
                raise _ERRORS.get(status, ValueError)(work.message.decode(errors="replace"))
            pending = iter(results)
            return [
                _copy(next(pending), tuple(islice(pending, len(port.shape))), port.dtype)
                for port in self.outputs
            ]
        finally:
            self._idle.append(work)


def _checked(port: Port, given: np.ndarray) -> np.ndarray:
    array = np.asarray(given, order="C")
    if array.dtype != port.dtype or array.ndim != len(port.shape):
        error = TypeError if array.dtype != port.dtype else ValueError
        raise error(f"input '{port.name}' must be {port}, but is {array.dtype}{list(array.shape)}")
    return array


def _copy(address: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memoryview(memory)).copy()


def _release_all(release: Callable[..., None], workspaces: list[Workspace], _: object) -> None:
    """The last argument keeps the code loaded until then."""
    for work in workspaces:
        release(ctypes.byref(work))
