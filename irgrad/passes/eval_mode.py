"""The `eval-mode` pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from irgrad.dialects.control import IfOp, RegionOp
from irgrad.dialects.control.regions import yield_of
from irgrad.dialects.op import TensorOp
from irgrad.dialects.state import ParameterOp, SetParameterOp
from irgrad.dialects.training import TrainingOp
from irgrad.dialects.value import Value
from irgrad.passes.rewriting import FunctionPass, Rewriter


@dataclass(frozen=True)
class EvalMode(FunctionPass):
    """Switches a function from training to evaluation, inside regions too.

    `nn.dropout` keeps every unit, and `nn.batch_norm` uses its running statistics. A parameter
    write goes if it is an optimizer's update, or if it now writes the value that was read.
    """

    name = "eval-mode"

    def apply_to(self, function: FuncOp) -> None:
        EvalRewriter(function).run()


class EvalRewriter(Rewriter):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.stored: dict[str, SSAValue] = {}
        """What each parameter is known to hold."""

    def may_duplicate(self, constant: SSAValue) -> bool:
        return False

    def rewrite(self, op: TensorOp) -> Value | None:
        if not isinstance(op, TrainingOp):
            return None
        operands, attrs = self.inputs(op)
        return op.in_evaluation(*operands, **attrs)

    def copy(self, op: Operation) -> None:
        if isinstance(op, SetParameterOp):
            name, value = op.attrs["parameter_name"], self.values[op.operands[0]]
            if op.role == "update" or self.stored.get(name) is value:
                return
            self.stored[name] = value
        super().copy(op)
        if isinstance(op, ParameterOp):
            self.stored[op.attrs["parameter_name"]] = self.values[op.results[0]]

    def copy_with_regions(self, op: RegionOp) -> list[Value]:
        """A statistic that neither branch changes any more is the outer value again."""
        results = super().copy_with_regions(op)
        if not isinstance(op, IfOp):
            return results
        ends = ([self.values[x] for x in yield_of(block).operands] for block in op.blocks)
        return [
            self.value(first) if first is second and first.type == result.ref.type else result
            for result, first, second in zip(results, *ends, strict=True)
        ]
