"""Gives the reverse of a loop the values of the forward trip that it undoes.

The reverse body starts as a copy of the forward body, with the reverse pass after it. Costly values
that it needs are then recorded by the forward loop, and cheap ones stay to be computed again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.ir import BlockArgument, Operation, SSAValue

from irgrad.dialects.builder import Builder
from irgrad.dialects.control.regions import Body, outer_uses, yield_of
from irgrad.dialects.core import DimOp, SliceOp
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.families import ConstantOp, PointwiseOp, ViewOp
from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Sizes, Value

if TYPE_CHECKING:
    from irgrad.dialects.control.loops import LoopOp


def own_part(row: Value, sizes: Sizes) -> Value:
    """A row of a stack, less the zeros that pad it to the size of other trips' rows."""
    is_static = row.spec.is_static and all(isinstance(size, int) for size in sizes)
    return row if is_static else row.slice((0,) * row.rank, sizes)


def _is_cheap(op: Operation) -> bool:
    if isinstance(op, PointwiseOp):
        return op.cost == 1
    return isinstance(op, ViewOp | ConstantOp) and not isinstance(op, SliceOp)


class Tape:
    def __init__(self, loop: LoopOp, builder: Builder) -> None:
        self.loop, self.builder = loop, builder
        self.forward = Builder(loop.body, before=yield_of(loop.body))
        self.forward.location, self.forward.role = loop.location, loop.role
        self.originals: dict[SSAValue, SSAValue] = {x: x for x in loop.body.args[: loop.carried]}
        """The forward value behind each one in the reverse body that changes between trips."""
        self.rows: dict[SSAValue, Value] = {}
        self.stacks: list[Value] = []

    def pair(self, copies: Sequence[Operation]) -> None:
        """Takes note of the copies of the forward body's ops."""
        varying: set[SSAValue] = set(self.loop.body.args[: self.loop.own_operand_count])
        for op, copy in zip(self.loop.body.ops, copies, strict=False):
            if not varying.isdisjoint(op.operands):
                varying.update(op.results)
                self.originals.update(zip(copy.results, op.results, strict=True))

    def record(self, body: Body) -> list[Value]:
        """Gives `body` an argument for each forward value it needs, and returns their stacks."""
        block, loop = body.block, self.loop
        for op in list(reversed(block.ops)):
            for result in op.results:
                if result.first_use and (source := self._source(op, result)) is not None:
                    result.replace_all_uses_with(source)
            remove_dead([op])
        first = block.first_op
        for user, at, value in outer_uses(block):
            if loop.body in (value.owner, value.owner.parent):
                with self.builder.inside(block, before=first):
                    user.operands[at] = self._row(body, value).ref
        if not self.stacks:  # the reverse loop must still count the trips
            counted = loop.body.args[loop.carried if loop.sliced else 0]
            with self.builder.inside(block, before=first):
                self._row(body, counted)
        return self.stacks

    def _source(self, op: Operation, result: SSAValue) -> SSAValue | None:
        """The forward value to record in the place of `result`, if that is the better way."""
        if isinstance(op, DimOp) and op.operands[0] in self.originals:
            size = self.forward.value(self.originals[op.operands[0]]).size(op.attrs["axis"])
            return self.forward.full((), size, INT64).ref if isinstance(size, int) else size.ref
        return None if _is_cheap(op) else self.originals.get(result)

    def _row(self, body: Body, value: SSAValue) -> Value:
        """What stands for a value of the forward body in the reverse one."""
        loop, builder = self.loop, self.builder
        position = value.index if isinstance(value, BlockArgument) else -1
        if position >= loop.own_operand_count:
            return builder.value(loop.operands[position])
        if value not in self.rows:
            is_sliced = position >= loop.carried
            own = () if is_sliced else self.forward.value(value).sizes
            sizes = tuple(
                self._row(body, size.ref) if isinstance(size, Value) else size for size in own
            )
            self.stacks.append(
                builder.value(loop.operands[position] if is_sliced else loop.stack(value))
            )
            row = builder.value(body.block.insert_arg(value.type, len(body.block.args)))
            row.ref.name_hint = value.name_hint
            self.rows[value] = row if is_sliced else own_part(row, sizes)
        return self.rows[value]
