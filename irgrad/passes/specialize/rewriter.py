"""Infers every type again from the inputs' sizes, naming those that depend on data."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from irgrad.dialects import extents
from irgrad.dialects.control import CustomGradientOp, HostCallOp, IfOp, LoopOp, RegionOp, call_host
from irgrad.dialects.control.loops import close_loop, count_rows, row_of
from irgrad.dialects.control.regions import Body, close, trace
from irgrad.dialects.dist import CollectiveOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.extents import OPEN, Extent, Size
from irgrad.dialects.kernel import RequireOp, SizeOp
from irgrad.dialects.op import Attrs, TensorOp
from irgrad.dialects.specs import INT64, SIZE_SPEC, Assumptions, TensorSpec, may_reach, spec_of
from irgrad.dialects.state import DataOp, inputs_of
from irgrad.dialects.value import Value
from irgrad.passes.simplify import Simplifier


class Specializer(Simplifier):
    """`assumed` is being recorded. What only the step can check becomes `kernel.require` ops."""

    def __init__(
        self, function: FuncOp, inputs: Sequence[TensorSpec], assumed: Assumptions
    ) -> None:
        super().__init__(function, inputs)
        for old, new in zip(inputs_of(function), self.block.args, strict=True):
            self.replace(old, new)
        self.assumed, self.settled = assumed, Assumptions()
        """`settled` gets the assumptions that are about the inputs' sizes alone."""
        self.found = 0
        self.branches = 0
        """How many enclose the current op. What it assumes need hold only if it runs."""
        self.is_repeat = any(map(_is_specialized, function.body.block.walk()))

    def visit(self, op: Operation) -> None:
        if isinstance(op, RequireOp):
            self._require(op.attrs["margin"])
        elif type(op) is HostCallOp and not self.is_repeat:
            declared = (spec_of(result.type) for result in op.results)
            specs = [
                x.with_shape(self._fresh() if s is OPEN else s for s in x.shape) for x in declared
            ]
            operands = list(map(self.mapped, op.operands))
            self.replace_results(
                op, call_host(self, op.attrs["callee"], operands, specs, op.attrs["options"])
            )
        elif not isinstance(op, DataOp):
            super().visit(op)
        self._settle()

    def rewrite(self, op: TensorOp) -> Value | None:
        if not (op.shareable or isinstance(op, CollectiveOp)):
            return None
        operands, attrs = op.unpack([self.mapped(x) for x in op.operands], self._size)
        return self.emit(type(op), *operands, **attrs)

    def create(
        self, op: type[TensorOp], operands: Sequence[SSAValue], attrs: Attrs, spec: TensorSpec
    ) -> Value:
        for size in spec.shape:
            if extents.data_symbols(size):
                may_reach(size, 0)
        self._settle()  # ahead of the op, which relies on it
        return super().create(op, operands, attrs, spec)

    def _fresh(self) -> Extent:
        self.found += 1
        return extents.symbol(f"d{self.found - 1}")

    def _is_newer(self, size: object, mark: int) -> bool:
        """Whether `size` depends on a data symbol that was made since `found` was `mark`."""
        names = extents.data_symbols(size) if isinstance(size, Extent) else ()
        return any(int(name[1:]) >= mark for name in names)

    def _size(self, value: Value) -> Size:
        if value.splat is None and (key := (SizeOp, value.ref)) not in self._shared:
            self.insert(
                SizeOp.make([value.ref], {"symbol": (symbol := self._fresh())}, (), self.location)
            )
            self._shared[key] = self.full((), symbol, INT64)
        return self._shared.get((SizeOp, value.ref), value).splat

    def _settle(self) -> None:
        zeros, margins = self.assumed.zero, self.assumed.nonnegative
        for kept, new, signs in (
            (self.settled.zero, zeros, (1, -1)),
            (self.settled.nonnegative, margins, (1,)),
        ):
            while new:
                if extents.data_symbols(size := new.pop(0)) or self.branches:
                    for sign in signs:
                        self._require(size * sign)
                else:
                    kept.append(size)

    def _require(self, margin: Size) -> None:
        if not extents.is_nonnegative(margin) and (RequireOp, margin) not in self._shared:
            self.insert(RequireOp.make((), {"margin": margin}, (), self.location))
            self._shared[RequireOp, margin] = None  # type: ignore[assignment]

    def copy_with_regions(self, op: RegionOp) -> list[Value]:
        operands = list(map(self.mapped, op.operands[: op.own_operand_count]))
        if self.is_repeat:
            self.branches += 1
            results = super().copy_with_regions(op)
            self.branches -= 1
            return results
        if isinstance(op, CustomGradientOp):
            return self.sweep_region(op, op.blocks[0], *operands)
        if isinstance(op, LoopOp):
            return self._loop(op, operands[: op.carried], operands[op.carried :])
        assert isinstance(op, IfOp)
        if (taken := operands[0].splat) is not None:
            return self.sweep_region(op, op.blocks[not taken])
        return self._branch(op, operands[0])

    def _trace(
        self,
        arguments: Sequence[TensorSpec],
        function: Callable[..., Sequence[Value]],
        stand_ins: Sequence[TensorSpec],
    ) -> Body:
        """A region whose shapes clash is an error only if it runs, so it becomes one that stops."""
        try:
            return trace(self, arguments, function)
        except ShapeError:
            self.assumed.zero.clear()
            self.assumed.nonnegative.clear()

        def stop(*_: Value) -> list[Value]:
            self._require(-1)
            shapes = ([0 if size is OPEN else size for size in spec.shape] for spec in stand_ins)
            return [
                self.full(tuple(shape), 0, spec.dtype)
                for shape, spec in zip(shapes, stand_ins, strict=True)
            ]

        return trace(self, arguments, stop)

    def _branch(self, op: IfOp, condition: Value) -> list[Value]:
        mark, declared = self.found, [spec_of(result.type) for result in op.results]
        self.branches += 1
        bodies = [
            self._trace((), partial(self.sweep_region, op, block), declared) for block in op.blocks
        ]
        self.branches -= 1
        results = [
            left.with_shape(
                a if a == b and not self._is_newer(a, mark) else self._fresh()
                for a, b in zip(left.shape, right.shape, strict=True)
            )
            for left, right in zip(bodies[0].specs, bodies[1].specs, strict=True)
        ]
        return close(self, IfOp, [condition], bodies, results)

    def _loop(self, op: LoopOp, state: list[Value], sliced: Sequence[Value]) -> list[Value]:
        """Traces the body until the state's sizes hold still. One that moves becomes a symbol."""
        trips = count_rows([x.spec for x in sliced]) if sliced else self._fresh()
        self._settle()
        mark, specs, carried = self.found, [x.spec for x in state], op.carried

        def trace_body(
            extra: Sequence[Value] = (),
            finish: Callable[..., list[Value]] = lambda results: results,
        ) -> Body:
            def step(*arguments: Value) -> list[Value]:
                rows = zip(arguments[carried + len(extra) :], sliced, strict=True)
                known = (row if x.splat is None else row.full_like(x.splat) for row, x in rows)
                results = self.sweep_region(op, op.body, *arguments[:carried], *known)
                return finish(results, *arguments[carried : carried + len(extra)])

            arguments = [*specs, *(x.spec for x in extra), *(row_of(x.spec) for x in sliced)]
            return self._trace(arguments, step, [*specs, *Body(op.body).specs[carried:]])

        body = trace_body()
        while specs != (
            wider := [self._widen(*pair, mark) for pair in zip(specs, body.specs, strict=False)]
        ):
            body.discard()
            specs = wider
            body = trace_body()
        for at, (first, spec) in enumerate(zip(state, specs, strict=True)):
            if first.shape[:1] == (0,):
                shape = (
                    old if self._is_newer(new, mark) else new
                    for old, new in zip(first.shape, spec.shape, strict=True)
                )
                state[at] = self.full(tuple(shape), 0, spec.dtype)

        stacked = enumerate(body.specs[carried:], carried)
        moving = [
            (at, axis)
            for at, spec in stacked
            for axis, size in enumerate(spec.shape)
            if self._is_newer(size, mark)
        ]
        if moving:
            # The stacks must hold the largest row, so a first run of the loop measures that.
            def measure(results: list[Value], *largest: Value) -> list[Value]:
                sizes = (results[at].shape[axis] for at, axis in moving)
                return [*results[:carried], *map(Value.maximum, largest, sizes)]

            def pad(results: list[Value]) -> list[Value]:
                for at in dict(moving):
                    shape = tuple(
                        limits.get((at, axis), size) for axis, size in enumerate(results[at].shape)
                    )
                    results[at] = self.call(
                        "core.pad", results[at], start=(0,) * len(shape), shape=shape
                    )
                return results

            body.discard()
            zeros = [self.full((), 0, SIZE_SPEC.dtype)] * len(moving)
            measured = close_loop(
                self, trace_body(zeros, measure), state + zeros, sliced, op.reverse
            )
            limits = dict(zip(moving, map(self._size, measured[carried:]), strict=True))
            body = trace_body((), pad)

        numbers = [self.value(result).splat for result in body.results]
        results = close_loop(self, body, state, sliced, op.reverse, trips)
        for at, number in enumerate(numbers[carried:], carried):
            if number is not None and not self._is_newer(number, mark):
                results[at] = results[at].full_like(number)  # as the size of a steady shape is
        return results

    def _widen(self, state: TensorSpec, following: TensorSpec, mark: int) -> TensorSpec:
        def join(axis: int, size: Size, other: Size) -> Size:
            if size == other or self._is_newer(size, mark):
                return size
            # A state that starts with no rows has no say in their shape.
            is_unset = axis > 0 and size == 0 == state.shape[0]
            return other if is_unset and not self._is_newer(other, mark) else self._fresh()

        return state.with_shape(map(join, range(state.rank), state.shape, following.shape))


def _is_specialized(op: Operation) -> bool:
    sizes = (size for result in op.results for size in spec_of(result.type).shape)
    return isinstance(op, SizeOp | RequireOp) or (
        isinstance(op, RegionOp | HostCallOp) and bool(extents.data_symbols(*sizes))
    )
