"""The pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from irgrad.dialects.core.transcendental import ExpOp, Log1pOp
from irgrad.dialects.op import TensorOp
from irgrad.ir import Value
from irgrad.passes.rewriting import FunctionPass, Rewriter
from irgrad_softplus.ops import SoftplusOp


@dataclass(frozen=True)
class StabilizeSoftplus(FunctionPass):
    """Replaces `log1p(exp(x))`, which is inf for a large `x`, by `example.softplus`."""

    name = "stabilize-softplus"

    def apply_to(self, function: FuncOp) -> None:
        _Stabilizer(function).run()


class _Stabilizer(Rewriter):
    def rewrite(self, op: TensorOp) -> Value | None:
        if not isinstance(op, Log1pOp):
            return None
        made = self.mapped(op.operands[0]).made_by(ExpOp)
        return self.emit(SoftplusOp, *made[0]) if made else None
