"""Converts functions, their control flow, and the ops that their families describe."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import cf, scf, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region

from irgrad.dialects.control import IfOp, LoopOp
from irgrad.dialects.extents import Size
from irgrad.dialects.families import PointwiseOp, ViewOp
from irgrad.dialects.functions import functions_of, return_of
from irgrad.dialects.op import Attrs, TensorOp
from irgrad.dialects.specs import TensorSpec, spec_of
from irgrad.dialects.state import ParameterOp, SetParameterOp
from irgrad.dialects.translation import Made, Untranslatable
from irgrad.dialects.value import Value
from irgrad.passes.to_linalg import shaping, sums
from irgrad.passes.to_linalg.tensors import Tensors, loop_indices, tensor_type


def convert(module: ModuleOp) -> None:
    converter = _Converter()
    bodies = {function: converter.body_of(function) for function in functions_of(module).values()}
    converter.raise_faults("convert to linalg")
    for function, body in bodies.items():
        function.body.detach_block(function.body.block)
        function.body.add_block(body)
        function.update_function_type()


def _specs(values: Sequence[Any]) -> list[TensorSpec]:
    return [spec_of(x.type) for x in values]


def _remove_dead(block: Block) -> None:
    for op in reversed(block.ops):
        for region in op.regions:
            _remove_dead(region.block)
        is_unused = op.results and not any(result.first_use for result in op.results)
        if is_unused and not any(isinstance(inner, cf.AssertOp) for inner in op.walk()):
            block.erase_op(op)


class _Converter(Tensors):
    rules = shaping.RULES | sums.RULES

    @property
    def symbols(self) -> dict[str, Value]:
        return self.scalars.symbols

    @symbols.setter
    def symbols(self, symbols: dict[str, Value]) -> None:
        self.scalars.symbols = symbols

    def body_of(self, function: FuncOp) -> Block:
        specs, end = _specs(function.args), return_of(function)
        with self.scalars.inside(Block(arg_types=map(tensor_type, specs))) as block:
            for old, new in zip(function.args, block.args, strict=True):
                new.name_hint = old.name_hint
            results = self.run(function.body.block, self.values(block.args, specs))
            self.scalars.insert(ReturnOp(*map(self.fitted, results, _specs(end.operands))))
        _remove_dead(block)
        return block

    def visit(self, op: Operation, operands: list[Value]) -> list[Value]:
        if isinstance(op, ParameterOp | SetParameterOp):
            raise Untranslatable("needs lift-parameters to run first")
        self.scalars.location = op.location
        return super().visit(op, operands)

    def write(
        self, op: type[TensorOp], spec: TensorSpec, operands: Sequence[Value], attrs: Attrs
    ) -> Any:
        at = loop_indices(spec.rank)
        if op.name in self.rules or not issubclass(op, PointwiseOp | ViewOp):
            return super().write(op, spec, operands, attrs)
        if issubclass(op, PointwiseOp):
            reads = [(x, at) for x in operands]
            return self.tabulate(spec, reads, lambda *xs: self.scalars.emit(op, *xs, **attrs))
        x, *others = operands
        index = op.locate(at, x.spec, *others, **attrs)
        if bounds := op.bounds(at, x.spec, *others, **attrs):
            return self.tabulate(spec, [], lambda: self.guarded(x, index, bounds, attrs["fill"]))
        return self.tabulate(spec, [(x, index)], lambda element: element)

    def define(self, symbol: str, size: Value) -> None:
        self.symbols[symbol] = value = self.scalars.wrap(self._scalar(size).ref, size.dtype)
        self.insist(value >= 0, "a size is negative")

    def _scalar(self, x: Value) -> Value:
        """The element of a tensor with no axis. A choice between sizes stays out of tensors."""
        match x:
            case Made("core.where", [Made("core.equal", [left, right]), first, second]):
                is_first = self.element(left).equal(self.element(right))
                return is_first.where(self.element(first), self.element(second))
        return self.element(x)

    def measure(self, symbol: str, x: Value, axis: int) -> None:
        self.symbols[symbol] = self.scalars.from_index(
            tensor.DimOp(x.ref, self.scalars.index(axis))
        )

    def require(self, margin: Size) -> None:
        self.insist(self.scalars.size(margin) >= 0, "the shapes do not fit")

    def unknown(self, spec: TensorSpec) -> Value:
        return self.empty(spec)

    def branch(self, op: IfOp, condition: Value, *captures: Value) -> list[Value]:
        specs, flag, bodies = _specs(op.results), self.element(condition), []
        for source in op.blocks:
            with self.scalars.inside(Block()) as block:
                self.scalars.insert(
                    scf.YieldOp(*map(self.fitted, self.run(source, captures), specs))
                )
            bodies.append(Region(block))
        choice = scf.IfOp(flag.ref, list(map(tensor_type, specs)), bodies[0], bodies[1])
        return self.values(self.scalars.insert(choice), specs)

    def loop(
        self, op: LoopOp, state: Sequence[Value], sliced: Sequence[Value], captures: Sequence[Value]
    ) -> list[Value]:
        """A `while` that stacks values runs twice: first to learn how much room they need."""
        specs, carried, scalars = _specs(op.results), op.carried, self.scalars
        is_steady = all(x.shape == spec.shape for x, spec in zip(state, specs, strict=False))
        state = self.values(list(map(self.fitted, state, specs)), specs[:carried])
        if not sliced:
            last, trips = self.repeat_while(
                lambda _, flag, *__: self.element(flag),
                state,
                lambda _, *held: self.run(op.body, [*held, *captures])[:carried],
            )
            if len(specs) == carried:
                return last
            self.symbols[str(specs[-1].shape[0])] = trips
        count = sliced[0].shape[0] if sliced else specs[-1].shape[0]

        def step(trip: Value, *held: Value) -> list[Value]:
            row = scalars.size(count - 1) - trip if op.reverse else trip
            rows = [
                self.part(x, (row, *[0] * (x.rank - 1)), (1, *x.shape[1:])).reshape(x.shape[1:])
                for x in sliced
            ]
            results = self.run(op.body, [*held[:carried], *rows, *captures])
            pairs = zip(results[carried:], held[carried:], strict=True)
            stacks = (
                self.put(y.unsqueeze((0,)), stack, (row, *[0] * y.rank)) for y, stack in pairs
            )
            return [*results[:carried], *stacks]

        state += map(self.empty, specs[carried:])
        if is_steady:  # tools take it that the state of an `scf.for` keeps its shape
            return self.repeat(count, state, step)
        return self.repeat_while(lambda trip, *_: trip < scalars.size(count), state, step)[0]
