"""The CUDA driver, and each GPU's context."""

import ctypes
import os
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any

from irgrad_runtime.cuda.streams import Stream
from irgrad_runtime.forks import fork_safe_lock

LIBRARY = "libcuda.so.1"
LEAST_VERSION = 12030
"""CUDA 12.3 lets a graph's kernel start before the one that it follows has ended."""
LEAST_CAPABILITY = (7, 5)

_OUT_OF_MEMORY, _NO_DEVICE, _NOT_READY = 2, 100, 600
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_JIT_INPUT_PTX, _JIT_ERROR_LOG, _JIT_ERROR_LOG_BYTES = 1, 5, 6

_P = c_void_p
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorString": (c_int, _P),
    "cuDeviceGetCount": (_P,),
    "cuDeviceGet": (_P, c_int),
    "cuDeviceGetAttribute": (_P, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (_P, c_int),
    "cuCtxSetCurrent": (_P,),
    "cuCtxSynchronize": (),
    "cuStreamCreateWithPriority": (_P, c_uint, c_int),
    "cuStreamDestroy_v2": (_P,),
    "cuStreamWaitEvent": (_P, _P, c_uint),
    "cuStreamQuery": (_P,),
    "cuStreamSynchronize": (_P,),
    "cuEventCreate": (_P, c_uint),
    "cuEventRecord": (_P, _P),
    "cuEventQuery": (_P,),
    "cuEventSynchronize": (_P,),
    "cuEventElapsedTime": (_P, _P, _P),
    "cuEventDestroy_v2": (_P,),
    "cuMemAlloc_v2": (_P, c_size_t),
    "cuMemFree_v2": (_P,),
    "cuMemHostAlloc": (_P, c_size_t, c_uint),
    "cuMemFreeHost": (_P,),
    "cuMemcpyHtoDAsync_v2": (_P, _P, c_size_t, _P),
    "cuMemcpyDtoHAsync_v2": (_P, _P, c_size_t, _P),
    "cuMemcpyDtoDAsync_v2": (_P, _P, c_size_t, _P),
    "cuLinkCreate_v2": (c_uint, _P, _P, _P),
    "cuLinkAddData_v2": (_P, c_int, c_char_p, c_size_t, c_char_p, c_uint, _P, _P),
    "cuLinkComplete": (_P, _P, _P),
    "cuLinkDestroy": (_P,),
    "cuModuleLoadData": (_P, c_char_p),
    "cuModuleGetFunction": (_P, _P, c_char_p),
    "cuModuleUnload": (_P,),
    "cuGraphCreate": (_P, c_uint),
    "cuGraphAddKernelNode_v2": (_P, _P, _P, c_size_t, _P),
    "cuGraphAddDependencies_v2": (_P, _P, _P, c_char_p, c_size_t),
    "cuGraphInstantiateWithFlags": (_P, _P, ctypes.c_ulonglong),
    "cuGraphDestroy": (_P,),
    "cuGraphLaunch": (_P, _P),
    "cuGraphExecDestroy": (_P,),
}


class DeviceError(RuntimeError):
    """The GPU cannot do what was asked."""


class DeviceMemoryError(DeviceError, MemoryError):
    """The GPU has too little free memory."""


def open_library() -> Any:
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError:
        message = f"there is no NVIDIA driver: {LIBRARY} cannot be loaded"
        raise DeviceError(f"{message}. Install one, or use the CPU") from None


class Driver:
    def __init__(self) -> None:
        self.library = library = open_library()
        library.cuDriverGetVersion(byref(version := c_int()))
        self.version = version.value
        if self.version < LEAST_VERSION:
            raise DeviceError(
                f"the NVIDIA driver is too old: it supports CUDA {_dotted(self.version)}, "
                f"and irgrad needs {_dotted(LEAST_VERSION)} or later"
            )
        for name, types in SIGNATURES.items():
            getattr(library, name).argtypes = types
        self.count = 0
        if (status := library.cuInit(0)) != _NO_DEVICE:
            self.check("cuInit", status)
            self.count = self.make("cuDeviceGetCount", kind=c_int)
        self.is_forked = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "is_forked", True))

    def check(self, name: str, status: int) -> None:
        if status:
            self.library.cuGetErrorString(status, byref(text := c_char_p()))
            reason = text.value.decode() if text.value else f"error {status}"
            error = DeviceMemoryError if status == _OUT_OF_MEMORY else DeviceError
            raise error(f"the CUDA driver's {name} failed: {reason}")

    def call(self, name: str, *arguments: Any) -> None:
        self.check(name, getattr(self.library, name)(*arguments))

    def make(self, name: str, *arguments: Any, kind: Any = c_void_p) -> Any:
        """Calls a function that gives its result through its first argument."""
        self.call(name, byref(result := kind()), *arguments)
        return result.value

    def poll(self, name: str, handle: int) -> bool:
        """Whether a stream or an event is done."""
        status = getattr(self.library, name)(handle)
        self.check(name, 0 if status == _NOT_READY else status)
        return status == 0

    def require_own_process(self) -> None:
        if self.is_forked:
            raise DeviceError(
                "CUDA cannot be used in a process that was forked after its parent had used it: "
                "start the process with the 'spawn' method"
            )


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


