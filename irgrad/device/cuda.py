"""NVIDIA GPUs."""

from irgrad_runtime.cuda.driver import count_devices


def device_count() -> int:
    """How many the driver finds. Without a driver that will do, none."""
    return count_devices()
