"""The core ops that hold regions or call out: branches, loops and users' own functions."""

from irgrad.dialects.control.branch import IfOp, cond
from irgrad.dialects.control.custom import (
    HOST_FUNCTIONS,
    CustomGradientOp,
    HostCallOp,
    call_host,
    custom_gradient,
)
from irgrad.dialects.control.loops import LoopOp, ScanOp, WhileOp, loop
from irgrad.dialects.control.regions import RegionOp, YieldOp

__all__ = [
    "HOST_FUNCTIONS",
    "CustomGradientOp",
    "HostCallOp",
    "IfOp",
    "LoopOp",
    "RegionOp",
    "ScanOp",
    "WhileOp",
    "YieldOp",
    "call_host",
    "cond",
    "custom_gradient",
    "loop",
]
