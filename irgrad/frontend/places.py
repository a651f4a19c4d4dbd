"""The devices that programs run on."""

import operator
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from irgrad_runtime.cuda import driver


class _Place:
    def is_cpu_place(self) -> bool:
        return isinstance(self, CPUPlace)

    def is_gpu_place(self) -> bool:
        return isinstance(self, CUDAPlace)

    def is_cuda_pinned_place(self) -> bool:
        return isinstance(self, CUDAPinnedPlace)


@dataclass(frozen=True)
class CPUPlace(_Place):
    """The host's processor and memory."""

    def __repr__(self) -> str:
        return "Place(cpu)"


@dataclass(frozen=True)
class CUDAPlace(_Place):
    """An NVIDIA GPU. Making the place raises unless that GPU can be used."""

    device_id: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "device_id", operator.index(self.device_id))
        driver.get_device(self.device_id)

    def __repr__(self) -> str:
        return f"Place(gpu:{self.device_id})"

    def get_device_id(self) -> int:
        return self.device_id


@dataclass(frozen=True)
class CUDAPinnedPlace(_Place):
    """Host memory that a GPU can copy from by itself. Work on it is done by the CPU."""

    def __repr__(self) -> str:
        return "Place(gpu_pinned)"


Place: TypeAlias = CPUPlace | CUDAPlace | CUDAPinnedPlace

_SELECTION = "FLAGS_selected_gpus"
_current: Place = CPUPlace()
_current_gpu: driver.Device | None = None

on_gpu_chosen: list[Callable[[], None]] = []
"""Each is called when a GPU becomes the current device."""


def to_place(place: Place | str | None) -> Place:
    """Reads a place or its name. None means the current device."""
    if place is None or isinstance(place, Place):
        return place or _current
    if place == "cpu":
        return CPUPlace()
    if not isinstance(place, str) or not (named := re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", place)):
        raise ValueError(f"irgrad has no device {place!r}: use 'cpu', 'gpu', 'gpu:1' or a place")
    return CUDAPlace(int(named[1]) if named[1] else selected_gpus()[0])


def selected_gpus() -> list[int]:
    """The numbers in the environment, or else those of all GPUs. With no GPU, that is `[0]`."""
    listed = os.environ.get(_SELECTION, "").replace(",", " ").split()
    if not all(map(str.isdecimal, listed)):
        raise ValueError(f"{_SELECTION} must list numbers, but has {listed}")
    return list(map(int, listed)) or list(range(max(driver.count_devices(), 1)))


def gpu_of(place: Place) -> driver.Device | None:
    return driver.get_device(place.device_id) if isinstance(place, CUDAPlace) else None


def place_of(gpu: driver.Device | None) -> Place:
    return CPUPlace() if gpu is None else CUDAPlace(gpu.number)


def current_gpu() -> driver.Device | None:
    return _current_gpu


def require_gpu(place: Place | str | int | None) -> driver.Device:
    """None means the current device if that is a GPU, or else the first that is selected."""
    if isinstance(place, int):
        return driver.get_device(place)
    if place is None and _current_gpu is not None:
        return _current_gpu
    if (gpu := gpu_of(to_place("gpu" if place is None else place))) is None:
        raise ValueError(f"a GPU is needed, but the place is {place}")
    return gpu


def set_device(device: Place | str) -> Place:
    """Chooses the device that is used where no place is given."""
    global _current, _current_gpu
    if (chosen := to_place(device)) == CUDAPinnedPlace():
        raise ValueError(f"{chosen} is a kind of memory, and cannot be the current device")
    _current, _current_gpu = chosen, gpu_of(chosen)
    for notify in on_gpu_chosen if _current_gpu else ():
        notify()
    return _current


def get_device() -> str:
    """The name of the device that is used where no place is given."""
    return f"gpu:{_current.device_id}" if isinstance(_current, CUDAPlace) else "cpu"


def is_compiled_with_cuda() -> bool:
    """Whether there is a GPU to run on. Every installation of irgrad can compile for one."""
    return driver.count_devices() > 0
