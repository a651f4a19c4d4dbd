"""The one sweep that passes are built on: a function's body is written anew, op by op.

That is far cheaper than xDSL's pattern driver, and each new op inherits the location and the role
of the op that it replaces.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from irgrad.dialects.builder import Builder
from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import functions_of
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.op import ROLES, Attrs, Op, TensorOp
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
    """Builds a new body for `function`. `values` maps each old value to its replacement."""

    def __init__(self, function: FuncOp, arguments: Sequence[TensorSpec] | None = None) -> None:
        self.function, self.source = function, function.body.block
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
        if not isinstance(op, TensorOp):
            self.insert(op.clone(self.values))
            return
        operands = [self.values[operand] for operand in op.operands]
        self.insert(made := op.make(operands, op.attrs, op.result_types, op.location))
        for old, new in zip(op.results, made.results, strict=True):
            self.replace(old, new)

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
        remove_dead(reversed(self.block.ops))
        self.function.body.detach_block(self.source)
        self.function.body.add_block(self.block)
        self.function.update_function_type()


def remove_dead(last_first: Iterable[Operation]) -> None:
    """Erases each of these ops that nothing needs."""
    for op in list(last_first):
        removable = op.removable if isinstance(op, TensorOp) else isinstance(op, LaunchOp)
        if removable and op.parent and all(result.first_use is None for result in op.results):
            op.detach()
            op.drop_all_references()
