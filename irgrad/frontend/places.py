"""The devices that programs run on."""

import operator
import os
import re
from dataclasses import dataclass
from typing import TypeAlias

from irgrad_runtime.cuda import driver


@dataclass(frozen=True)
class CPUPlace:
    """The host's processor and memory."""

    def __repr__(self) -> str:
        return "Place(cpu)"


@dataclass(frozen=True)
class CUDAPlace:
    """An NVIDIA GPU. Making the place raises unless that GPU can be used."""

    device_id: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "device_id", operator.index(self.device_id))
        driver.get_device(self.device_id)

    def __repr__(self) -> str:
        return f"Place(gpu:{self.device_id})"

    def get_device_id(self) -> int:
        return self.device_id


Place: TypeAlias = CPUPlace | CUDAPlace

_SELECTION = "FLAGS_selected_gpus"
_current: Place = CPUPlace()


def to_place(place: Place | str | None) -> Place:
    """Reads a place or its name. None means the current device."""
    if place is None or isinstance(place, Place):
        return place or _current
    if place == "cpu":
        return CPUPlace()
    if not isinstance(place, str) or not (named := re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", place)):
        raise ValueError(f"irgrad has no device {place!r}: use 'cpu', 'gpu', 'gpu:1' or a place")
    number = named[1] or os.environ.get(_SELECTION, "").partition(",")[0].strip() or "0"
    if not number.isdecimal():
        raise ValueError(f"{_SELECTION} must list numbers, but starts with {number!r}")
    return CUDAPlace(int(number))


def gpu_of(place: Place) -> driver.Device | None:
    return driver.get_device(place.device_id) if isinstance(place, CUDAPlace) else None


def set_device(device: Place | str) -> Place:
    """Chooses the device that is used where no place is given."""
    global _current
    _current = to_place(device)
    return _current


def get_device() -> str:
    """The name of the device that is used where no place is given."""
    return f"gpu:{_current.device_id}" if isinstance(_current, CUDAPlace) else "cpu"


def is_compiled_with_cuda() -> bool:
    """Whether there is a GPU to run on. Every installation of irgrad can compile for one."""
    return driver.count_devices() > 0


def synchronize(device: Place | str | None = None) -> None:
    """Waits until a device has finished all that it was given."""
    if gpu := gpu_of(to_place(device)):
        gpu.synchronize()
