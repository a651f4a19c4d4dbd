"""Buffers on a GPU, and host buffers that a GPU can reach."""

import ctypes
import math
from typing import Self

import numpy as np

from irgrad_runtime.cuda.driver import Device, DeviceMemoryError
from irgrad_runtime.memory import ALIGNMENT

_PORTABLE_AND_MAPPED = 3


def padded(size: int) -> int:
    """Every buffer is a whole number of lines, so that a wide access never leaves it."""
    return -(-size // ALIGNMENT) * ALIGNMENT


def _allocate(device: Device, what: str, function: str, size: int, *flags: int) -> int:
    try:
        if size >= 2**63:
            raise DeviceMemoryError
        return device.enter().make(function, max(padded(size), ALIGNMENT), *flags)
    except DeviceMemoryError:
        message = f"GPU {device.number} is out of {what}: it cannot allocate {size:,} bytes"
        raise DeviceMemoryError(message) from None


class DeviceArray:
    """A contiguous array in a GPU's memory."""

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.device, self.shape, self.dtype = device, shape, dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.address = _allocate(device, "memory", "cuMemAlloc_v2", self.nbytes)
        device.release_with(self, "cuMemFree_v2", self.address)

    @classmethod
    def copy_of(cls, device: Device, array: np.ndarray) -> Self:
        copy = cls(device, array.shape, array.dtype)
        copy.write(array)
        return copy

    def write(self, array: np.ndarray) -> None:
        """It trusts that the shape and dtype are right."""
        dense = np.ascontiguousarray(array)
        self._transfer("cuMemcpyHtoDAsync_v2", self.address, dense.ctypes.data)

    def read(self) -> np.ndarray:
        """A copy on the host, as the steps that were started so far leave it."""
        array = np.empty(self.shape, self.dtype)
        self._transfer("cuMemcpyDtoHAsync_v2", array.ctypes.data, self.address)
        return array

    def _transfer(self, function: str, target: int, source: int) -> None:
        if self.nbytes:
            self.device.enter().call(function, target, source, self.nbytes, self.device.stream)
            self.device.synchronize()


def pinned_bytes(device: Device, size: int) -> np.ndarray:
    """Host memory that kernels reach at the same address."""
    address = _allocate(device, "pinned host memory", "cuMemHostAlloc", size, _PORTABLE_AND_MAPPED)
    owner = (ctypes.c_uint8 * size).from_address(address)
    device.release_with(owner, "cuMemFreeHost", address)
    return np.frombuffer(memoryview(owner), np.uint8)