class Device:
    """One GPU. A thread's work goes to its current stream, which all threads share at first."""

    def __init__(self, driver: Driver, number: int) -> None:
        driver.require_own_process()
        if not 0 <= number < driver.count:
            raise DeviceError(f"there is no GPU {number}: the driver finds {driver.count}")
        self.driver, self.number = driver, number
        handle = driver.make("cuDeviceGet", number, kind=c_int)
        self.capability = tuple(
            driver.make("cuDeviceGetAttribute", which, handle, kind=c_int)
            for which in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
        )
        if self.capability < LEAST_CAPABILITY:
            have, need = (".".join(map(str, each)) for each in (self.capability, LEAST_CAPABILITY))
            raise DeviceError(f"GPU {number} has compute capability {have}; irgrad needs {need}")
        self._context = driver.make("cuDevicePrimaryCtxRetain", handle)
        self._first_stream, self._thread = Stream(self), threading.local()
        self.has_streams = False
        self.keepers: weakref.WeakSet[Any] = weakref.WeakSet()
        """What keeps memory for later, until its `free_spare` is called."""

    @property
    def stream(self) -> Stream:
        return vars(self._thread).get("stream", self._first_stream)

    def use(self, stream: Stream) -> None:
        self._thread.stream, self.has_streams = stream, True

    def claim(self, arrays: Sequence[Any]) -> None:
        """Puts the current stream behind those that last used `arrays`, so that none can race."""
        if self.has_streams:
            stream = self.stream
            for other in {array.stream for array in arrays} - {stream}:
                stream.wait(other.mark())
            for array in arrays:
                array.stream = stream

    def enter(self) -> Driver:
        """The driver, with this GPU as the calling thread's."""
        driver = self.driver
        driver.require_own_process()
        driver.check("cuCtxSetCurrent", driver.library.cuCtxSetCurrent(self._context))
        return driver

    def free_spare(self) -> None:
        for keeper in list(self.keepers):
            keeper.free_spare()

    def synchronize(self) -> None:
        """Waits for every stream."""
        self.enter().call("cuCtxSynchronize")

    def release_with(self, owner: object, release: str, handle: int, waits: bool = True) -> None:
        """Calls the driver's `release` once `owner` is gone. It `waits` for the work in flight."""
        weakref.finalize(owner, self._release, release, handle, waits).atexit = False

    def _release(self, release: str, handle: int, waits: bool) -> None:
        with suppress(DeviceError):  # after a fork or a fault there is nothing left to release
            if waits:
                self.synchronize()
            self.enter().call(release, handle)

    def assemble(self, ptx: str) -> bytes:
        """Compiles PTX for this GPU. Unlike loading it, this runs in several threads at once."""
        driver, log = self.enter(), ctypes.create_string_buffer(4096)
        options = (c_int * 2)(_JIT_ERROR_LOG, _JIT_ERROR_LOG_BYTES)
        values = (c_void_p * 2)(ctypes.addressof(log), len(log))
        driver.call("cuLinkCreate_v2", 2, options, values, byref(link := c_void_p()))
        try:
            text = ptx.encode()
            driver.call(
                "cuLinkAddData_v2",
                link,
                _JIT_INPUT_PTX,
                text,
                len(text) + 1,
                b"wave",
                0,
                None,
                None,
            )
            driver.call(
                "cuLinkComplete", link, byref(image := c_void_p()), byref(size := c_size_t())
            )
            return ctypes.string_at(image, size.value)
        except DeviceError as error:
            raise type(error)(f"{error}\n{log.value.decode(errors='replace')}".strip()) from None
        finally:
            driver.call("cuLinkDestroy", link)


_lock = fork_safe_lock()
get_driver = cache(Driver)
_open_device = cache(Device)


def get_device(number: int) -> Device:
    with _lock:
        return _open_device(get_driver(), number)


def count_devices() -> int:
    """How many GPUs there are. Without a driver that will do, none."""
    with _lock, suppress(DeviceError):
        return get_driver().count
    return 0
