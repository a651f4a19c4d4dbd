"""The `name-sizes` pass."""

from dataclasses import dataclass
from itertools import count
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from irgrad.dialects import extents
from irgrad.dialects.builder import Builder
from irgrad.dialects.core import BroadcastOp, BroadcastSizeOp
from irgrad.dialects.core.shaping import SumToOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import OPEN, Size
from irgrad.dialects.functions import functions_of
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import INT64, Assumptions, Shape, recording_assumptions, spec_of
from irgrad.dialects.state import inputs_of
from irgrad.dialects.value import Value
from irgrad.passes.inline import Inline
from irgrad.passes.specialize.rewriter import Specializer


@dataclass(frozen=True)
class NameSizes(ModulePass):
    """Spells each open size in symbols, as `specialize` does, but assumes nothing of the inputs.

    It prepares a function for another compiler, which gets no second try at other shapes. Each
    symbol is a data symbol (`d0`), so it may be 0, or be 1 and broadcast. Calls are inlined.
    """

    name = "name-sizes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        Inline().apply(ctx, op)
        for function in functions_of(op).values():
            with recording_assumptions() as assumed:
                if not (namer := _Namer(function, assumed)).is_repeat:
                    namer.run()


class _Namer(Specializer):
    def __init__(self, function: FuncOp, assumed: Assumptions) -> None:
        specs, numbers = [spec_of(x.type) for x in inputs_of(function)], count()
        inputs = [
            x.with_shape(extents.symbol(f"d{next(numbers)}") if s is OPEN else s for s in x.shape)
            for x in specs
        ]
        super().__init__(function, inputs, assumed)
        given = (size for x in specs for size in x.shape if size is not OPEN)
        if extents.symbols(*given):
            message = f"@{function.sym_name.data} takes symbolic sizes: leave out specialize"
            raise IRError(message).at(function.location)
        self.found = next(numbers)
        self._parts: dict[Size, frozenset[Size]] = {}
        """The sizes that broadcast together to each symbol that was made for that."""

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        if op is BroadcastSizeOp:
            return self.full((), self._joined(*map(self._size, operands)), INT64)
        if op is SumToOp:
            return self._sum_to(*operands, **attrs)
        if op is BroadcastOp:
            with recording_assumptions():  # sizes that differ need not be equal: one may be 1
                return super().emit(op, *operands, **attrs)
        return super().emit(op, *operands, **attrs)

    def _joined(self, left: Size, right: Size) -> Size:
        if isinstance(left, int) or isinstance(right, int):
            known, other = (left, right) if isinstance(left, int) else (right, left)
            return other if known == 1 else known
        first, second = (self._parts.get(size, frozenset([size])) for size in (left, right))
        if first >= second or second >= first:
            return left if first >= second else right
        if (parts := first | second) not in self._shared:
            sizes = (self.full((), size, INT64) for size in (left, right))
            self._shared[parts] = Builder.emit(self, BroadcastSizeOp, *sizes)  # it must not fold
        self._parts[joined := self._size(self._shared[parts])] = parts
        return joined

    def _sum_to(self, x: Value, *, shape: Shape) -> Value:
        """An axis that may or may not be summed becomes two, of which one has the size 1."""
        added = x.rank - len(shape)
        split, axes = list(x.shape[:added]), list(range(added))
        for size, wanted in zip(x.shape[added:], shape, strict=True):
            if wanted == 1:
                axes.append(len(split))
                split.append(size)
            elif wanted == size or isinstance(wanted, int):
                split.append(wanted)
            else:
                is_summed = self.full((), wanted, INT64).equal(1)
                axes.append(len(split))
                split += [self._size(is_summed.where(self.full((), size, INT64), 1)), wanted]
        return x.reshape(split).sum(axes).reshape(shape)
