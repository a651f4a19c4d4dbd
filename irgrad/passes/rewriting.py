"""The one sweep that passes are built on: a function's body is written anew, op by op.

That is far cheaper than xDSL's pattern driver, and each new op inherits the location and the role
of the op that it replaces.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import LoopOp, RegionOp
from irgrad.dialects.control.loops import close_loop
from irgrad.dialects.control.regions import close, trace
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.functions import functions_of
from irgrad.dialects.op import ROLES, Attrs, Op, TensorOp, copy_op
from irgrad.dialects.specs import TensorSpec, spec_of, type_of
from irgrad.dialects.value import Value


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """A pass that treats each function on its own."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op).values():
            self.apply_to(function)

    def apply_to(self, function: FuncOp) -> None:
        raise NotImplementedError


class Rewriter(Builder):
    """Builds a new body for a function or a region. `values` maps old values to new ones."""

    moves_ops = False
    """Whether an op that is kept leaves the old body, which is much quicker than a copy."""

    def __init__(
        self, function: FuncOp | Region, arguments: Sequence[TensorSpec] | None = None
    ) -> None:
        self.region = function if isinstance(function, Region) else function.body
        self.source = self.region.block
        types = self.source.arg_types if arguments is None else map(type_of, arguments)
        super().__init__(Block(arg_types=types))
        self.values: dict[SSAValue, SSAValue] = {}
        for old, new in zip(self.source.args, self.block.args, strict=False):
            self.replace(old, new)

    def rewrite(self, op: TensorOp) -> Value | None:
        """What to put in the place of `op`, or None to keep it."""
        return None

    def run(self) -> None:
        """Rewrites every op, and gives the function the new body."""
        self.sweep(self.source.ops)
        self.commit()

    def sweep(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            self.location, self.role = op.location, op.role if isinstance(op, Op) else ROLES[0]
            try:
                self.visit(op)
            except IRError as error:
                raise error.at(op.location, op.name) from None

    def visit(self, op: Operation) -> None:
        replacement = self.rewrite(op) if isinstance(op, TensorOp) and op.results else None
        if replacement is None:
            self.copy(op)
        else:
            self.replace(op.results[0], replacement.ref)

    def copy(self, op: Operation) -> None:
        if isinstance(op, RegionOp):
            self.replace_results(op, self.copy_with_regions(op))
            return
        if self.moves_ops:
            op.detach()
            for at, old in enumerate(op.operands):
                if (new := self.values[old]) is not old:
                    op.operands[at] = new
            self.insert(op)
            self.values.update((result, result) for result in op.results)
            return
        self.insert(made := copy_op(op, {x: self.operand(x).ref for x in op.operands}))
        for old, new in zip(op.results, made.results, strict=True):
            self.replace(old, new)

    def copy_with_regions(self, op: RegionOp) -> list[Value]:
        """The regions are rewritten too, with the captured values themselves in view."""
        operands = list(map(self.operand, op.operands[: op.own_operand_count]))
        bodies = []
        for block in op.blocks:
            specs = [spec_of(argument.type) for argument in op.split_arguments(block)[0]]
            bodies.append(trace(self, specs, partial(self.sweep_region, op, block)))
        results = [spec_of(result.type) for result in op.results]
        if isinstance(op, LoopOp):
            trips = results[-1].shape[0] if len(results) > op.carried else OPEN
            state, sliced = operands[: op.carried], operands[op.carried :]
            return close_loop(self, bodies[0], state, sliced, op.reverse, trips)
        return close(self, type(op), operands, bodies, results, **op.attrs)

    def sweep_region(self, op: RegionOp, block: Block, *arguments: Value) -> list[Value]:
        """Rewrites the ops of an old region, on new arguments of its own, and gives its results."""
        own, captured = op.split_arguments(block)
        for old, new in zip(own, arguments, strict=True):
            self.replace(old, new.ref)
        for inner, outer in zip(captured, op.captures, strict=True):
            self.capture(inner, outer)
        *ops, end = block.ops
        with self.stamping(self.location, self.role):
            self.sweep(ops)
        return list(map(self.operand, end.operands))

    def capture(self, inner: SSAValue, outer: SSAValue) -> None:
        self.values[inner] = self.values[outer]

    def operand(self, old: SSAValue) -> Value:
        """What an op that is kept, or the end of a region, gets for an old value."""
        return self.mapped(old)

    def replace_results(self, op: Operation, results: Sequence[Value]) -> None:
        for old, new in zip(op.results, results, strict=True):
            self.replace(old, new.ref)

    def replace(self, old: SSAValue, new: SSAValue) -> None:
        self.values[old] = new
        if new.name_hint is None and old.name_hint is not None:
            new.name_hint = old.name_hint

    def mapped(self, old: SSAValue) -> Value:
        new = self.values[old]
        return Value(self, new, spec_of(new.type))

    def inputs(self, op: TensorOp) -> tuple[Sequence[Value], Attrs]:
        """The new operands and the attributes of an old op, as its rules take them."""
        return op.unpack([self.mapped(operand) for operand in op.operands])

    def commit(self) -> None:
        self.region.detach_block(self.source)
        if self.moves_ops:  # the ops that were replaced still use values that have moved
            self.source.drop_all_references()
        remove_dead(reversed(self.block.ops))
        self.region.add_block(self.block)
        if isinstance(function := self.region.parent, FuncOp):
            function.update_function_type()
