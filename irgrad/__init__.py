"""A deep-learning compiler toolkit. `import irgrad as paddle` runs Paddle 3 programs."""

import math as _math
from importlib import import_module as _import_module
from typing import Any as _Any

import numpy as _np

from irgrad import amp as amp
from irgrad import autograd as autograd
from irgrad import callbacks as callbacks
from irgrad import device as device
from irgrad import distributed as distributed
from irgrad import func as func
from irgrad import geometric as geometric
from irgrad import incubate as incubate
from irgrad import io as io
from irgrad import jit as jit
from irgrad import linalg as linalg
from irgrad import metric as metric
from irgrad import nn as nn
from irgrad import optimizer as optimizer
from irgrad import profiler as profiler
from irgrad import reader as reader
from irgrad import regularizer as regularizer
from irgrad import static as static
from irgrad import text as text
from irgrad import utils as utils
from irgrad import vision as vision
from irgrad.amp import autocast as autocast
from irgrad.amp import get_autocast_cpu_dtype as get_autocast_cpu_dtype
from irgrad.amp import get_autocast_dtype as get_autocast_dtype
from irgrad.amp import get_autocast_gpu_dtype as get_autocast_gpu_dtype
from irgrad.amp import is_autocast_enabled as is_autocast_enabled
from irgrad.device import is_compiled_with_custom_device as is_compiled_with_custom_device
from irgrad.device import is_compiled_with_ipu as is_compiled_with_ipu
from irgrad.device import is_compiled_with_rocm as is_compiled_with_rocm
from irgrad.device import is_compiled_with_xpu as is_compiled_with_xpu
from irgrad.distributed.parallel import DataParallel as DataParallel
from irgrad.frontend.batching import vmap as vmap
from irgrad.frontend.dtypes import get_default_dtype as get_default_dtype
from irgrad.frontend.dtypes import set_default_dtype as set_default_dtype
from irgrad.frontend.flags import get_flags as get_flags
from irgrad.frontend.flags import set_flags as set_flags
from irgrad.frontend.generator import seed as seed
from irgrad.frontend.gradients import grad as grad
from irgrad.frontend.lod_tensor import LoDTensor as LoDTensor
from irgrad.frontend.lod_tensor import create_lod_tensor as create_lod_tensor
from irgrad.frontend.mode import disable_static as disable_static
from irgrad.frontend.mode import enable_grad as enable_grad
from irgrad.frontend.mode import enable_static as enable_static
from irgrad.frontend.mode import in_dynamic_mode as in_dynamic_mode
from irgrad.frontend.mode import is_grad_enabled as is_grad_enabled
from irgrad.frontend.mode import no_grad as no_grad
from irgrad.frontend.mode import set_grad_enabled as set_grad_enabled
from irgrad.frontend.places import CPUPlace as CPUPlace
from irgrad.frontend.places import CUDAPinnedPlace as CUDAPinnedPlace
from irgrad.frontend.places import CUDAPlace as CUDAPlace
from irgrad.frontend.places import get_device as get_device
from irgrad.frontend.places import is_compiled_with_cuda as is_compiled_with_cuda
from irgrad.frontend.places import set_device as set_device
from irgrad.frontend.tensor import Tensor as Tensor
from irgrad.hapi.model import Model as Model
from irgrad.hapi.summaries import flops as flops
from irgrad.hapi.summaries import summary as summary
from irgrad.nn.functional import adaptive_avg_pool1d as adaptive_avg_pool1d
from irgrad.nn.functional import conv1d as conv1d
from irgrad.nn.functional import conv2d as conv2d
from irgrad.nn.functional import conv3d as conv3d
from irgrad.nn.functional import group_norm as group_norm
from irgrad.nn.functional import layer_norm as layer_norm
from irgrad.nn.parameters import ParamAttr as ParamAttr
from irgrad.nn.parameters import create_parameter as create_parameter
from irgrad.reader import batch as batch
from irgrad.serialization import load as load
from irgrad.serialization import save as save
from irgrad.tensor import *
from irgrad.tensor.creation import closed_range as _closed_range

dtype = _np.dtype
bool, uint8 = dtype("bool"), dtype("uint8")
int8, int16, int32, int64 = dtype("int8"), dtype("int16"), dtype("int32"), dtype("int64")
float16, bfloat16 = dtype("float16"), dtype("bfloat16")
float32, float64 = dtype("float32"), dtype("float64")
half, float, double = float16, float32, float64

e, pi, inf, nan, newaxis = _math.e, _math.pi, _math.inf, _math.nan, None
manual_seed, range = seed, _closed_range

_ABSENT = {"audio", "distribution", "fft", "fluid", "inference", "quantization", "signal", "sparse"}


def __getattr__(name: str) -> _Any:
    """Finds `onnx` and `__version__` only when they are asked for, since each is a slow import."""
    if name == "onnx":
        return _import_module("irgrad.onnx")
    if name != "__version__":
        hint = ": the manual's page on porting says what to use" * (name in _ABSENT)
        raise AttributeError(f"module 'irgrad' has no attribute '{name}'{hint}")
    from importlib.metadata import version

    return version("irgrad")
