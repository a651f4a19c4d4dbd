"""The kernel dialect: index maps over tensors, and the loop nests that they fuse into."""

from irgrad.dialects.kernel.code import CodeOp
from irgrad.dialects.kernel.loops import (
    AccessOp,
    LaunchOp,
    LoadOp,
    LoopOp,
    ScalarOp,
    StoreOp,
    YieldOp,
)
from irgrad.dialects.kernel.maps import AddRowsOp, ContractOp, FoldOp, MapOp, MappedReduceOp
from irgrad.dialects.kernel.pairs import PairsOp
from irgrad.dialects.kernel.scans import RunningSumOp, ScanOp
from irgrad.dialects.kernel.sizes import RequireOp, SizeOp

__all__ = [
    "AccessOp",
    "AddRowsOp",
    "CodeOp",
    "ContractOp",
    "FoldOp",
    "LaunchOp",
    "LoadOp",
    "LoopOp",
    "MapOp",
    "MappedReduceOp",
    "PairsOp",
    "RequireOp",
    "RunningSumOp",
    "ScalarOp",
    "ScanOp",
    "SizeOp",
    "StoreOp",
    "YieldOp",
]
