"""The `join-pads` pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irgrad.dialects.builder import Builder
from irgrad.dialects.core import AddOp, ConcatOp, PadOp
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.literals import is_plus_zero
from irgrad.dialects.specs import spec_of
from irgrad.dialects.value import Value
from irgrad.passes.preconditions import require_specialized
from irgrad.passes.rewriting import FunctionPass


@dataclass(frozen=True)
class JoinPads(FunctionPass):
    """Turns a sum of padded pieces that do not overlap into one `core.concat`.

    That is the gradient of a split. As a sum, each element would test every piece's bounds.
    """

    name = "join-pads"

    def apply_to(self, function: FuncOp) -> None:
        require_specialized(function, self.name)
        sums: dict[SSAValue, _Pieces] = {}
        for op in function.walk():
            if not isinstance(op, AddOp) or not all(x.has_one_use() for x in op.operands):
                continue
            left, right = (sums.get(x) or _Pieces.of(x) for x in op.operands)
            if left and right and left.take(right):
                for operand in op.operands:
                    sums.pop(operand, None)
                sums[op.results[0]] = left
        for total, pieces in reversed(sums.items()):  # one sum may be a piece of a later one
            total.replace_all_uses_with(pieces.join(total).ref)
        if sums:
            remove_dead(reversed(function.body.block.ops))


@dataclass
class _Pieces:
    """Tensors that lie apart along an axis, by where each starts and stops."""

    axis: int
    spans: dict[tuple[int, int], SSAValue]

    @staticmethod
    def of(value: SSAValue) -> "_Pieces | None":
        pad = value.owner
        if not isinstance(pad, PadOp) or not is_plus_zero(pad.attrs["fill"]):
            return None
        (piece,), whole = pad.operands, pad.spec.shape
        shape = spec_of(piece.type).shape
        grown = [axis for axis in range(len(whole)) if shape[axis] != whole[axis]]
        if len(grown) != 1 or set(pad.attrs["step"]) - {1}:
            return None
        (axis,) = grown
        start, size = pad.attrs["start"][axis], shape[axis]
        if not (isinstance(start, int) and isinstance(size, int) and isinstance(whole[axis], int)):
            return None
        return _Pieces(axis, {(start, start + size): piece})

    def take(self, other: "_Pieces") -> bool:
        """Adds the pieces of `other`, if they lie apart from these."""
        overlaps = (a < d and c < b for a, b in self.spans for c, d in other.spans)
        if self.axis != other.axis or any(overlaps):
            return False
        self.spans |= other.spans
        return True

    def join(self, total: SSAValue) -> Value:
        op, axis = total.owner, self.axis
        assert isinstance(op, AddOp)
        builder, shape = Builder.replacing(op), op.spec.shape

        def gap(size: int) -> list[Value]:
            sizes = (*shape[:axis], size, *shape[axis + 1 :])
            return [builder.full(sizes, 0, op.spec.dtype)] if size else []

        parts, end = [], 0
        for (start, stop), piece in sorted(self.spans.items(), key=lambda item: item[0]):
            parts += [*gap(start - end), builder.value(piece) + 0]  # the sum would lose a -0
            end = stop
        return builder.emit(ConcatOp, *parts, *gap(shape[axis] - end), axis=axis)  # type: ignore[arg-type]
