"""A step with control flow, sizes that depend on data, or calls into Python."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from irgrad_runtime import abi, jit
from irgrad_runtime.arenas import shared_arenas
from irgrad_runtime.memory import aligned_copy, aligned_empty
from irgrad_runtime.pool import get_pool
from irgrad_runtime.step import CheckFailed, Extents
from irgrad_runtime.timing import Timer

_BYTE = np.dtype("uint8")

Layout = Callable[[Sequence[int]], tuple[tuple[int, ...], np.dtype]]
"""A tensor's shape and dtype, given the values of all the step's symbols."""


class AssumptionFailed(Exception):
    """The sizes that a step found are not ones that its code serves. It wrote no parameter."""


@dataclass(frozen=True)
class HostCall:
    function: Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]
    operands: Sequence[Layout]
    results: Sequence[tuple[int, Mapping[int, int]]]
    """For each result its slot, and for each symbol that it gives a value the axis that does."""


@dataclass(frozen=True)
class FrameLayout:
    symbols: int
    buffers: int
    slots: int
    host_calls: Sequence[HostCall]
    results: Mapping[int, Layout]
    """The results whose sizes depend on data, by position."""
    trace_words: int
    """On a GPU, how far the trace can pass its limit."""


@cache
def _callbacks() -> tuple[Any, Any]:
    source = files(__package__).joinpath("callbacks.ll").read_text()
    library = jit.load_source(source, "call_without_gil", "call_python")
    signature = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3, ctypes.py_object)
    return library, signature(library["call_without_gil"])


class Frame:
    """The memory of one call. It is kept for the next, which then seldom allocates."""

    def __init__(self, layout: FrameLayout) -> None:
        self.layout = layout
        symbols = abi.FRAME_ARGUMENTS + 1
        buffers = symbols + layout.symbols
        slots = buffers + layout.buffers
        self.words = np.zeros(slots + 2 * layout.slots, np.int64)
        self.symbols, self.buffers = self.words[symbols:buffers], self.words[buffers:slots]
        self.slots = self.words[slots:].reshape(-1, 2)
        self._nothing: Any = aligned_empty((abi.ARENA_HEADER,), _BYTE)
        self.slots[:, 0] = self._nothing.ctypes.data
        self._storage: dict[int, Any] = {}
        """By address, since the step swaps slots."""
        self.words[abi.FRAME_CALLBACK] = _callbacks()[0]["call_python"]

    def open(self, serve: Callable[[int], None], extents: Extents) -> None:
        """Readies it for a call, during which the caller must keep `serve` alive."""
        self.words[abi.FRAME_CONTEXT] = id(serve)
        self.symbols[: len(extents.sizes)] = extents.sizes

    def serve(self, request: int) -> None:
        """Merely getting here lets Python handle a Ctrl-C."""
        if request >= 0:
            call = self.layout.host_calls[request]
            results = call.function([self.view(at, each) for at, each in enumerate(call.operands)])
            for result, (slot, axes) in zip(results, call.results, strict=True):
                self.write(self._reserve(slot, result.nbytes), result)
                for symbol, axis in axes.items():
                    self.symbols[symbol] = result.shape[axis]
        elif request != abi.POLL:
            self._reserve(abi.FIRST_RESERVE - request, int(self.words[abi.FRAME_BYTES]))

    def _reserve(self, slot: int, size: int) -> int:
        address, capacity = self.slots[slot].tolist()
        if size > capacity:
            capacity = max(size, 2 * capacity)
            storage, address = self.grow(self._storage.pop(address, None), capacity)
            self._storage[address], self.slots[slot] = storage, (address, capacity)
        return address

    def grow(self, old: Any, size: int) -> tuple[Any, int]:
        """New storage that starts as the `old` one, if there is one, and its address."""
        larger = aligned_empty((size,), _BYTE)
        if old is not None:
            larger[: len(old)] = old
        return larger, larger.ctypes.data

    def write(self, address: int, array: np.ndarray) -> None:
        dense = np.ascontiguousarray(array)
        ctypes.memmove(address, dense.ctypes.data, dense.nbytes)

    def view(self, position: int, layout: Layout) -> np.ndarray:
        """A buffer whose address the step has left among its arguments."""
        shape, dtype = layout(self.symbols.tolist())
        size = math.prod(shape) * dtype.itemsize
        memory = (ctypes.c_char * size).from_address(int(self.buffers[position]))
        return np.ndarray(shape, dtype, memoryview(memory))


class DynamicStep:
    """Is called as a `Step` is. An exception from a host call, or a Ctrl-C, passes through."""

    def __init__(self, code: bytes, constants: Sequence[np.ndarray], layout: FrameLayout) -> None:
        self._pool, self._layout = get_pool(), layout
        self._library = jit.load(code, abi.ENTRY)
        self._entry = ctypes.c_void_p(self._library[abi.ENTRY])
        self._call_step = ctypes.cast(self._pool.call_step, ctypes.c_void_p)
        self._constants = tuple(map(aligned_copy, constants))
        self._frames: list[Frame] = []
        self._arenas = shared_arenas()

    def __call__(
        self,
        extents: Extents,
        inputs: Sequence[np.ndarray],
        parameters: Sequence[np.ndarray],
        made: list[Any] | None = None,
    ) -> list[np.ndarray]:
        try:
            frame = self._frames.pop()
        except IndexError:
            frame = Frame(self._layout)
        results = self._run(frame, self._pool.runtime, extents, inputs, parameters, made)
        self._frames.append(frame)  # not after a failure, when a runaway loop may have bloated it
        return results

    def _run(
        self,
        frame: Frame,
        runtime: ctypes.c_void_p,
        extents: Extents,
        inputs: Sequence[np.ndarray],
        parameters: Sequence[np.ndarray],
        made: list[Any] | None = None,
    ) -> list[np.ndarray]:
        arena = self._arenas.take(extents.arena_bytes)
        serve = frame.serve
        frame.open(serve, extents)
        results = [np.empty(shape, dtype) for shape, dtype in extents.results]
        if made is not None and not self._layout.results:
            made += results
        dense = map(np.ascontiguousarray, inputs)
        buffers = (arena, frame.words, *dense, *parameters, *self._constants, *results)
        status = _callbacks()[1](self._call_step, self._entry, runtime, buffers)
        if status == abi.ASSUMPTION_FAILED:
            raise AssumptionFailed
        if status:
            raise CheckFailed.read(status, arena)
        for at, (position, layout) in enumerate(self._layout.results.items()):
            results[position] = frame.view(at, layout).copy()
        self._arenas.append(arena)
        return results

    def run_timed(
        self, extents: Extents, inputs: Sequence[np.ndarray], parameters: Sequence[np.ndarray]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """As `Step.run_timed`. A kernel in a loop has a row for each trip."""
        frame = self._frames.pop() if self._frames else Frame(self._layout)
        symbols = abi.FRAME_ARGUMENTS + 1
        timer = Timer(self._pool.runtime, frame.words[: symbols + self._layout.symbols])
        results = self._run(frame, timer.runtime, extents, inputs, parameters)
        self._frames.append(frame)
        times, words = timer.read()
        return results, np.column_stack([times, words[:, abi.FRAME_LAUNCH] - 1, words[:, symbols:]])
