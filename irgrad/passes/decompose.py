"""The `decompose` pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.func import FuncOp

from irgrad.dialects.control import CustomGradientOp, RegionOp
from irgrad.dialects.families import CompositeOp
from irgrad.dialects.op import Attrs, TensorOp, needs_widening
from irgrad.dialects.specs import spec_of, widened
from irgrad.dialects.value import Value, with_known_sizes
from irgrad.passes.rewriting import FunctionPass, Rewriter


@dataclass(frozen=True)
class Decompose(FunctionPass):
    """Replaces each composite op by the core ops that define it.

    `nn.relu %x` becomes a `core.where` of `%x <= 0`. A hand-written gradient is dropped, so
    run `autodiff` first. Arithmetic in float16 or bfloat16 becomes arithmetic in float32 between
    casts, so later passes meet those types only in ops that move or convert elements.

    keep: The names of composite ops to leave, for a target that has its own way with them.
    """

    name = "decompose"
    keep: tuple[str, ...] = ()

    def apply_to(self, function: FuncOp) -> None:
        _Decomposer(function, self.keep).run()


class _Decomposer(Rewriter):
    moves_ops = True

    def __init__(self, function: FuncOp, keep: Sequence[str]) -> None:
        super().__init__(function)
        self.keep = keep

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        if needs_widening(op, operands):
            return self._emit_in_float32(op, operands, op.defaults | attrs)
        if issubclass(op, CompositeOp) and op.name not in self.keep:
            return op.definition(*operands, **(op.defaults | attrs))
        return super().emit(op, *operands, **attrs)

    def _emit_in_float32(
        self, op: type[TensorOp], operands: Sequence[Value], attrs: Attrs
    ) -> Value:
        spec = op.infer(*(x.spec for x in operands), **with_known_sizes(attrs))
        assert spec is not None
        wide = (x.astype(widened(x.dtype)) for x in operands)
        return self.emit(op, *wide, **attrs).astype(spec.dtype)

    def copy_with_regions(self, op: RegionOp) -> list[Value]:
        if not isinstance(op, CustomGradientOp):
            return super().copy_with_regions(op)
        inputs = map(self.operand, op.operands[: op.own_operand_count])
        return self.sweep_region(op, op.blocks[0], *inputs)

    def rewrite(self, op: TensorOp) -> Value | None:
        specs = [spec_of(operand.type) for operand in op.operands]
        if not (isinstance(op, CompositeOp) or needs_widening(type(op), specs)):
            return None
        operands, attrs = self.inputs(op)
        return self.emit(type(op), *operands, **attrs)
