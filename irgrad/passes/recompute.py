"""The `recompute` pass."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeGuard

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import HostCallOp
from irgrad.dialects.core import DimOp, after
from irgrad.dialects.op import Op, copy_op, ops_in
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import DataOp, ParameterOp
from irgrad.passes.prune import find_value
from irgrad.passes.rewriting import FunctionPass


@dataclass(frozen=True)
class Recompute(FunctionPass):
    """Makes the backward pass compute forward values again, so that they need not be kept.

    The forward ops up to each checkpoint form a segment. Backward ops that use its inner values
    get copies of those ops instead. The copies read their inputs through `core.after`, which keeps
    `simplify` from sharing them, and makes them wait for the gradient that enters the segment.
    What a later segment uses is kept, and so are scalars. Run it after `autodiff`.

    checkpoints: The names of the values that end segments.
    """

    name = "recompute"
    checkpoints: tuple[str, ...] = ()

    def apply_to(self, function: FuncOp) -> None:
        block = function.body.block
        mark_up_to(block, [find_value(function, key, ()) for key in self.checkpoints])
        recompute_marked(block)


def mark_segment(ops: Iterable[Operation]) -> None:
    """Notes on some ops that they are one segment. Copies keep the note."""
    segment = object()
    for op in ops:
        if isinstance(op, Op):
            op.segment = segment


def mark_up_to(block: Block, checkpoints: Collection[SSAValue]) -> None:
    """Marks a segment that ends in each checkpoint."""
    ops, chosen = ops_in(block), set(checkpoints)
    ends = [at + 1 for at, op in enumerate(ops) if not chosen.isdisjoint(op.results)]
    for start, end in pairwise([0, *ends]):
        mark_segment(ops[start:end])


def recompute_marked(block: Block) -> None:
    """Gives the backward ops of a block their own copies of what they use of its segments."""
    segments: dict[object, list[Op]] = {}
    for op in ops_in(block):
        if isinstance(op, Op) and op.segment is not None and _may_repeat(op):
            segments.setdefault(op.segment, []).append(op)
    for ops in reversed(segments.values()):
        _Segment(block, ops).serve_backward_ops()


def _may_repeat(op: Op) -> bool:
    is_pure = op.role == "forward" and op.is_pure and not isinstance(op, DataOp | ParameterOp)
    return is_pure and not any(isinstance(inner, HostCallOp) for inner in op.walk())


def _is_backward(op: Operation) -> TypeGuard[Op]:
    return isinstance(op, Op) and op.role == "backward"


def _reads_forward(op: Operation) -> bool:
    return isinstance(op, Op) and op.role == "forward" and not isinstance(op, DimOp)


def _is_bulky(value: SSAValue) -> bool:
    return spec_of(value.type).rank > 0


class _Segment:
    def __init__(self, block: Block, ops: Sequence[Operation]) -> None:
        self.block, self.ops = block, ops
        members = set(ops)
        self.dropped: set[SSAValue] = set()
        """The values that the backward pass is to do without."""
        self.constants: set[SSAValue] = set()
        """Those made from scalars alone, which fuse into their users and take no memory."""
        for op in ops:
            if all(x in self.constants or not _is_bulky(x) for x in op.operands):
                self.constants.update(op.results)
                continue
            for y in filter(_is_bulky, op.results):
                users = (use.operation for use in y.uses)
                if all(user in members or not _reads_forward(user) for user in users):
                    self.dropped.add(y)

    def serve_backward_ops(self) -> None:
        """Those in the midst of the segment stay as they are."""
        every = ops_in(self.block)
        backward = list(filter(_is_backward, every[every.index(self.ops[-1]) :]))
        users = [
            op
            for op in backward
            if not self.dropped.isdisjoint(op.operands) and not isinstance(op, DimOp)
        ]
        if not users or (gradient := _entering(self.block, backward, users[0])) is None:
            return
        builder = Builder.replacing(users[0])
        copies = self._copy(builder, {x for op in users for x in op.operands}, gradient)
        for op in users:
            op.operands = [copies[x] if x in self.dropped else x for x in op.operands]

    def _copy(
        self, builder: Builder, wanted: set[SSAValue], gradient: SSAValue
    ) -> dict[SSAValue, SSAValue]:
        needed = []
        for op in reversed(self.ops):
            if any(y in wanted and y in self.dropped for y in op.results):
                wanted.update(op.operands)
                needed.append(op)
        copies: dict[SSAValue, SSAValue] = {}
        signal = builder.value(gradient).sum()
        for op in reversed(needed):
            for x in op.operands:
                if x not in copies and self._must_wait(x):
                    copies[x] = after(builder.value(x), signal).ref
            builder.insert(copy_op(op, copies))
        return copies

    def _must_wait(self, x: SSAValue) -> bool:
        return _is_bulky(x) and not isinstance(x.owner, ParameterOp) and x not in self.constants


def _entering(
    block: Block, backward: Sequence[Operation], first_user: Operation
) -> SSAValue | None:
    """Of the gradients that are still to be used at `first_user`, the one that comes last."""
    start, depths = backward.index(first_user), dict[SSAValue, int]()
    for op in backward[:start]:
        depth = 1 + max((depths.get(x, 0) for x in op.operands), default=0)
        depths.update(dict.fromkeys(op.results, depth))
    seeds = {x for x in block.args if all(_is_backward(use.operation) for use in x.uses)}
    pending = [
        x
        for op in backward[start:]
        for x in op.operands
        if spec_of(x.type).is_float and (x in depths or x in seeds)
    ]
    return max(pending, key=lambda x: depths.get(x, 0), default=None)
