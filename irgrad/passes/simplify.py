"""The `simplify` pass."""

from collections import ChainMap
from collections.abc import Hashable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from irgrad.dialects.control import IfOp, RegionOp
from irgrad.dialects.core import BroadcastOp, FullOp, PadOp
from irgrad.dialects.extents import OPEN
from irgrad.dialects.families import PointwiseOp, ViewOp
from irgrad.dialects.kernel import MapOp
from irgrad.dialects.literals import literal_key
from irgrad.dialects.op import Attrs, TensorOp
from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value, with_known_sizes
from irgrad.passes.rewriting import FunctionPass, Rewriter


@dataclass(frozen=True)
class Simplify(FunctionPass):
    """Applies each op's folds, shares equal ops, and drops those that nothing needs.

    `x * 1` becomes `x`, but `x * 0`, `x - x` and `x + 0` stay, because of NaN, inf and -0.
    Arithmetic on broadcast values is done before the broadcast.
    """

    name = "simplify"

    def apply_to(self, function: FuncOp) -> None:
        Simplifier(function).run()


class Simplifier(Rewriter):
    """A rewriter that folds and shares each op as it is emitted."""

    def __init__(self, function: FuncOp, arguments: Sequence[TensorSpec] | None = None) -> None:
        super().__init__(function, arguments)
        self._shared: MutableMapping[Hashable, Value] = {}

    @contextmanager
    def inside(self, block: Block, before: Operation | None = None) -> Iterator[None]:
        outer = self._shared
        self._shared = ChainMap({}, outer)
        try:
            with super().inside(block, before):
                yield
        finally:
            self._shared = outer

    def copy_with_regions(self, op: RegionOp) -> list[Value]:
        if isinstance(op, IfOp) and (taken := self.operand(op.operands[0]).splat) is not None:
            block = op.blocks[not taken]
            if block.last_op and block.last_op.operand_types == op.result_types:
                return self.sweep_region(op, block)
        return super().copy_with_regions(op)

    def rewrite(self, op: TensorOp) -> Value | None:
        if not op.shareable:
            return None
        operands, attrs = self.inputs(op)
        return self.emit(type(op), *operands, **attrs)

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        attrs = op.defaults | attrs
        spec = op.infer(*(operand.spec for operand in operands), **with_known_sizes(attrs))
        assert spec is not None
        folded = self._fold(op, operands, attrs, spec)
        # A fold may know more or less of the open sizes, which would change the users' types.
        if folded is not None and folded.spec == spec:
            return folded
        return super().emit(op, *operands, **attrs)

    def create(
        self, op: type[TensorOp], operands: Sequence[SSAValue], attrs: Attrs, spec: TensorSpec
    ) -> Value:
        if not op.shareable:
            return super().create(op, operands, attrs, spec)
        key: tuple = (op, *operands, *map(literal_key, attrs.values()))
        if issubclass(op, PointwiseOp) and op.can_fail:
            key += (self.block,)  # a gather must see the check of its indices in its own block
        if key not in self._shared:
            self._shared[key] = super().create(op, operands, attrs, spec)
        return self._shared[key]

    def _fold(
        self, op: type[TensorOp], operands: Sequence[Value], attrs: Attrs, spec: TensorSpec
    ) -> Value | None:
        if operands and op.removable and 0 in spec.shape and OPEN not in spec.shape:
            return self.full(spec.shape, 0, spec.dtype)
        if (folded := op.fold(*operands, **attrs)) is not None:
            return folded
        if issubclass(op, PointwiseOp):
            folded = op.fold_splats(operands, attrs)
            return self._sink_broadcasts(op, operands, attrs) if folded is None else folded
        if issubclass(op, ViewOp) and not issubclass(op, PadOp | MapOp):
            shape, number = attrs.get("shape", spec.shape), operands[0].splat
            if number is not None and (OPEN not in spec.shape or "shape" in attrs):
                return self.full(shape, number, spec.dtype)
        return None

    def _sink_broadcasts(
        self, op: type[PointwiseOp], operands: Sequence[Value], attrs: Attrs
    ) -> Value | None:
        sources = {}
        for operand in operands:
            if made := operand.made_by(BroadcastOp):
                sources[operand.ref], shape = made[0][0], made[1]["shape"]
            elif not operand.made_by(FullOp):
                return None
        specs = {source.shape for source in sources.values()}
        if len(specs) != 1 or op.can_fail:
            return None
        model = next(iter(sources.values()))
        if not model.spec.is_static and len({source.ref for source in sources.values()}) > 1:
            return None  # one open size may be 1 where the other is not
        small = [
            sources[x.ref] if x.ref in sources else model.full_like(x.splat, x.dtype)
            for x in operands
        ]
        return self.emit(op, *small, **attrs).broadcast(shape)
