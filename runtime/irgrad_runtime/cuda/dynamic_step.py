"""A step on a GPU that has control flow, sizes that depend on data, or calls into Python.

The step runs on the host and lists its launches. They start, as one graph, only when it needs
something back from the GPU. So a loop of known length is one graph with all its trips in it.
"""

import ctypes
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from irgrad_runtime import abi, jit
from irgrad_runtime.cuda.graph import Graph
from irgrad_runtime.cuda.memory import (
    DeviceArray,
    addresses_of,
    lay_out,
    on_device,
    read_memory,
    start_copy,
    write_memory,
)
from irgrad_runtime.cuda.pool import PooledArray
from irgrad_runtime.cuda.waves import Stopwatch, Turn, Waves, as_table
from irgrad_runtime.dynamic_step import AssumptionFailed, Frame, FrameLayout, Layout
from irgrad_runtime.step import Extents

MAX_GRAPHS = 1024
MAX_KEPT_WORDS = 2**22
"""How large the traces of the graphs that are kept may be, together."""

_BYTE, _WORD = np.dtype("uint8"), np.dtype("int64")
_ENTRY = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)


class _DeviceFrame(Frame):
    """Its slots are on the device, and so is `memory`, which starts with the arena."""

    def __init__(self, layout: FrameLayout, waves: Waves) -> None:
        super().__init__(layout)
        self._waves, self._device = waves, waves.device
        self.memory = DeviceArray(self._device, (0,), _BYTE)
        # A kernel may read an element of a slot that is still empty.
        self._nothing = DeviceArray(self._device, (abi.ARENA_HEADER,), _BYTE)
        self.slots[:, 0] = self._nothing.address
        room = abi.TRACE_WORDS + abi.TRACE_LIMIT + layout.trace_words
        self.trace = np.zeros(room, np.uint64)
        self._graphs: dict[bytes, Graph] = {}
        self._kept_words = 0
        self.rows: list[list[int]] | None = None
        """Where launches are timed, it collects their times."""

    def reserve_memory(self, size: int) -> int:
        if self.memory.nbytes < size:
            self._forget_graphs()
            self.memory = DeviceArray(self._device, (size,), _BYTE)
            self.write(self.memory.address, np.zeros(1, _WORD))  # no check has failed
        return self.memory.address

    def serve(self, request: int) -> None:
        if request == abi.POLL:
            self._start()
        elif request == abi.READ:
            self.finish()
            size = int(self.words[abi.FRAME_BYTES])
            address = int(self.trace[abi.TRACE_VALUE])
            value = read_memory(self._device, address, (), np.dtype(f"u{size}"))
            self.trace[abi.TRACE_VALUE] = value
        else:
            if request >= 0:
                self.finish()
            super().serve(request)

    def finish(self) -> None:
        """Starts the launches that are listed, and raises if a check among them fails."""
        self._start()
        if self._waves.checks:
            record = read_memory(self._device, self.memory.address, (3,), _WORD)
            self._waves.require_success(record.tolist())

    def _start(self) -> None:
        listed = self.trace[abi.TRACE_WORDS :][: self.trace[abi.TRACE_LENGTH]]
        self.trace[abi.TRACE_LENGTH] = 0
        if not len(listed):
            return
        if self.rows is not None:
            stopwatch = Stopwatch(self._waves, list(self._turns(listed)))
            stopwatch.graph.start()
            self.rows += stopwatch.read()
            return
        if (graph := self._graphs.get(key := listed.tobytes())) is None:
            if len(self._graphs) >= MAX_GRAPHS or self._kept_words > MAX_KEPT_WORDS:
                self._forget_graphs()
            graph = self._graphs[key] = self._waves.graph(list(self._turns(listed)))
            self._kept_words += len(listed)
        graph.start()

    def _forget_graphs(self) -> None:
        self._graphs.clear()
        self._kept_words = 0

    def _turns(self, listed: np.ndarray) -> Iterator[Turn]:
        words = iter(listed.tolist())
        for wave in words:
            sizes = list(islice(words, self.layout.symbols))
            members = [list(islice(words, next(words))) for _ in self._waves.members[wave]]
            yield Turn(wave, self.memory.address, sizes, members)

    def grow(self, old: Any, size: int) -> tuple[Any, int]:
        larger = DeviceArray(self._device, (size,), _BYTE)
        if old is not None:
            self._start()  # the launches that are listed still use the old buffer
            larger.copy_from(old)
        return larger, larger.address

    def write(self, address: int, array: np.ndarray) -> None:
        write_memory(self._device, address, array)

    def view(self, position: int, layout: Layout) -> np.ndarray:
        address = int(self.buffers[position])
        return read_memory(self._device, address, *layout(self.symbols.tolist()))

    def copy_out(self, position: int, layout: Layout) -> PooledArray:
        """As `view`, but the copy stays on the device."""
        array = PooledArray(self._device, *layout(self.symbols.tolist()))
        self._device.claim([array])
        start_copy(self._device, "DtoD", array.address, int(self.buffers[position]), array.nbytes)
        return array


