"""Choosing the device that programs run on."""

from irgrad.device import cuda as cuda
from irgrad.frontend.places import get_device as get_device
from irgrad.frontend.places import is_compiled_with_cuda as is_compiled_with_cuda
from irgrad.frontend.places import set_device as set_device
from irgrad.frontend.places import synchronize as synchronize
from irgrad_runtime.cuda.driver import DeviceError as DeviceError
from irgrad_runtime.cuda.driver import DeviceMemoryError as DeviceMemoryError
