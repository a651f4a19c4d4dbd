"""A compiled step on a GPU: its parameters stay on the device, and its inputs and results may."""

import ctypes
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from irgrad_runtime import abi, jit
from irgrad_runtime.cuda.driver import DeviceError
from irgrad_runtime.cuda.graph import Graph
from irgrad_runtime.cuda.memory import DeviceArray, addresses_of, lay_out, on_device, pinned_bytes
from irgrad_runtime.cuda.pool import PooledArray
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
    feeds: list[tuple[int, np.ndarray]]
    """The position of each input from the host, and where it is staged."""
    fetches: list[np.ndarray]
    record: memoryview
    flags: memoryview
    turns: list[Turn]


class DeviceStep:
    """One graph launch for each call. Threads that call it take turns.

    A call returns as soon as its results are on the host and nothing can fail any more. The GPU
    may still be updating the parameters then, but all later work on them is queued behind that.
    """

    def __init__(
        self, waves: Waves, code: bytes, constants: Sequence[np.ndarray], keeps_results: bool
    ) -> None:
        """With `keeps_results` they are `DeviceArray`s, and inputs may be such too."""
        self._waves, self._device, self._keeps_results = waves, waves.device, keeps_results
        self._library = jit.load(code, abi.ENTRY)
        self._constants = [DeviceArray.copy_of(waves.device, array) for array in constants]
        self._memory: DeviceArray | None = None
        self._staging = np.empty(0, _BYTE)
        self._calls: dict[tuple[int, ...], tuple[_Call, Graph]] = {}
        self._is_abandoned = False
        self._lock = threading.Lock()
        self._device.keepers.add(self)

    def free_spare(self) -> None:
        if self._lock.acquire(blocking=False):  # or else a call is using the memory
            try:
                self._calls.clear()
                self._memory = None
            finally:
                self._lock.release()

    def __call__(
        self,
        extents: Extents,
        inputs: Sequence[Any],
        parameters: Sequence[DeviceArray],
        made: list[Any] | None = None,
    ) -> list[Any]:
        """It trusts that shapes and dtypes are right, and that arrays are on its own device."""
        key = (id(extents), *[parameter.address for parameter in parameters])
        kept = self._new_results(extents)
        if made is not None:
            made += kept
        if self._keeps_results:
            key += tuple([x.address if isinstance(x, DeviceArray) else 0 for x in (*inputs, *kept)])
        with self._lock:
            if (known := self._calls.get(key)) is None:
                call = self._record(extents, inputs, parameters, kept)
                known = call, self._waves.graph(call.turns)
                if len(self._calls) >= MAX_GRAPHS:
                    del self._calls[next(iter(self._calls))]
                self._calls[key] = known
            return self._run(*known, inputs, parameters, kept)

    def run_timed(
        self, extents: Extents, inputs: Sequence[Any], parameters: Sequence[DeviceArray]
    ) -> tuple[list[Any], np.ndarray]:
        """As `Step.run_timed`."""
        kept = self._new_results(extents)
        with self._lock:
            call = self._record(extents, inputs, parameters, kept)
            stopwatch = Stopwatch(self._waves, call.turns)
            results = self._run(call, stopwatch.graph, inputs, parameters, kept)
            return results, as_table(stopwatch.read(), len(extents.sizes))

    def _new_results(self, extents: Extents) -> list[DeviceArray]:
        specs = extents.results if self._keeps_results else ()
        return [PooledArray(self._device, *spec) for spec in specs]

    def _run(
        self,
        call: _Call,
        graph: Graph,
        inputs: Sequence[Any],
        parameters: Sequence[DeviceArray],
        kept: list[DeviceArray],
    ) -> list[Any]:
        if self._is_abandoned:  # by Ctrl-C, while the GPU was still using the staging memory
            self._device.synchronize()
        if self._device.has_streams:
            self._device.claim([self._memory, *on_device(inputs), *parameters, *kept])
        for at, feed in call.feeds:
            feed[...] = inputs[at]
        flags, call.record[0] = call.flags, 0
        flags[:] = bytes(len(flags))
        self._is_abandoned = True
        graph.start()
        self._await(flags)
        self._is_abandoned = False
        self._waves.require_success(call.record)
        return kept or [fetch.copy() for fetch in call.fetches]

    def _await(self, flags: memoryview) -> None:
        done = b"\1" * len(flags)
        while True:
            for _ in range(POLLS_PER_QUERY):
                if flags == done:
                    return
            if self._device.stream.is_idle() and flags != done:
                raise DeviceError("the GPU ended a step without giving its results")

    def _record(
        self,
        extents: Extents,
        inputs: Sequence[Any],
        parameters: Sequence[DeviceArray],
        kept: Sequence[DeviceArray],
    ) -> _Call:
        """Lays out the memory of a call, and runs the step on the host to learn its launches.

        The device holds the inputs from the host, the error record, the results for the host and
        the arena, in that order. The staging memory mirrors all but the arena, so that each way is
        one copy. The host's flags follow it there.
        """
        fed = {at: x for at, x in enumerate(inputs) if not isinstance(x, DeviceArray)}
        specs = [(x.shape, x.dtype) for x in fed.values()]
        specs += [((8,), np.dtype("int64")), *(() if kept else extents.results)]
        *offsets, end = lay_out(specs)
        self._reserve(end + abi.ARENA_HEADER + extents.arena_bytes, end + MAX_DOWNLOAD_BLOCKS)
        assert self._memory is not None
        device, host, count = self._memory.address, self._staging.ctypes.data, len(fed)
        views = [
            np.ndarray(*spec, self._staging, at) for spec, at in zip(specs, offsets, strict=True)
        ]
        places, record = [device + at for at in offsets], offsets[count]

        table = [
            device + end,
            extents.sizes.ctypes.data,
            *addresses_of(inputs, places),
            *(array.address for array in (*parameters, *self._constants, *kept)),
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
            feeds=list(zip(fed, views, strict=False)),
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
