"""Buffers on a GPU, and host buffers that a GPU can reach."""

import ctypes
import math
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from typing import Any, Self

import numpy as np

from irgrad_runtime.cuda.driver import Device, DeviceMemoryError
from irgrad_runtime.memory import ALIGNMENT

_PORTABLE_AND_MAPPED = 3


def padded(size: int) -> int:
    """Every buffer is a whole number of lines, so that a wide access never leaves it."""
    return -(-size // ALIGNMENT) * ALIGNMENT


def lay_out(specs: Iterable[tuple[tuple[int, ...], np.dtype]]) -> list[int]:
    """Where each of some arrays starts when they follow each other, and where the last ends."""
    sizes = (padded(math.prod(shape) * dtype.itemsize) for shape, dtype in specs)
    return list(accumulate(sizes, initial=0))


def _allocate(device: Device, what: str, function: str, size: int, *flags: int) -> int:
    for _ in range(2 if size < 2**63 else 0):
        with suppress(DeviceMemoryError):
            return device.enter().make(function, max(padded(size), ALIGNMENT), *flags)
        device.free_spare()
    message = f"GPU {device.number} is out of {what}: it cannot allocate {size:,} bytes"
    raise DeviceMemoryError(message)


class DeviceArray:
    """A contiguous array in a GPU's memory."""

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.device, self.shape, self.dtype = device, shape, dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.address = _allocate(device, "memory", "cuMemAlloc_v2", self.nbytes)
        self.stream = device.stream
        """The last one to use it."""
        device.release_with(self, "cuMemFree_v2", self.address)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(), dtype)

    @classmethod
    def copy_of(cls, device: Device, array: np.ndarray) -> Self:
        copy = cls(device, array.shape, array.dtype)
        copy.write(array)
        return copy

    def write(self, array: np.ndarray) -> None:
        """It trusts that the shape and dtype are right."""
        self.device.claim([self])
        write_memory(self.device, self.address, array)

    def read(self) -> np.ndarray:
        """A copy on the host, as the steps that were started so far leave it."""
        self.device.claim([self])
        return read_memory(self.device, self.address, self.shape, self.dtype)

    def copy_from(self, source: "DeviceArray") -> None:
        """Puts the bytes of an array that is no larger, and on the same device, at its start."""
        self.device.claim([self, source])
        start_copy(self.device, "DtoD", self.address, source.address, source.nbytes)


def on_device(arrays: Iterable[Any]) -> list[DeviceArray]:
    return [array for array in arrays if isinstance(array, DeviceArray)]


def addresses_of(arrays: Iterable[Any], copies: Iterable[int]) -> list[int]:
    """Where a kernel finds each array. `copies` are the addresses for those from the host."""
    remaining = iter(copies)
    return [x.address if isinstance(x, DeviceArray) else next(remaining) for x in arrays]


def write_memory(device: Device, address: int, array: np.ndarray) -> None:
    dense = np.ascontiguousarray(array)
    start_copy(device, "HtoD", address, dense.ctypes.data, dense.nbytes)
    device.stream.synchronize()


def read_memory(
    device: Device, address: int, shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    array = np.empty(shape, dtype)
    start_copy(device, "DtoH", array.ctypes.data, address, array.nbytes)
    device.stream.synchronize()
    return array


def start_copy(device: Device, way: str, target: int, source: int, size: int) -> None:
    if size:
        device.enter().call(f"cuMemcpy{way}Async_v2", target, source, size, device.stream.handle)


def pinned_bytes(device: Device, size: int) -> np.ndarray:
    """Host memory that kernels reach at the same address."""
    address = _allocate(device, "pinned host memory", "cuMemHostAlloc", size, _PORTABLE_AND_MAPPED)
    owner = (ctypes.c_uint8 * size).from_address(address)
    device.release_with(owner, "cuMemFreeHost", address)
    return np.frombuffer(memoryview(owner), np.uint8)
