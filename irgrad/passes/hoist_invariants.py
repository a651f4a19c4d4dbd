"""The `hoist-invariants` pass."""

from dataclasses import dataclass
from typing import TypeGuard

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from irgrad.dialects import extents
from irgrad.dialects.control import LoopOp
from irgrad.dialects.control.regions import yield_of
from irgrad.dialects.core import FullOp, IotaOp
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.families import PointwiseOp, ViewOp
from irgrad.dialects.kernel import ContractOp, FoldOp, PairsOp
from irgrad.dialects.op import TensorOp, copy_op
from irgrad.passes.preconditions import require_specialized
from irgrad.passes.rewriting import FunctionPass


@dataclass(frozen=True)
class HoistInvariants(FunctionPass):
    """Moves work that is the same on every trip to before its loop.

    That includes the transposed copy of a weight, which `layout` makes for a backward product.
    Other views and constants stay, since fused they cost nothing. So does all that could fail.
    A value is stacked only once, and not at all if it is a row of an operand.
    """

    name = "hoist-invariants"

    def apply_to(self, function: FuncOp) -> None:
        require_specialized(function, self.name)
        if loops := [op for op in function.walk(region_first=True) if isinstance(op, LoopOp)]:
            for loop in loops:
                _hoist(loop)
                _share_stacks(loop)
            remove_dead(reversed(function.body.block.ops))


def _hoist(loop: LoopOp) -> None:
    body, outer_block = loop.body, loop.parent
    assert outer_block is not None
    outside: dict[SSAValue, SSAValue] = dict(
        zip(loop.split_arguments(body)[1], loop.captures, strict=True)
    )
    for op in list(body.ops):
        if not is_safe_anywhere(op) or not all(operand in outside for operand in op.operands):
            continue
        outer_block.insert_op_before(copy_op(op, outside), loop)
        result = op.results[0]
        is_free = isinstance(op, ViewOp | FullOp | IotaOp | PairsOp)
        if not is_free or any(
            isinstance(use.operation, ContractOp) and use.operation.column_axis is not None
            for use in result.uses
        ):
            capture = body.insert_arg(result.type, len(body.args))
            loop.operands = [*loop.operands, outside[result]]
            outside[capture] = outside[result]
            result.replace_all_uses_with(capture)


def _share_stacks(loop: LoopOp) -> None:
    own = slice(loop.carried, loop.own_operand_count)
    stacks: dict[SSAValue, SSAValue] = dict(
        zip(loop.body.args[own], loop.operands[own], strict=True)
    )
    rows = yield_of(loop.body).operands[loop.carried :]
    for row, stack in zip(rows, loop.results[loop.carried :], strict=True):
        if (first := stacks.setdefault(row, stack)).type == stack.type:
            stack.replace_all_uses_with(first)


def is_safe_anywhere(op: Operation) -> TypeGuard[TensorOp]:
    if not isinstance(op, PointwiseOp | ViewOp | FoldOp | FullOp | IotaOp | PairsOp):
        return False
    can_fail = isinstance(op, PointwiseOp) and op.can_fail
    return not can_fail and not extents.data_symbols(*sizes_in(op))


def sizes_in(op: TensorOp) -> list[extents.Size]:
    """The sizes and indices in its attributes and its shape that are not plain numbers."""
    return _extents_in(*op.attrs.values(), op.spec.shape)


def _extents_in(*literals: object) -> list[extents.Size]:
    nested = (size for each in literals if isinstance(each, tuple) for size in _extents_in(*each))
    return [*(each for each in literals if isinstance(each, extents.Extent)), *nested]
