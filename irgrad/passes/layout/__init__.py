"""The `layout` pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from irgrad.dialects import core, extents
from irgrad.dialects.control import LoopOp
from irgrad.dialects.extents import axes
from irgrad.dialects.families import PointwiseOp, ViewOp, inverse
from irgrad.dialects.kernel import AddRowsOp, ScanOp
from irgrad.dialects.op import TensorOp
from irgrad.dialects.ordering import CumsumOp
from irgrad.dialects.specs import Shape
from irgrad.dialects.state import ParameterOp
from irgrad.dialects.value import Value
from irgrad.passes.layout import contractions, folds, narrow
from irgrad.passes.layout.placement import Claim, Placed, as_written
from irgrad.passes.preconditions import require_specialized
from irgrad.passes.rewriting import FunctionPass
from irgrad.passes.simplify import Simplifier
from irgrad.passes.targets import Target, find_machine


@dataclass(frozen=True)
class Layout(FunctionPass):
    """Chooses the order in which each tensor's axes are stored, and spells out every access.

    Views become `kernel.view`, reductions `kernel.reduce`, and matrix products and convolutions
    `kernel.contract`. Convolutions work channels-last on packed filters. That order spreads through
    the ops around them, so a transpose costs nothing until a result or a parameter needs it.
    The function must be specialized.

    target: The machine to lay out for. Its vectors decide which convolutions are narrow.
    """

    name = "layout"
    target: str = "host"

    def apply_to(self, function: FuncOp) -> None:
        require_specialized(function, self.name)
        machine = find_machine(self.target)
        _Placer(function, machine.vector_bytes if isinstance(machine, Target) else 0).run()


class _Placer(Simplifier):
    def __init__(self, function: FuncOp, vector_bytes: int) -> None:
        super().__init__(function)
        self.vector_bytes = vector_bytes
        self.placed: dict[SSAValue, Placed] = {}

    def visit(self, op: Operation) -> None:
        placed = None
        if isinstance(op, TensorOp):
            operands = list(map(self._placed, op.operands))
            placed = self._add_in_place(op) or _place(op, operands, self.vector_bytes)
        if placed is not None:
            self.placed[op.results[0]] = placed
            self.replace(op.results[0], placed.stored.ref)
        elif isinstance(op, TensorOp) and op.shareable:
            self.replace_results(
                op, [self.emit(type(op), *map(self.operand, op.operands), **op.attrs)]
            )
        else:
            self.copy(op)

    def capture(self, inner: SSAValue, outer: SSAValue) -> None:
        self.placed[inner] = self._placed(outer)

    def operand(self, old: SSAValue) -> Value:
        return self._placed(old).plain()

    def _placed(self, old: SSAValue) -> Placed:
        claim = Claim.PARAMETER if isinstance(old.owner, ParameterOp) else Claim.NONE
        return self.placed.get(old) or as_written(self.mapped(old), claim)

    def _add_in_place(self, op: TensorOp) -> Placed | None:
        """A loop that sums a gather's gradient would otherwise pass over the table on each trip."""
        if not self.nesting or not isinstance(op, core.AddOp):
            return None
        for table, added in (op.operands, op.operands[::-1]):
            if added.has_one_use() and (made := self.operand(added).made_by(core.ScatterAddOp)):
                return as_written(
                    self.emit(AddRowsOp, self.operand(table), *made[0], batch=made[1]["batch"])
                )
        return None


