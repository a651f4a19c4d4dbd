"""A compiled step on a GPU: NumPy arrays in and out, and parameters that stay on the device."""

import ctypes
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from irgrad_runtime import abi, jit
from irgrad_runtime.cuda.driver import Device, DeviceError
from irgrad_runtime.cuda.graph import Graph, Kernel, Launch
from irgrad_runtime.cuda.memory import DeviceArray, padded, pinned_bytes
from irgrad_runtime.step import CheckFailed, Extents

MAX_GRAPHS = 64
MAX_DOWNLOAD_BLOCKS = 64
POLLS_PER_QUERY = 2000
"""The host polls memory for the results. Asking the driver now and then notices a fault."""

_BYTE = np.dtype("uint8")
_LAUNCHER = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_int64, ctypes.POINTER(ctypes.c_uint64), ctypes.c_int64
)
_Member = list[int]
"""How many blocks a member of a wave takes, and then its arguments."""


@dataclass(frozen=True)
class Wave:
    image: bytes
    """Its kernel, compiled for the device."""
    members: Sequence[int | str]


@dataclass(frozen=True)
class _Call:
    """All of a call that depends on its shapes and on where its parameters are."""

    extents: Extents
    feeds: list[np.ndarray]
    fetches: list[np.ndarray]
    record: memoryview
    flags: memoryview
    common: list[int]
    waves: list[list[_Member]]


class DeviceStep:
    """One graph launch for each call. Threads that call it take turns.

    A call returns as soon as its results are on the host and nothing can fail any more. The GPU
    may still be updating the parameters then, but all later work on them is queued behind that.
    """

    def __init__(
        self,
        device: Device,
        code: bytes,
        constants: Sequence[np.ndarray],
        waves: Sequence[Wave],
        checks: Sequence[int],
        overlaps: bool,
    ) -> None:
        """`checks` counts those of each kernel. `overlaps` is as for `Graph`."""
        self._device, self._overlaps = device, overlaps
        self._library = jit.load(code, abi.ENTRY)
        self._constants = [DeviceArray.copy_of(device, array) for array in constants]
        loaded = {image: Kernel(device, image) for image in {wave.image for wave in waves}}
        self._kernels = [loaded[wave.image] for wave in waves]
        self._members = [wave.members for wave in waves]
        self._checks = [(launch, at) for launch, count in enumerate(checks) for at in range(count)]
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
                launches = [self._launch(call, at, wave) for at, wave in enumerate(call.waves)]
                known = call, Graph(self._device, launches, self._overlaps)
                if len(self._calls) >= MAX_GRAPHS:
                    del self._calls[next(iter(self._calls))]
                self._calls[key] = known
            return self._run(*known, inputs)

    def time_launches(
        self, extents: Extents, inputs: Sequence[np.ndarray], parameters: Sequence[DeviceArray]
    ) -> list[float]:
        """Makes one call with each kernel in a launch of its own, and gives their seconds."""
        with self._lock:
            call = self._record(extents, inputs, parameters)
            turns = [(at, own) for at, wave in enumerate(call.waves) for own in range(len(wave))]
            stamps = DeviceArray(self._device, (len(turns) + 1,), np.dtype("int64"))
            launches = []
            for number, (at, own) in enumerate([*turns, (0, -1)]):  # the last only reads the clock
                wave = [
                    each if n == own else [0, *each[1:]] for n, each in enumerate(call.waves[at])
                ]
                launches.append(self._launch(call, at, wave, stamps.address + 8 * number))
            self._run(call, Graph(self._device, launches, self._overlaps), inputs)
        spans = zip(turns, pairwise(stamps.read().tolist()), strict=True)
        return [
            (end - start) / 1e9
            for (at, own), (start, end) in spans
            if isinstance(self._members[at][own], int)
        ]

    def _launch(self, call: _Call, at: int, wave: Sequence[_Member], clock: int = 0) -> Launch:
        words = [clock, *call.common, *(word for member in wave for word in member)]
        return Launch(self._kernels[at], sum(member[0] for member in wave), words)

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
        if call.record[0]:
            check, index, limit = call.record[:3]
            raise CheckFailed(*self._checks[check - 1], index, limit)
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
        sizes = (padded(math.prod(shape) * dtype.itemsize) for shape, dtype in specs)
        *offsets, end = accumulate(sizes, initial=0)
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
        transfers: dict[int | str, _Member] = {
            abi.UPLOAD: _copy(device, host, record + abi.COPY_UNIT),
            abi.DOWNLOAD: [-(-down[0] // trips), *down[1:], host + end, trips],
        }
        return _Call(
            extents,
            feeds=views[:count],
            fetches=views[count + 1 :],
            record=views[count].data,
            flags=self._staging[end : end + transfers[abi.DOWNLOAD][0]].data,
            common=[device + record, *extents.sizes.tolist()],
            waves=[[transfers.get(each) or next(steps) for each in wave] for wave in self._members],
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

    def _trace(self, table: Sequence[int], size_count: int) -> list[_Member]:
        members: list[_Member] = []

        @_LAUNCHER
        def launch(_: int, buffers: int, arguments: Sequence[int], tasks: int) -> None:
            own = arguments[1 + size_count : 1 + size_count + (buffers or 2)]
            members.append([tasks, *own] if buffers else _copy(own[0], own[1], tasks))

        step = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
        step(self._library[abi.ENTRY])(
            ctypes.pointer(launch), (ctypes.c_uint64 * len(table))(*table)
        )
        return members


def _copy(target: int, source: int, size: int) -> _Member:
    units = -(-size // abi.COPY_UNIT)
    return [-(-units // abi.BLOCK_THREADS), target, source, units]
