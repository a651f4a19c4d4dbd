"""How the IR says that a tensor's rows are packed sequences.

It is the count of rows that carries the offsets. Every op, and every derivative, that keeps the
rows of its operand keeps that size, and so the offsets follow with no rule of their own.
"""

from collections.abc import Iterator, Mapping
from typing import TypeAlias, cast

from xdsl.ir import BlockArgument, OpResult, SSAValue

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import IfOp, LoopOp
from irgrad.dialects.control.regions import yield_of
from irgrad.dialects.core import DimOp, check_index
from irgrad.dialects.core.sources import BroadcastSizeOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.families import CompositeOp
from irgrad.dialects.specs import INT64, SIZE_SPEC, TensorSpec, require_kind, spec_of
from irgrad.dialects.value import Value, filled_with_size


class RaggedRowsOp(CompositeOp):
    """Gives the size `rows`. A first axis of that size is cut into sequences at `offsets`."""

    name = "nn.ragged_rows"

    @staticmethod
    def infer(rows: TensorSpec, offsets: TensorSpec) -> TensorSpec:
        if rows != SIZE_SPEC or offsets.rank != 1 or offsets.dtype != INT64:
            raise ShapeError(f"needs a size and an int64 vector, but gets {rows} and {offsets}")
        return rows

    @staticmethod
    def definition(rows: Value, offsets: Value) -> Value:
        return rows


def with_offsets(x: Value, offsets: Value) -> Value:
    """`x` as a ragged tensor. Using its offsets fails the call unless they fit its rows."""
    require_kind(offsets.spec, "iu")
    if not x.rank or offsets.rank != 1 or offsets.shape == (0,):
        raise ShapeError(f"cannot cut the rows of {x.spec} at the offsets {offsets.spec}")
    count, *others = x.sizes
    rows = count if isinstance(count, Value) else x.emitter.full((), count, INT64)
    size = x.emitter.emit(RaggedRowsOp, rows, _checked(offsets.astype(INT64), rows))
    return x.reshape((size, *others))


def _checked(offsets: Value, rows: Value) -> Value:
    """The same offsets, which must rise from 0 to `rows`."""
    inside = check_index(offsets, rows + 1)
    previous = check_index(offsets.pad((1,), (0,)).slice((0,), offsets.sizes), inside + 1)
    at = offsets.positions(0)
    is_last = at.equal(filled_with_size(at, offsets.size(0) - 1))
    slack = at.equal(0).where(inside, 0) + is_last.where(rows.broadcast_like(at) - inside, 0)
    return inside.maximum(previous) + check_index(slack, 1)


Size: TypeAlias = tuple[SSAValue, int | None]
"""An open axis of a value, or with None, a value that is itself a size."""


class OffsetsFinder:
    """Follows a count of rows back to its offsets. It adds no op.

    `entered` gives the outer value for the arguments of regions that are still being traced.
    """

    def __init__(self, builder: Builder, entered: Mapping[SSAValue, SSAValue]) -> None:
        self.builder, self.entered = builder, entered
        self.found: dict[Size, SSAValue | None] = {}

    def offsets_of(self, x: SSAValue) -> SSAValue | None:
        return self._find((x, 0)) if spec_of(x.type).shape[:1] == (OPEN,) else None

    def _find(self, start: Size) -> SSAValue | None:
        pending, seen = [start], {start}
        while pending:
            value, _ = size = pending.pop()
            if isinstance(value.owner, RaggedRowsOp):
                return value.owner.operands[1]
            if isinstance(value.owner, IfOp | LoopOp):
                if size not in self.found:
                    self.found[size] = self._agreed(value.owner, size)
                if self.found[size] is not None:
                    return self.found[size]
            sources = [source for source in self._sources(*size) if source not in seen]
            seen.update(sources)
            pending += reversed(sources)
        return None

    def _agreed(self, op: IfOp | LoopOp, size: Size) -> SSAValue | None:
        """The outer offsets of a result, if they are the same whichever way the op goes."""
        at, axis = cast(OpResult, size[0]).index, size[1]
        ways = [yield_of(block).operands[at] for block in op.blocks]
        if isinstance(op, LoopOp):
            if at >= op.carried:
                return None
            ways.append(op.operands[at])
        first, *others = (self._find((way, axis)) for way in ways)
        if first is None or any(other is not first for other in others):
            return None
        return None if op.is_ancestor(first.owner) else first

    def _sources(self, value: SSAValue, axis: int | None) -> Iterator[Size]:
        """The earlier sizes that a size repeats."""
        op = value.owner
        if value in self.entered:
            yield self.entered[value], axis
        elif isinstance(value, BlockArgument):
            if isinstance(parent := value.block.parent_op(), IfOp | LoopOp):
                operand = parent.operands[value.index - len(value.block.args)]
                if spec_of(operand.type).rank == spec_of(value.type).rank:  # not a sliced one
                    yield operand, axis
        elif isinstance(op, DimOp):
            yield op.operands[0], op.attrs["axis"]
        elif isinstance(op, BroadcastSizeOp):
            yield from ((operand, None) for operand in op.operands)
        elif axis is not None and (source := self.builder.trace_size(value, axis)) is not None:
            yield (source.ref, None) if isinstance(source, Value) else source
