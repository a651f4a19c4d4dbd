"""The `specialize` pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.passes import ModulePass

from irgrad.dialects import extents
from irgrad.dialects.errors import IRError, ShapeError
from irgrad.dialects.extents import OPEN, Size
from irgrad.dialects.functions import find_function, functions_of, guards_of, set_guards
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import TensorSpec, recording_assumptions, spec_of
from irgrad.dialects.state import inputs_of
from irgrad.passes.specialize.rewriter import Specializer


@dataclass(frozen=True)
class Specialize(ModulePass):
    """Makes each open size a constant or a symbol, and works out every size that follows.

    Data ops become arguments. Symbols that must agree become one. All else that the function
    assumes of them goes in its `guards`, none of which may be negative. A symbol never broadcasts:
    to feed a size of 1 that does, give it in `sizes`. The function may hold no call.

    A size that depends on data or changes between trips becomes a data symbol (`d0`), and what
    is assumed of it a `kernel.require` op. Hand-written gradients are dropped.

    func: The function to treat. By default, each.
    sizes: A value for each open size of the inputs, in order, or -1 for a symbol (the default).
    symbolic: Keep only the sizes 0 and 1 as constants, and make symbols of the rest.
    """

    name = "specialize"
    func: str | None = None
    sizes: tuple[int, ...] = ()
    symbolic: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = (
            functions_of(op).values() if self.func is None else [find_function(op, self.func)]
        )
        for function in functions:
            for inner in op.walk():
                if isinstance(inner, CallOp):
                    raise IRError("specialize cannot follow calls: run inline first").at(
                        inner.location
                    )
            specialize(function, self._choose_inputs(function))

    def _choose_inputs(self, function: FuncOp) -> list[TensorSpec]:
        specs = [spec_of(value.type) for value in inputs_of(function)]
        total = sum(size is OPEN for spec in specs for size in spec.shape)
        if self.sizes and (len(self.sizes) != total or min(self.sizes) < -1):
            raise IRError(
                f"@{function.sym_name.data} has {total} open sizes, "
                f"but specialize is given {list(self.sizes)}"
            )
        taken = extents.symbols(*(size for spec in specs for size in spec.shape))
        fresh = (extents.symbol(f"n{at}") for at in count() if f"n{at}" not in taken)
        given = self.sizes or (-1,) * total
        sizes = (next(fresh) if n < 0 or (self.symbolic and n > 1) else n for n in given)
        return [
            spec.with_shape(next(sizes) if s is OPEN else s for s in spec.shape) for spec in specs
        ]


def specialize(function: FuncOp, inputs: Sequence[TensorSpec]) -> None:
    while True:
        with recording_assumptions() as recorded:
            rewriter = Specializer(function, inputs, recorded)
            rewriter.sweep(rewriter.source.ops)
        assumed = rewriter.settled
        if not (solved := _solve(assumed.zero)):
            break
        inputs = [x.with_shape(extents.substitute(s, solved) for s in x.shape) for x in inputs]
    rewriter.commit()
    results = (
        op.spec for op in function.body.block.walk() if isinstance(op, TensorOp) and op.results
    )
    # Later passes take it that an axis is not empty unless its size is 0 or depends on data.
    filled = {
        size - 1: None
        for spec in (*inputs, *results)
        for size in spec.shape
        if not isinstance(size, int) and not extents.data_symbols(size)
    }
    guards = [*guards_of(function), *assumed.nonnegative, *filled]
    guards += [side for zero in assumed.zero for side in (zero, -zero)]
    set_guards(function, (guard for guard in guards if not extents.is_nonnegative(guard)))


def _solve(zeros: Sequence[Size]) -> Mapping[str, Size]:
    """Replaces symbols so as to meet those equations that can be solved for one."""
    solved: dict[str, Size] = {}
    for equation in dict.fromkeys(zeros):
        zero = extents.substitute(equation, solved)
        for name in sorted(extents.symbols(zero), key=lambda name: (len(name), name), reverse=True):
            slope = extents.stride(zero, name)
            if slope in (1, -1):
                assert slope is not None
                value = extents.symbol(name) - zero * slope
                if isinstance(value, int) and value < 1:
                    raise ShapeError("the open sizes cannot all agree")
                solved = {n: extents.substitute(s, {name: value}) for n, s in solved.items()}
                solved[name] = value
                break
    return solved
