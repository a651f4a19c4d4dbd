"""Reads the `amp_configs` of `Model.prepare`."""

import inspect
from typing import Any

from irgrad.amp import GradScaler, auto_cast, decorate
from irgrad.amp.casting import half_dtype, level_named
from irgrad.dialects.specs import FLOAT16, FLOAT32, HALVES
from irgrad.frontend.tensor import Tensor
from irgrad.nn.layer import Layer

_OF_CASTING = inspect.signature(auto_cast).parameters.keys() - {"enable"}
_OF_SCALING = inspect.signature(GradScaler).parameters.keys() - {"enable"}


def set_up(configs: Any, network: Layer, optimizer: Any) -> tuple[auto_cast | None, GradScaler]:
    """`configs` is None, a level, or the options of `auto_cast` and `GradScaler` in one dict."""
    options = dict({"level": configs} if isinstance(configs, str) else configs or {"level": "O0"})
    if unknown := sorted(options.keys() - _OF_CASTING - _OF_SCALING):
        raise ValueError(f"amp_configs takes {sorted(_OF_CASTING | _OF_SCALING)}, not {unknown}")
    level, dtype = (
        level_named(options.get("level", "O1")),
        half_dtype(options.get("dtype", FLOAT16)),
    )
    scaling = {name: options.pop(name) for name in options.keys() & _OF_SCALING}
    scaler = GradScaler(level != "O0" and (dtype == FLOAT16 or bool(scaling)), **scaling)
    casting = None if level == "O0" else auto_cast(**options)
    if level == "O2":
        decorate(network, optimizer, level, dtype)
    return casting, scaler


def in_float32(output: Any) -> Any:
    """An output of the network, as the loss and the metrics get it."""
    is_half = isinstance(output, Tensor) and output.dtype in HALVES
    return output.astype(FLOAT32) if is_half else output
