"""The core dialect: a few tensor ops that are closed under differentiation."""

from irgrad.dialects.core.arithmetic import AddOp, MaximumOp, MinimumOp, MultiplyOp
from irgrad.dialects.core.contractions import ConvFilterGradOp, ConvInputGradOp, ConvOp, MatmulOp
from irgrad.dialects.core.indexing import GatherOp, ScatterAddOp, ScatterMaxOp, ScatterSetOp
from irgrad.dialects.core.logic import CastOp, CheckIndexOp, after, check_index
from irgrad.dialects.core.reductions import ReduceOp
from irgrad.dialects.core.shaping import (
    BroadcastOp,
    ConcatOp,
    FlipOp,
    IdentityOp,
    PadOp,
    ReshapeOp,
    SliceOp,
    StopGradientOp,
    TransposeOp,
)
from irgrad.dialects.core.sources import (
    BroadcastSizeOp,
    DenseOp,
    DimOp,
    FullOp,
    IotaOp,
    RandomBitsOp,
)
from irgrad.dialects.core.special import Atan2Op, ErfinvOp, LgammaOp, PolygammaOp
from irgrad.dialects.core.transcendental import PowOp
from irgrad.dialects.core.windows import OverlapAddOp, WindowsOp

__all__ = [
    "AddOp",
    "Atan2Op",
    "BroadcastOp",
    "BroadcastSizeOp",
    "CastOp",
    "CheckIndexOp",
    "ConcatOp",
    "ConvFilterGradOp",
    "ConvInputGradOp",
    "ConvOp",
    "DenseOp",
    "DimOp",
    "ErfinvOp",
    "FlipOp",
    "FullOp",
    "GatherOp",
    "IdentityOp",
    "IotaOp",
    "LgammaOp",
    "MatmulOp",
    "MaximumOp",
    "MinimumOp",
    "MultiplyOp",
    "OverlapAddOp",
    "PadOp",
    "PolygammaOp",
    "PowOp",
    "RandomBitsOp",
    "ReduceOp",
    "ReshapeOp",
    "ScatterAddOp",
    "ScatterMaxOp",
    "ScatterSetOp",
    "SliceOp",
    "StopGradientOp",
    "TransposeOp",
    "WindowsOp",
    "after",
    "check_index",
]
