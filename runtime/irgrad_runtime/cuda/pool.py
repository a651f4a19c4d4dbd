"""Arrays that come and go at every step. The driver's own allocator would wait for the GPU."""

import math
import threading
from collections import defaultdict
from heapq import heappop, heappush
from itertools import chain

import numpy as np

from irgrad_runtime.cuda.driver import Device
from irgrad_runtime.cuda.memory import DeviceArray, padded, pinned_bytes, start_copy
from irgrad_runtime.cuda.streams import Event

MAX_STAGED_BYTES = 1 << 24
"""A larger array is not worth pinned memory of its own."""

_BYTE = np.dtype("uint8")


class Pool:
    """Keeps free blocks. It drops them before it grows, if they exceed the most it had in use."""

    def __init__(self, device: Device) -> None:
        self._device, self._lock = device, threading.RLock()
        self._blocks: dict[int, DeviceArray] = {}
        """All, by address. One that only a cycle of garbage held would be freed too soon."""
        self._free: dict[int, list[int]] = defaultdict(list)
        """A heap of addresses for each size."""
        self._used_bytes = self._free_bytes = self._most_used = 0
        self._staging: dict[int, list[np.ndarray]] = defaultdict(list)
        self._uploads: list[tuple[Event, np.ndarray, bool]] = []
        """The pinned memory that the GPU may still be reading, and whether it is the pool's."""
        device.keepers.add(self)

    def take(self, size: int) -> DeviceArray:
        """The lowest block goes first, so that a loop meets the same addresses, and graphs."""
        with self._lock:
            if addresses := self._free[size]:
                block = self._blocks[heappop(addresses)]
                self._free_bytes -= size
            else:
                if self._free_bytes > self._most_used:
                    self.free_spare()
                block = DeviceArray(self._device, (size,), _BYTE)
                self._blocks[block.address] = block
            self._used_bytes += size
            self._most_used = max(self._most_used, self._used_bytes)
        return block

    def give_back(self, block: DeviceArray) -> None:
        with self._lock:
            heappush(self._free[block.nbytes], block.address)
            self._used_bytes -= block.nbytes
            self._free_bytes += block.nbytes

    def free_spare(self) -> None:
        with self._lock:
            free, self._free, self._free_bytes = self._free, defaultdict(list), 0
            for address in chain.from_iterable(free.values()):
                del self._blocks[address]
            self._staging.clear()

    def borrow_staging(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Pinned memory to fill, and then to pass to `start_upload`."""
        size = 1 << (math.prod(shape) * dtype.itemsize).bit_length()
        with self._lock:
            self._end_uploads()
            spare = self._staging[size]
            return np.ndarray(
                shape, dtype, spare.pop() if spare else pinned_bytes(self._device, size)
            )

    def start_upload(self, pinned: np.ndarray, is_borrowed: bool) -> "PooledArray":
        """It does not wait for the copy, so nothing may change `pinned` any more."""
        array = PooledArray(self._device, pinned.shape, pinned.dtype)
        self._device.claim([array])
        start_copy(self._device, "HtoD", array.address, pinned.ctypes.data, pinned.nbytes)
        with self._lock:
            self._end_uploads()
            self._uploads.append((self._device.stream.mark(), pinned, is_borrowed))
        return array

    def _end_uploads(self) -> None:
        while self._uploads and self._uploads[0][0].has_happened():
            _, pinned, is_borrowed = self._uploads.pop(0)
            if is_borrowed:
                assert isinstance(pinned.base, np.ndarray)
                self._staging[len(pinned.base)].append(pinned.base)


_pools: dict[Device, Pool] = {}


def pool_of(device: Device) -> Pool:
    return _pools.get(device) or _pools.setdefault(device, Pool(device))


def free_all_spare() -> None:
    """On each GPU that has a pool."""
    for device in list(_pools):
        device.free_spare()


class PooledArray(DeviceArray):
    """Its block serves later arrays at once, since their work is queued behind its own."""

    _block: DeviceArray | None = None

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.device, self.shape, self.dtype = device, shape, dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        self._pool = pool_of(device)
        self._block = block = self._pool.take(padded(self.nbytes))
        self.address, self.stream = block.address, block.stream

    def __del__(self) -> None:
        if self._block is not None:
            self._block.stream = self.stream
            self._pool.give_back(self._block)

    @classmethod
    def of(cls, device: Device, array: np.ndarray | DeviceArray) -> "PooledArray":
        """A copy, made without waiting for the GPU unless it is large or from another one."""
        if isinstance(array, DeviceArray) and array.device is device:
            copy = cls(device, array.shape, array.dtype)
            copy.copy_from(array)
            return copy
        if array.nbytes > MAX_STAGED_BYTES:
            return cls.copy_of(device, np.asarray(array))
        staged = pool_of(device).borrow_staging(array.shape, array.dtype)
        staged[...] = array
        return pool_of(device).start_upload(staged, is_borrowed=True)
