"""The `narrow-factors` pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from irgrad.dialects.core import CastOp
from irgrad.dialects.families import ViewOp
from irgrad.dialects.kernel import ContractOp
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import FLOAT32, HALVES, spec_of
from irgrad.dialects.value import Value
from irgrad.passes.rewriting import FunctionPass, Rewriter


@dataclass(frozen=True)
class NarrowFactors(FunctionPass):
    """Lets a contraction read half-precision factors itself, which tensor cores need.

    `kernel.contract` of two views of casts from `bf16` becomes one of the same views of the `bf16`
    tensors. It still sums in float32, and gives the same result. Run it after `layout`.
    """

    name = "narrow-factors"

    def apply_to(self, function: FuncOp) -> None:
        if has_halves(function):
            _Narrower(function).run()


class _Narrower(Rewriter):
    moves_ops = True

    def rewrite(self, op: TensorOp) -> Value | None:
        if not isinstance(op, ContractOp):
            return None
        a, b = (narrowed(self.mapped(operand)) for operand in op.operands)
        if a is None or b is None or a.dtype != b.dtype:
            return None
        return self.emit(ContractOp, a, b, **op.attrs)


def has_halves(function: FuncOp) -> bool:
    casts = (op for op in function.walk() if isinstance(op, CastOp))
    return any(spec_of(op.operands[0].type).dtype in HALVES for op in casts)


def narrowed(x: Value) -> Value | None:
    """`x` in the half type that it was widened from, if only views came after that."""
    if x.dtype != FLOAT32 or (producer := x.emitter.producer(x)) is None:
        return None
    op, operands, attrs = producer
    if op is CastOp:
        return operands[0] if operands[0].dtype in HALVES else None
    if not issubclass(op, ViewOp) or attrs.get("fill", 0) != 0:
        return None
    source = narrowed(operands[0])
    return None if source is None else x.emitter.emit(op, source, **attrs)
