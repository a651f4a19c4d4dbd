"""A compiled step on a GPU: NumPy arrays in and out, and parameters that stay on the device."""

import ctypes
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from irgrad_runtime import abi, jit
from irgrad_runtime.cuda.driver import DeviceError
from irgrad_runtime.cuda.graph import Graph
from irgrad_runtime.cuda.memory import DeviceArray, lay_out, pinned_bytes
from irgrad_runtime.cuda.waves import Member, Stopwatch, Turn, Waves, as_table
from irgrad_runtime.step import Extents

MAX_GRAPHS = 64
MAX_DOWNLOAD_BLOCKS = 64
POLLS_PER_QUERY = 2000
"""The host polls memory for the results. Asking the driver now and then notices a fault."""

_BYTE = np.dtype("uint8")
_LAUNCHER = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_int64, ctypes.POINTER(ctypes.c_uint64), ctypes.c_int64
)


@dataclass(frozen=True)
class _Call:
    """All of a call that depends on its shapes and on where its parameters are."""

    extents: Extents
    feeds: list[np.ndarray]
    fetches: list[np.ndarray]
    record: memoryview
    flags: memoryview
    turns: list[Turn]


class DeviceStep:
    """One graph launch for each call. Threads that call it take turns.

    A call returns as soon as its results are on the host and nothing can fail any more. The GPU
    may still be updating the parameters then, but all later work on them is queued behind that.
    """

    def __init__(self, waves: Waves, code: bytes, constants: Sequence[np.ndarray]) -> None:
        self._waves, self._device = waves, waves.device
        self._library = jit.load(code, abi.ENTRY)
        self._constants = [DeviceArray.copy_of(waves.device, array) for array in constants]
        self._memory: DeviceArray | None = None
        self._staging = np.empty(0, _BYTE)
        self._calls: dict[tuple[int, ...], tuple[_Call, Graph]] = {}
        self._is_abandoned = False
        self._lock = threading.Lock()

    def __call__(
        self, extents: Extents, inputs: Sequence[np.ndarray], parameters: Sequence[DeviceArray]
    ) -> list[np.ndarray]:
        """It trusts that shapes and dtypes are right, and that `parameters` are on its device."""
        key = (id(extents), *[parameter.address for parameter in parameters])
        with self._lock:
            if (known := self._calls.get(key)) is None:
                call = self._record(extents, inputs, parameters)
                known = call, self._waves.graph(call.turns)
                if len(self._calls) >= MAX_GRAPHS:
                    del self._calls[next(iter(self._calls))]
                self._calls[key] = known
            return self._run(*known, inputs)

    def run_timed(
        self, extents: Extents, inputs: Sequence[np.ndarray], parameters: Sequence[DeviceArray]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """As `Step.run_timed`."""
        with self._lock:
            call = self._record(extents, inputs, parameters)
            stopwatch = Stopwatch(self._waves, call.turns)
            results = self._run(call, stopwatch.graph, inputs)
            return results, as_table(stopwatch.read(), len(extents.sizes))

    def _run(self, call: _Call, graph: Graph, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        if self._is_abandoned:  # by Ctrl-C, while the GPU was still using the staging memory
            self._device.synchronize()
        for feed, array in zip(call.feeds, inputs, strict=True):
            feed[...] = array
        flags, call.record[0] = call.flags, 0
        flags[:] = bytes(len(flags))
        self._is_abandoned = True
        graph.start()
        self._await(flags)
        self._is_abandoned = False
        self._waves.require_success(call.record)
        return [fetch.copy() for fetch in call.fetches]

    def _await(self, flags: memoryview) -> None:
        done = b"\1" * len(flags)
        while True:
            for _ in range(POLLS_PER_QUERY):
                if flags == done:
                    return
            if self._device.is_idle() and flags != done:
                raise DeviceError("the GPU ended a step without giving its results")

    def _record(
        self, extents: Extents, inputs: Sequence[np.ndarray], parameters: Sequence[DeviceArray]
    ) -> _Call:
        """Lays out the memory of a call, and runs the step on the host to learn its launches.

        The device holds the inputs, the error record, the results and the arena, in that order.
        The staging memory mirrors all but the arena, so that each way is one copy. The host's
        flags follow it there.
        """
        specs = [*((x.shape, x.dtype) for x in inputs), ((8,), np.dtype("int64")), *extents.results]
        *offsets, end = lay_out(specs)
        self._reserve(end + abi.ARENA_HEADER + extents.arena_bytes, end + MAX_DOWNLOAD_BLOCKS)
        assert self._memory is not None
        device, host, count = self._memory.address, self._staging.ctypes.data, len(inputs)
        views = [
            np.ndarray(*spec, self._staging, at) for spec, at in zip(specs, offsets, strict=True)
        ]
        places, record = [device + at for at in offsets], offsets[count]

        held = [array.address for array in (*parameters, *self._constants)]
        table = [
            device + end,
            extents.sizes.ctypes.data,
            *places[:count],
            *held,
            *places[count + 1 :],
        ]
        steps = iter(self._trace(table, len(extents.sizes)))
        down = _copy(host + record, device + record, end - record)
        trips = -(-down[0] // MAX_DOWNLOAD_BLOCKS)
        transfers: dict[int | str, Member] = {
            abi.UPLOAD: _copy(device, host, record + abi.COPY_UNIT),
            abi.DOWNLOAD: [-(-down[0] // trips), *down[1:], host + end, trips],
        }
        waves = ([transfers.get(x) or next(steps) for x in wave] for wave in self._waves.members)
        sizes = extents.sizes.tolist()
        return _Call(
            extents,
            feeds=views[:count],
            fetches=views[count + 1 :],
            record=views[count].data,
            flags=self._staging[end : end + transfers[abi.DOWNLOAD][0]].data,
            turns=[Turn(at, device + record, sizes, wave) for at, wave in enumerate(waves)],
        )

    def _reserve(self, device_bytes: int, host_bytes: int) -> None:
        """Graphs hold addresses, so none outlives the memory that it was made for."""
        if self._memory is None or self._memory.nbytes < device_bytes:
            self._calls.clear()
            self._memory = None  # so that the old one and the new one are never held together
            self._memory = DeviceArray(self._device, (device_bytes,), _BYTE)
        if len(self._staging) < host_bytes:
            self._calls.clear()
            self._staging = pinned_bytes(self._device, host_bytes)

    def _trace(self, table: Sequence[int], size_count: int) -> list[Member]:
        members: list[Member] = []

        @_LAUNCHER
        def launch(_: int, buffers: int, arguments: Sequence[int], tasks: int) -> None:
            own = arguments[1 + size_count : 1 + size_count + (buffers or 2)]
            members.append([tasks, *own] if buffers else _copy(own[0], own[1], tasks))

        step = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
        step(self._library[abi.ENTRY])(
            ctypes.pointer(launch), (ctypes.c_uint64 * len(table))(*table)
        )
        return members


def _copy(target: int, source: int, size: int) -> Member:
    units = -(-size // abi.COPY_UNIT)
    return [-(-units // abi.BLOCK_THREADS), target, source, units]
