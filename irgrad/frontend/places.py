"""The devices that programs run on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CPUPlace:
    """The host's processor and memory."""

    def __repr__(self) -> str:
        return "Place(cpu)"


def to_place(place: CPUPlace | str | None) -> CPUPlace:
    """Reads a place or its name. None means the current device."""
    if place not in (None, "cpu", CPUPlace()):
        raise ValueError(f"irgrad has no device {place!r}: use 'cpu' or CPUPlace()")
    return CPUPlace()


def set_device(device: CPUPlace | str) -> CPUPlace:
    """Chooses the device that is used where no place is given."""
    return to_place(device)


def get_device() -> str:
    """The name of the device that is used where no place is given."""
    return "cpu"
