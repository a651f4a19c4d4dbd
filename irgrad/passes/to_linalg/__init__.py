"""The `convert-to-linalg` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from irgrad.passes.decompose import Decompose
from irgrad.passes.name_sizes import NameSizes


@dataclass(frozen=True)
class ConvertToLinalg(ModulePass):
    """Rewrites the module in MLIR's own dialects: func, arith, math, tensor, linalg, scf and cf.

    Run `lift-parameters` first, and no pass afterwards. Open sizes stay open, and `ui8` becomes
    `i8`. A bad index, or shapes that do not fit, fail a `cf.assert`. One error lists each op
    that cannot be converted.
    """

    name = "convert-to-linalg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from irgrad.passes.to_linalg.converter import convert  # xDSL's dialects are slow to load

        Decompose().apply(ctx, op)
        NameSizes().apply(ctx, op)
        convert(op)
