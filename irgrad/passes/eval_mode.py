"""The `eval-mode` pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from irgrad.dialects.control import IfOp, LoopOp
from irgrad.dialects.control.regions import yield_of
from irgrad.dialects.core import IdentityOp, StopGradientOp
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
            name, value = op.attrs["parameter_name"], original(self.values[op.operands[0]])
            if op.role == "update" or self.stored.get(name) is value:
                return
            self.stored[name] = value
        super().copy(op)
        if isinstance(op, ParameterOp):
            self.stored[op.attrs["parameter_name"]] = self.values[op.results[0]]


def original(value: SSAValue) -> SSAValue:
    """The earliest value of its block that `value` is surely a copy of."""
    while isinstance(value, OpResult) and (source := _copied(value)) is not None:
        value = source
    return value


def _copied(result: OpResult) -> SSAValue | None:
    op, at = result.op, result.index
    if isinstance(op, IdentityOp | StopGradientOp):
        return op.operands[0]
    if isinstance(op, LoopOp) and at < op.carried:
        is_steady = original(yield_of(op.body).operands[at]) is op.body.args[at]
        return op.operands[at] if is_steady else None
    if isinstance(op, IfOp):
        ends = [original(yield_of(block).operands[at]) for block in op.blocks]
        outer = {
            original(op.captures[x.index]) if isinstance(x, BlockArgument) else x for x in ends
        }
        return outer.pop() if len(outer) == 1 else None
    return None