class DynamicDeviceStep:
    """Is called as a `DeviceStep` is, but a result for the host waits for all kernels."""

    def __init__(
        self,
        waves: Waves,
        code: bytes,
        constants: Sequence[np.ndarray],
        keeps_results: bool,
        layout: FrameLayout,
    ) -> None:
        self._waves, self._layout, self._keeps_results = waves, layout, keeps_results
        self._library = jit.load(code, abi.ENTRY)
        self._entry = _ENTRY(self._library[abi.ENTRY])
        self._constants = [DeviceArray.copy_of(waves.device, array) for array in constants]
        self._frames: list[_DeviceFrame] = []
        waves.device.keepers.add(self)

    def free_spare(self) -> None:
        self._frames.clear()

    def __call__(
        self,
        extents: Extents,
        inputs: Sequence[Any],
        parameters: Sequence[DeviceArray],
        made: list[Any] | None = None,
        rows: list[list[int]] | None = None,
    ) -> list[Any]:
        try:
            frame = self._frames.pop()
        except IndexError:
            frame = _DeviceFrame(self._layout, self._waves)
        frame.rows = rows
        results = self._run(frame, extents, inputs, parameters, made)
        self._frames.append(frame)  # not after a failure, which its record still tells of
        return results

    def run_timed(
        self, extents: Extents, inputs: Sequence[Any], parameters: Sequence[DeviceArray]
    ) -> tuple[list[Any], np.ndarray]:
        """As `Step.run_timed`. A kernel in a loop has a row for each trip."""
        rows: list[list[int]] = []
        return self(extents, inputs, parameters, rows=rows), as_table(rows, self._layout.symbols)

    def _run(
        self,
        frame: _DeviceFrame,
        extents: Extents,
        inputs: Sequence[Any],
        parameters: Sequence[DeviceArray],
        made: list[Any] | None,
    ) -> list[Any]:
        device, arena = self._waves.device, ((abi.ARENA_HEADER + extents.arena_bytes,), _BYTE)
        fed = [x for x in inputs if not isinstance(x, DeviceArray)]
        *offsets, end = lay_out([arena, *((x.shape, x.dtype) for x in fed)])
        start = frame.reserve_memory(end)
        results = [PooledArray(device, *spec) for spec in extents.results]
        if made is not None and not self._layout.results:
            made += results
        device.claim([frame.memory, *on_device(inputs), *parameters, *results])
        places = [start + offset for offset in offsets[1:]]
        for address, array in zip(places, fed, strict=True):
            write_memory(device, address, array)

        held = [array.address for array in (*parameters, *self._constants, *results)]
        table = [start, frame.words.ctypes.data, *addresses_of(inputs, places), *held]
        serve = frame.serve
        frame.symbols[:] = 0  # or those of the last call would make equal traces differ
        frame.open(serve, extents)
        status = self._entry(frame.trace.ctypes.data, (ctypes.c_uint64 * len(table))(*table))
        frame.finish()
        if status == abi.ASSUMPTION_FAILED:
            raise AssumptionFailed
        for at, (position, layout) in enumerate(self._layout.results.items()):
            results[position] = frame.copy_out(at, layout)
        return results if self._keeps_results else [array.read() for array in results]
