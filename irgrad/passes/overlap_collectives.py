"""The `overlap-collectives` pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from irgrad.dialects.core import ConcatOp
from irgrad.dialects.dead_code import erase
from irgrad.dialects.dist import IN_REGION, BeginOp, CollectiveOp, FinishOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.families import ConstantOp, PointwiseOp, ViewOp
from irgrad.dialects.op import Op
from irgrad.dialects.specs import SIZE_SPEC, type_of
from irgrad.passes.preconditions import require_specialized
from irgrad.passes.rewriting import FunctionPass


@dataclass(frozen=True)
class OverlapCollectives(FunctionPass):
    """Splits each collective into a `dist.begin` and a `dist.finish`, with other work between.

    The first moves up to where its operand can be made, along with the light ops that make that.
    So a bucket of gradients is under way while the backward pass goes on. Collectives still begin
    in their order, and none moves past an op that finds or checks a size. The function must be
    specialized.
    """

    name = "overlap-collectives"

    def apply_to(self, function: FuncOp) -> None:
        block = function.body.block
        if not (collectives := [op for op in block.walk() if isinstance(op, CollectiveOp)]):
            return
        require_specialized(function, self.name)
        for collective in collectives:
            _split(collective, function)
        for op in _in_new_order(list(block.ops)):
            op.detach()
            block.add_op(op)


def _split(op: CollectiveOp, function: FuncOp) -> None:
    if op.parent_op() is not function:
        raise IRError(IN_REGION).at(op.location, op.name)
    begin = BeginOp.make(op.operands, op.exchange, [type_of(SIZE_SPEC)], op.location)
    finish = FinishOp.make(begin.results, {}, op.result_types, op.location)
    function.body.block.insert_ops_before([begin, finish], op)
    op.results[0].replace_all_uses_with(finish.results[0])
    erase(op)


def _is_light(op: object) -> bool:
    return isinstance(op, PointwiseOp | ViewOp | ConcatOp | ConstantOp) and op.is_pure


def _settles_sizes(op: Operation) -> bool:
    """Whether it finds or checks a size, which any later op may rely on."""
    return isinstance(op, Op) and not (op.is_pure or isinstance(op, FinishOp | ConstantOp))


def _in_new_order(ops: Sequence[Operation]) -> list[Operation]:
    moving: set[object] = set()
    for op in reversed(ops):
        if isinstance(op, BeginOp) or op in moving:
            moving.update([op], filter(_is_light, (x.owner for x in op.operands)))

    # An op that moves takes the position of the last one that it must follow.
    positions: dict[object, int] = {}
    last_check = last_begin = -1
    for at, op in enumerate(ops):
        if op not in moving:
            positions[op] = at
            last_check = at if _settles_sizes(op) else last_check
            continue
        positions[op] = max([last_check, *(positions.get(x.owner, -1) for x in op.operands)])
        if isinstance(op, BeginOp):
            positions[op] = last_begin = max(positions[op], last_begin)
    return sorted(ops, key=positions.__getitem__)
