"""The `inline` pass."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import find_function, functions_of, parameters_of, return_of
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp
from irgrad.passes.rewriting import Rewriter

MAX_CALL_DEPTH = 100
MAX_OPS = 1_000_000


@dataclass(frozen=True)
class Inline(ModulePass):
    """Replaces each call by the body of the function that it calls.

    Afterwards a function reads each parameter at most once, and writes it at most once. A read
    that followed a write has become the value written. Recursion is an error.

    func: Treat only this function, and drop all the others. By default, treat each.
    """

    name = "inline"
    func: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = functions_of(op)
        chosen = functions.values() if self.func is None else [find_function(op, self.func)]
        for function in chosen:
            inline_calls(function, functions)
        for other in list(op.ops):
            if self.func is not None and other not in chosen:
                other.detach()


def inline_calls(function: FuncOp, functions: Mapping[str, FuncOp]) -> None:
    count_inlined_ops(function, functions, {}, ())
    inliner = _Inliner(function, functions)
    inliner.moves_ops = not any(isinstance(op, CallOp) for op in function.walk())
    inliner.run()


def inlined_copy(function: FuncOp, functions: Mapping[str, FuncOp]) -> FuncOp:
    """As `inline_calls`, but gives a new function and leaves this one as it is."""
    count_inlined_ops(function, functions, {}, ())
    inliner = _Inliner(function, functions)
    inliner.sweep(inliner.source.ops)
    copy = function.clone_without_regions()
    copy.body.add_block(inliner.block)
    return copy


@contextmanager
def derived_function(
    module: ModuleOp, func: str | None, into: str | None, suffix: str
) -> Iterator[FuncOp]:
    """An inlined copy of `func` to edit. It then joins the module as `into`, or with `suffix`."""
    original = find_function(module, func)
    name = into or original.sym_name.data + suffix
    if any(other.properties.get("sym_name") == StringAttr(name) for other in module.ops):
        raise IRError(f"the module already has @{name}; choose another name with into=")
    function = inlined_copy(original, functions_of(module))
    function.location = original.location
    function.properties.pop("arg_attrs", None)
    yield function
    function.sym_name = StringAttr(name)  # only now, so that errors name the original
    module.body.block.insert_op_after(function, original)


def count_inlined_ops(
    function: FuncOp,
    functions: Mapping[str, FuncOp],
    counts: dict[str, int],
    callers: tuple[str, ...],
) -> int:
    """Refuses recursion, and calls that nest or multiply past the limits, before any work."""
    name = function.sym_name.data
    if name not in counts:
        parameters_of(function)
        total = 0
        for op in function.body.block.walk():
            total += 1
            if isinstance(op, CallOp):
                callee = op.callee.string_value()
                if callee not in functions:
                    raise IRError(f"@{callee} has no body").at(op.location, op.name)
                if callee in (*callers, name) or len(callers) >= MAX_CALL_DEPTH:
                    message = f"the call of @{callee} is recursive, or over {MAX_CALL_DEPTH} deep"
                    raise IRError(message).at(op.location, op.name)
                total += count_inlined_ops(functions[callee], functions, counts, (*callers, name))
            if total > MAX_OPS:
                raise IRError(f"@{name} comes to over {MAX_OPS:,} ops").at(op.location)
        counts[name] = total
    return counts[name]


class _Inliner(Rewriter):
    def __init__(self, function: FuncOp, functions: Mapping[str, FuncOp]) -> None:
        super().__init__(function)
        self.functions = functions
        self.current: dict[str, SSAValue] = {}
        self.writes: dict[str, Operation] = {}

    def visit(self, op: Operation) -> None:
        if isinstance(op, CallOp):
            self._inline(op)
        elif isinstance(op, ParameterOp | SetParameterOp):
            if self.nesting and not op.results:
                raise IRError("a function that is called in a region cannot write a parameter")
            with self.outside():
                self._track(op, op.attrs["parameter_name"])
        elif isinstance(op, DataOp) and op.parent is not self.source:
            raise IRError("a function that is called must take its inputs as arguments")
        else:
            self.copy(op)

    def replace(self, old: SSAValue, new: SSAValue) -> None:
        """A callee's names are dropped, so that an option such as `wrt=y` means the caller's."""
        if self.source.is_ancestor(old.owner):
            super().replace(old, new)
        else:
            self.values[old] = new

    def _inline(self, call: CallOp) -> None:
        callee = self.functions[call.callee.string_value()]
        self.values.update(zip(callee.args, [self.values[x] for x in call.operands], strict=True))
        self.sweep(op for op in callee.body.block.ops if not isinstance(op, ReturnOp))
        for result, returned in zip(call.results, return_of(callee).operands, strict=True):
            self.replace(result, self.values[returned])

    def _track(self, op: ParameterOp | SetParameterOp, name: str) -> None:
        own = (*op.results, *op.operands)[0]
        if name in self.current and self.current[name].type != own.type:
            known = spec_of(self.current[name].type)
            raise IRError(f"parameter '{name}' is {spec_of(own.type)} here, but {known} elsewhere")
        if op.results and name in self.current:
            self.values[own] = self.current[name]
            return
        self.copy(op)
        self.current[name] = self.values[own]
        if not op.results:
            if name in self.writes:
                self.block.erase_op(self.writes[name])
            assert self.block.last_op is not None
            self.writes[name] = self.block.last_op
