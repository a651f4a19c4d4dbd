"""The `prune` pass."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from irgrad.dialects.dead_code import erase
from irgrad.dialects.dist import CollectiveOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import find_function, functions_of, return_of
from irgrad.dialects.names import unique_names
from irgrad.dialects.state import SetParameterOp
from irgrad.passes.inline import inline_calls


@dataclass(frozen=True)
class Prune(ModulePass):
    """Cuts a function down to what some of its values need.

    They become its results. Parameter writes, and the inputs that they do not need, are dropped.
    Calls in the function are inlined first. If other functions call it, it is inlined into them,
    so that they keep their meaning.

    func: The function to cut down. By default the only one, or else `main`.
    keep: Positions of results, or names of values without the `%`. By default, all results.
    updates: Keep the parameter writes and the collectives too.
    """

    name = "prune"
    func: str | None = None
    keep: tuple[int | str, ...] = ()
    updates: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function, functions = find_function(op, self.func), functions_of(op)
        for other in functions.values():
            callees = {
                call.callee.root_reference for call in other.walk() if isinstance(call, CallOp)
            }
            if function.sym_name in callees and other is not function:
                inline_calls(other, functions)
        results = return_of(function).operands
        kept = [find_value(function, key, results) for key in self.keep] or list(results)
        set_results(function, kept)
        inline_calls(function, functions)
        prune(function, list(return_of(function).operands), updates=self.updates)


def find_value(function: FuncOp, key: int | str, positions: Sequence[SSAValue]) -> SSAValue:
    """The value at a position of `positions`, or the one that a pass option names."""
    title = f"@{function.sym_name.data}"
    if isinstance(key, int):
        if not 0 <= key < len(positions):
            raise IRError(f"position {key} is out of range: {title} has {len(positions)} of them")
        return positions[key]
    block, names = function.body.block, unique_names(function)
    values = [*block.args, *(result for op in block.ops for result in op.results)]
    for value in values:
        attrs = getattr(value.owner, "attrs", {})
        if key in (attrs.get("parameter_name"), attrs.get("name")):
            return value
    for value in values:
        if names.get(value) == key:
            return value
    raise IRError(f"{title} has no value, input or parameter named '{key}'")


def set_results(function: FuncOp, results: Sequence[SSAValue]) -> None:
    old = return_of(function)
    new = ReturnOp.create(operands=results, location=old.location)
    function.body.block.erase_op(old)
    function.body.block.add_op(new)
    function.properties.pop("res_attrs", None)
    function.update_function_type()


def prune(
    function: FuncOp,
    results: Sequence[SSAValue],
    updates: bool = False,
    inputs: Collection[SSAValue] = (),
) -> None:
    """Makes `function` return `results`, and erases all that they do not need, except `inputs`."""
    set_results(function, results)
    block = function.body.block
    for op in list(reversed(block.ops))[1:]:
        is_needed = any(result.uses or result in inputs for result in op.results)
        if not is_needed and not (updates and isinstance(op, SetParameterOp | CollectiveOp)):
            erase(op)
    for argument in reversed(block.args):
        if not argument.uses and argument not in inputs:
            block.erase_arg(argument)
            function.properties.pop("arg_attrs", None)
    function.update_function_type()
