"""NVIDIA GPUs."""

from irgrad.device.streams import Event, Stream, current_stream, stream_guard, synchronize
from irgrad_runtime.cuda.driver import count_devices
from irgrad_runtime.cuda.pool import free_all_spare

__all__ = [
    "Event",
    "Stream",
    "current_stream",
    "device_count",
    "empty_cache",
    "stream_guard",
    "synchronize",
]


def device_count() -> int:
    """How many the driver finds. Without a driver that will do, none."""
    return count_devices()


def empty_cache() -> None:
    """Gives the driver back the memory that is kept for later eager tensors and steps."""
    free_all_spare()
