"""The `decompose` pass."""

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.func import FuncOp

from irgrad.dialects.control import CustomGradientOp, RegionOp
from irgrad.dialects.families import CompositeOp
from irgrad.dialects.op import TensorOp
from irgrad.dialects.value import Value
from irgrad.passes.rewriting import FunctionPass, Rewriter


@dataclass(frozen=True)
class Decompose(FunctionPass):
    """Replaces each composite op by the core ops that define it.

    `nn.relu %x` becomes a `core.where` of `%x <= 0`. A hand-written gradient is dropped, so
    run `autodiff` first.
    """

    name = "decompose"

    def apply_to(self, function: FuncOp) -> None:
        _Decomposer(function).run()


class _Decomposer(Rewriter):
    moves_ops = True

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        if issubclass(op, CompositeOp):
            return op.definition(*operands, **(op.defaults | attrs))
        return super().emit(op, *operands, **attrs)

    def copy_with_regions(self, op: RegionOp) -> list[Value]:
        if not isinstance(op, CustomGradientOp):
            return super().copy_with_regions(op)
        inputs = map(self.operand, op.operands[: op.own_operand_count])
        return self.sweep_region(op, op.blocks[0], *inputs)

    def rewrite(self, op: TensorOp) -> Value | None:
        if not isinstance(op, CompositeOp):
            return None
        operands, attrs = self.inputs(op)
        return self.emit(type(op), *operands, **attrs)
