"""A CUDA driver for tests, whose GPU is this machine's processor.

The real runtime calls it, and it runs the very LLVM functions that would have become PTX. New
memory is filled with NaN, and a write just past a buffer fails the launch. Queued work is done
as late as it can be: when the host, or another stream, waits for it.
"""

import ctypes
import itertools
import math
import re
import threading
import time
from collections import defaultdict, deque
from functools import cache, partial
from pathlib import Path
from string import Template

import numpy as np
from gpu import tensor_cores

from irgrad.codegen.llvm import overload, vector_type
from irgrad.codegen.ptx import assembly
from irgrad.codegen.ptx.function import BYTES
from irgrad.frontend.mode import process
from irgrad.passes.targets import find_target
from irgrad_runtime import abi, jit
from irgrad_runtime.cuda import driver, pool
from irgrad_runtime.cuda.graph import NodeParameters
from irgrad_runtime.memory import aligned_empty

STACK_BYTES = 1 << 16
FENCE_BYTES = 256
OUT_OF_MEMORY, NO_DEVICE, NOT_READY, LAUNCH_FAILED = 2, 100, 600, 719


def _parameters(source):
    return re.search(rf"define void @{abi.WAVE_ENTRY}\((.*?)\)", source)[1].split(", ")


def _load_if(element, lanes):
    whole = vector_type(element, lanes)
    return f"""
        define internal {whole} @load_if.{overload(element, lanes)}(ptr %p, i1 %flag) {{
          br i1 %flag, label %read, label %skip
        read:
          %value = load {whole}, ptr %p, align {lanes * BYTES[element]}
          ret {whole} %value
        skip:
          ret {whole} zeroinitializer
        }}"""


def to_host_module(source, gpu):
    """Stands in for `assembly.to_ptx`."""
    parameters = _parameters(source.text)
    reads = [
        f"%at{at} = getelementptr ptr, ptr %words, i32 {at}\n"
        f"%word{at} = load ptr, ptr %at{at}\n"
        f"{name} = load {kind}, ptr %word{at}"
        for at, (kind, name) in enumerate(map(str.split, parameters))
    ]
    scheduler = Template(Path(__file__).with_name("block.ll").read_text()).substitute(
        threads=abi.BLOCK_THREADS,
        stack_bytes=STACK_BYTES,
        shared_bytes=source.shared_bytes,
        how="together" if re.search("@barrier|@exchange|@mma", source.text) else "apart",
    )
    loads = [each for each in assembly.LOAD_TYPES if f"load_if.{overload(*each)}(" in source.text]
    call = f"call void @{abi.WAVE_ENTRY}({', '.join(parameters)})"
    return "\n".join(
        [
            source.text,
            *tensor_cores.definitions(source.text),
            *itertools.starmap(_load_if, loads),
            *("define internal void @call_wave(ptr %words) {", *reads, call, "ret void", "}"),
            scheduler,
        ]
    )