def _place(op: TensorOp, operands: Sequence[Placed], vector_bytes: int) -> Placed | None:
    """The result of `op`, or None if it takes and gives its tensors as written."""
    if isinstance(op, core.MatmulOp):
        products = sum(isinstance(use.operation, core.MatmulOp) for use in op.operands[1].uses)
        is_shared = products > 2 or _is_loop_invariant(op.operands[1])
        return contractions.matmul(op.spec.shape, *operands, b_is_shared=is_shared)
    if type(op) in _CONVOLUTIONS:
        lanes = max(vector_bytes // op.spec.dtype.itemsize, 1)
        return _CONVOLUTIONS[type(op)](op.spec.shape, *operands, lanes=lanes, **op.attrs)
    if type(op) in _RULES:
        return _RULES[type(op)](op.spec.shape, *operands, **op.attrs)
    if isinstance(op, PointwiseOp):
        leader = _leader(operands)
        stored = [operand.in_order(leader.order) for operand in operands]
        return replace(leader, stored=stored[0].emitter.emit(type(op), *stored, **op.attrs))
    if isinstance(op, core.ReduceOp):
        return folds.reduce(operands[0], op.combine, op.attrs["axes"])
    if isinstance(op, core.ReshapeOp) and _long(op.spec.shape) != _long(operands[0].shape):
        return as_written(operands[0].plain().reshape(op.spec.shape))
    return _view(op, operands[0]) if isinstance(op, ViewOp) else None


def _is_loop_invariant(value: SSAValue) -> bool:
    """Whether `value` is a view of what a loop captures."""
    while isinstance(value.owner, ViewOp):
        value = value.owner.operands[0]
    loop = value.owner.parent_op()
    return isinstance(loop, LoopOp) and value in loop.split_arguments(loop.body)[1]


def _long(shape: Shape) -> list[extents.Size]:
    return [size for size in shape if size != 1]


def _leader(operands: Sequence[Placed]) -> Placed:
    return max(operands, key=lambda x: (x.claim, x.stored.splat is None))


def _view(op: ViewOp, x: Placed) -> Placed:
    """Orders the result's axes as the stored axes that they step along."""
    shape, source = op.spec.shape, x.stored.spec.with_shape(x.shape)
    steps = [
        extents.symbols(at) for at in x.locate(op.locate(axes("i", shape), source, **op.attrs))
    ]
    ranks, rank, repeats = [], -1, False
    for axis, size in enumerate(shape):
        feeds = [at for at, names in enumerate(steps) if f"i{axis}" in names]
        ranks.append(rank := feeds[0] if feeds else rank)  # a repeated axis follows its neighbour
        repeats |= not feeds and size != 1
    order = tuple(sorted(range(len(shape)), key=ranks.__getitem__))
    stored_shape = tuple(shape[axis] for axis in order)
    stored_index = axes("i", stored_shape)
    index = tuple(stored_index[axis] for axis in inverse(order))
    read, within = op.locate(index, source, **op.attrs), op.bounds(index, source, **op.attrs)
    claim = x.claim if x.claim != Claim.PARAMETER else Claim.NONE
    stored = x.view(stored_shape, read, within, op.attrs.get("fill", 0))
    return Placed(stored, order, min(claim, Claim.BROADCAST) if repeats else claim)


def _concat(result: Shape, *pieces: Placed, axis: int) -> Placed:
    leader = _leader(pieces)
    stored = [piece.in_order(leader.order) for piece in pieces]
    joined = stored[0].emitter.emit(core.ConcatOp, *stored, axis=leader.order.index(axis))
    return Placed(joined, leader.order, min(leader.claim, Claim.CONTRACTION))


def _cumsum(result: Shape, x: Placed, *, reverse: bool) -> Placed:
    axis = x.order.index(len(result) - 1)
    sums = x.stored.emitter.emit(ScanOp, x.stored, axis=axis, reverse=reverse)
    return Placed(sums, x.order, min(x.claim, Claim.CONTRACTION))


def _gather(result: Shape, table: Placed, indices: Placed, *, batch: int) -> Placed:
    rows = core.check_index(indices.plain(), table.shape[batch])
    if table.shape[batch] == 0:  # every index fails, and there is no row to stand in for it
        stand_in = rows.astype(table.stored.dtype)
        return as_written(as_written(stand_in).view(result, axes("i", result)[: rows.rank]))
    return as_written(rows.emitter.emit(core.GatherOp, table.plain(), rows, batch=batch))


def _scatter(op: type[TensorOp], result: Shape, *operands: Placed, **attrs: Any) -> Placed:
    *values, indices = (operand.plain() for operand in operands)
    checked = core.check_index(indices, result[attrs["batch"]])
    return as_written(checked.emitter.emit(op, *values, checked, **attrs))


def _broadcast_size(result: Shape, left: Placed, right: Placed) -> Placed:
    """Of sizes from data. If they clash, the broadcast to this size says so."""
    return as_written(left.stored.equal(1).where(right.stored, left.stored))


_CONVOLUTIONS: dict[type[TensorOp], Callable[..., Placed]] = {
    core.ConvOp: narrow.conv,
    core.ConvInputGradOp: narrow.conv_input_grad,
    core.ConvFilterGradOp: narrow.conv_filter_grad,
}
_RULES: dict[type[TensorOp], Callable[..., Placed]] = {
    core.BroadcastSizeOp: _broadcast_size,
    core.ConcatOp: _concat,
    core.OverlapAddOp: folds.overlap_add,
    CumsumOp: _cumsum,
    core.GatherOp: _gather,
    **{
        op: partial(_scatter, op)
        for op in (core.ScatterAddOp, core.ScatterMaxOp, core.ScatterSetOp)
    },
}
