"""Choosing the device that programs run on."""

from irgrad.device import cuda as cuda
from irgrad.device.streams import Event as Event
from irgrad.device.streams import Stream as Stream
from irgrad.device.streams import current_stream as current_stream
from irgrad.device.streams import set_stream as set_stream
from irgrad.device.streams import stream_guard as stream_guard
from irgrad.device.streams import synchronize as synchronize
from irgrad.frontend.eager.devices import PlaceError as PlaceError
from irgrad.frontend.places import get_device as get_device
from irgrad.frontend.places import is_compiled_with_cuda as is_compiled_with_cuda
from irgrad.frontend.places import set_device as set_device
from irgrad.frontend.transfers import async_read as async_read
from irgrad_runtime.cuda.driver import DeviceError as DeviceError
from irgrad_runtime.cuda.driver import DeviceMemoryError as DeviceMemoryError


def get_all_custom_device_type() -> list[str]:
    """None: irgrad runs on the CPU and on NVIDIA GPUs, and has no plugins for other devices."""
    return []


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether it is one of `get_all_custom_device_type()`."""
    return device_type in get_all_custom_device_type()


def is_compiled_with_xpu() -> bool:
    """False: irgrad has no such target."""
    return False


is_compiled_with_rocm = is_compiled_with_ipu = is_compiled_with_xpu