@cache
def _load(source):
    host = find_target("host")
    library = jit.load(jit.compile_modules([source], host.triple, host.cpu, host.features), "run")
    types = (ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    return ctypes.PYFUNCTYPE(*types)(library["run"]), len(_parameters(source)), library


def _put(address, value, kind=ctypes.c_void_p):
    kind.from_address(address).value = value


class SimulatedCuda:
    """Stands in for the driver's library. A handle is a key of `objects`."""

    def __init__(self, version=12030, devices=2, capability=(9, 0), memory=1 << 30):
        self.version, self.devices, self.capability = version, devices, capability
        self.free_bytes = memory
        self.objects, self.buffers = {}, {}
        self.calls, self.edges = [], set()
        self.queued = []
        """The graph launches and the waits of each stream."""
        self._pending = defaultdict(deque)
        self._tickets, self._fault = itertools.count(), 0
        self._lock = threading.RLock()
        self._handles = itertools.count(1)
        self._stacks = aligned_empty(((abi.BLOCK_THREADS + 1) * STACK_BYTES,), np.dtype("uint8"))
        for name, types in (driver.SIGNATURES | {"cuDriverGetVersion": [ctypes.c_void_p]}).items():
            setattr(self, name, ctypes.CFUNCTYPE(ctypes.c_int, *types)(self._answer(name)))

    def _answer(self, name):
        method = getattr(self, "_" + name.removeprefix("cu").removesuffix("_v2"))

        def answer(*arguments):
            self.calls.append(name)
            with self._lock:
                return method(*arguments) or 0

        return answer

    def _new(self, result, value=None):
        self.objects[handle := next(self._handles)] = value
        _put(result, handle)

    def _drop(self, handle):
        del self.objects[handle]

    def _use(self, handle):
        return handle not in self.objects

    def _create(self, result, *options):
        self._new(result)

    _DevicePrimaryCtxRetain = _StreamCreateWithPriority = _EventCreate = _create
    _StreamDestroy = _EventDestroy = _drop
    _LinkDestroy = _ModuleUnload = _GraphDestroy = _GraphExecDestroy = _drop
    _CtxSetCurrent = _use

    def _queue(self, stream, work):
        self._pending[stream].append((ticket := next(self._tickets), work))
        return ticket

    def _finish(self, stream, last=math.inf):
        """Does a stream's work up to a ticket. A fault lasts, as on a GPU."""
        pending = self._pending[stream]
        while pending and pending[0][0] <= last:
            self._fault = pending.popleft()[1]() or self._fault
        return self._fault

    _StreamQuery = _StreamSynchronize = _finish

    def _CtxSynchronize(self):
        return max(map(self._finish, list(self._pending)), default=0)

    def _EventRecord(self, event, stream):
        times = []
        ticket = self._queue(stream, lambda: times.append(time.perf_counter()))
        self.objects[event] = stream, ticket, times

    def _EventQuery(self, event):
        return 0 if self.objects[event][2] else NOT_READY

    def _EventSynchronize(self, event):
        return self._finish(*self.objects[event][:2])

    def _EventElapsedTime(self, result, start, end):
        if not all(times := [self.objects[event][2] for event in (start, end)]):
            return NOT_READY
        return _put(result, 1000 * (times[1][0] - times[0][0]), ctypes.c_float)

    def _StreamWaitEvent(self, stream, event, flags):
        self.queued.append((stream, "wait", self.objects[event][0]))
        self._queue(stream, partial(self._finish, *self.objects[event][:2]))

    def _DriverGetVersion(self, result):
        _put(result, self.version, ctypes.c_int)

    def _Init(self, flags):
        return 0 if self.devices else NO_DEVICE

    def _GetErrorString(self, status, result):
        _put(result, None)

    def _DeviceGetCount(self, result):
        _put(result, self.devices, ctypes.c_int)

    def _DeviceGet(self, result, number):
        _put(result, number, ctypes.c_int)

    def _DeviceGetAttribute(self, result, which, device):
        _put(result, {75: self.capability[0], 76: self.capability[1]}[which], ctypes.c_int)

    def _MemAlloc(self, result, size, flags=0):
        if size > self.free_bytes:
            return OUT_OF_MEMORY
        buffer = aligned_empty((size + FENCE_BYTES,), np.dtype("uint8"))
        buffer[:] = 255
        self.buffers[buffer.ctypes.data] = buffer
        self.free_bytes -= size
        return _put(result, buffer.ctypes.data)

    def _MemFree(self, address):
        self.free_bytes += len(self.buffers.pop(address)) - FENCE_BYTES

    _MemHostAlloc, _MemFreeHost = _MemAlloc, _MemFree

    def _MemcpyDtoDAsync(self, target, source, size, stream):
        def copy():
            ctypes.memmove(target, source, size)

        self._queue(stream, copy)

    _MemcpyHtoDAsync = _MemcpyDtoHAsync = _MemcpyDtoDAsync

    def _LinkCreate(self, count, options, values, result):
        self._new(result)

    def _LinkAddData(self, link, kind, text, *rest):
        self.objects[link] = ctypes.create_string_buffer(text, len(text))

    def _LinkComplete(self, link, image, size):
        _put(image, ctypes.addressof(self.objects[link]))
        _put(size, len(self.objects[link]), ctypes.c_size_t)

    def _ModuleLoadData(self, result, image):
        self._new(result, _load(image.decode()))

    def _ModuleGetFunction(self, result, module, name):
        _put(result, module)

    def _GraphCreate(self, result, flags):
        self._new(result, [])

    def _GraphAddKernelNode(self, result, graph, dependencies, count, described):
        node = NodeParameters.from_address(described)
        run, count, _ = self.objects[node.function]
        places = (ctypes.POINTER(ctypes.c_uint64) * count).from_address(node.arguments)
        self.objects[graph].append((run, node.grid[0], np.array([p[0] for p in places], np.uint64)))
        _put(result, len(self.objects[graph]))

    def _GraphAddDependencies(self, graph, before, after, edge, count):
        self.edges.add(edge)
        first, second = (ctypes.c_void_p.from_address(node).value for node in (before, after))
        return second != first + 1

    def _GraphInstantiateWithFlags(self, result, graph, flags):
        self._new(result, self.objects[graph])

    def _GraphLaunch(self, graph, stream):
        self.queued.append((stream, "launch"))
        self._queue(stream, partial(self._run, self.objects[graph]))

    def _run(self, nodes):
        for run, blocks, words in nodes:
            places = words.ctypes.data + 8 * np.arange(len(words))
            if not run(blocks, places.ctypes.data, self._stacks.ctypes.data):
                return LAUNCH_FAILED
        fences = (buffer[-FENCE_BYTES:] for buffer in list(self.buffers.values()))
        return LAUNCH_FAILED if any(fence.min() != 255 for fence in fences) else 0


def simulated(patch, cache_folder, **options):
    """Makes the simulator the only GPU. What it compiles must not reach the usual cache."""
    library = SimulatedCuda(**options)
    patch.setenv("IRGRAD_CACHE_DIR", str(cache_folder))
    patch.setattr(assembly, "to_ptx", to_host_module)
    patch.setattr(driver, "open_library", lambda: library)
    patch.setattr(driver, "get_driver", cache(driver.Driver))
    patch.setattr(driver, "_open_device", cache(driver.Device))
    for name in ("place_call", "has_detours"):  # so that they are put back
        patch.setattr(process, name, getattr(process, name))
    patch.setattr(pool, "_pools", {})
    return library
