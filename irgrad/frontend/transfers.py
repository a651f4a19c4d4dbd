"""Moves eager tensors between the host, its pinned memory and GPUs."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from irgrad.dialects.core import CheckIndexOp
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.frontend.eager.devices import PlaceError, device_of, moved, resident
from irgrad.frontend.eager.graph import Node, edge_of, tensor_of
from irgrad.frontend.eager.pullback import Flags
from irgrad.frontend.eager.trace import Slot, holding
from irgrad.frontend.eager.writes import version_of
from irgrad.frontend.mode import thread
from irgrad.frontend.places import (
    CUDAPinnedPlace,
    Place,
    gpu_of,
    place_of,
    require_gpu,
    to_place,
)
from irgrad.frontend.tensor import Tensor
from irgrad_runtime.cuda.memory import pinned_bytes
from irgrad_runtime.cuda.pool import pool_of


class _Pinned(Slot):
    """Its array is in host memory that a GPU can copy from by itself."""

    __slots__ = ()


class _Move(Node):
    """Its gradient goes back to where the tensor came from."""

    __slots__ = ("source",)

    def __init__(self, tensor: Tensor) -> None:
        super().__init__([edge_of(tensor)], 1)
        self.source = place_of(device_of(tensor._slot))

    def pull_tensors(self, cotangents: list[Any], wanted: Flags | None) -> list[Any]:
        return [transfer(cotangents[0], self.source)]


def find_place(tensor: Tensor) -> Place:
    """Where the value is. For a tensor of a program, that is the current device."""
    if not tensor.is_eager:
        return to_place(None)
    return CUDAPinnedPlace() if type(tensor._slot) is _Pinned else place_of(device_of(tensor._slot))


def _slot_in(slot: Slot, place: Place) -> Slot:
    if isinstance(place, CUDAPinnedPlace):
        array = slot.read()
        memory = pinned_bytes(require_gpu(None), max(array.nbytes, 1))
        pinned = np.ndarray(array.shape, array.dtype, memory)
        pinned[...] = array
        return _Pinned(slot.spec, pinned)
    if type(slot) is not _Pinned:
        return moved(slot, gpu_of(place))
    if (gpu := gpu_of(place)) is None:
        return holding(slot.read().copy())
    return resident(pool_of(gpu).start_upload(slot.read(), is_borrowed=False))


def transfer(tensor: Tensor, place: Place, blocking: bool = False) -> Tensor:
    """The tensor itself if it is in `place` or in a program, which runs on one device."""
    if not tensor.is_eager or thread.capture is not None or find_place(tensor) == place:
        return tensor
    slot = _slot_in(tensor._slot, place)
    if blocking and (gpu := gpu_of(place)):
        gpu.stream.synchronize()
    has_gradient = thread.grad_enabled and not tensor.stop_gradient
    return tensor_of(slot, (_Move(tensor), 0) if has_gradient else None)


def transfer_all(tensors: Iterable[Tensor], place: Place, blocking: bool) -> None:
    """Moves eager tensors, and their gradients. They stay the same objects."""
    for tensor in tensors:
        if tensor.is_eager and find_place(tensor) != place:
            tensor._version, tensor._view = version_of(tensor) + 1, None
            tensor._slot, tensor._origin = _slot_in(tensor._slot, place), None
            transfer_all([] if tensor._grad is None else [tensor._grad], place, False)
    if blocking and (gpu := gpu_of(place)):
        gpu.stream.synchronize()


def async_read(source: Tensor, index: Any, place: Place | str | None = None) -> Tensor:
    """The rows `index` of a tensor on the host, on a GPU. It does not wait for their copy.

    The copy is queued on the GPU's current stream. No gradient goes back to `source`.
    """
    gpu, rows = require_gpu(place), np.asarray(index)
    if not isinstance(source, Tensor) or device_of(source._slot) is not None:
        raise PlaceError("async_read needs a tensor on the host as its source")
    if rows.dtype.kind not in "iu" and rows.size:
        raise DTypeError(f"async_read needs integers as its index, but gets {rows.dtype}")
    if not (table := source._array()).ndim:
        raise ShapeError(f"async_read needs a tensor with rows, but gets {source.spec}")
    rows = CheckIndexOp.evaluate(rows.astype(np.int64), np.array(len(table)))
    staged = pool_of(gpu).borrow_staging((*rows.shape, *table.shape[1:]), table.dtype)
    np.take(table, rows, axis=0, out=staged, mode="clip")  # any other mode makes a copy first
    return tensor_of(resident(pool_of(gpu).start_upload(staged, is_borrowed=True)))
