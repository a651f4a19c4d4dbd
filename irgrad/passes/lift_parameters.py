"""The `lift-parameters` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from irgrad.dialects.dead_code import erase
from irgrad.dialects.functions import functions_of, return_of
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp
from irgrad.passes.inline import Inline
from irgrad.passes.prune import set_results


@dataclass(frozen=True)
class LiftParameters(ModulePass):
    """Makes each function pure: its data ops and parameters become arguments and results.

    After its own arguments, a function takes its data ops and then the parameters that it reads.
    After its own results, it returns the parameters that it writes. The attributes `irgrad.data`
    and `irgrad.parameter` give their names. Calls are inlined first.
    """

    name = "lift-parameters"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        Inline().apply(ctx, op)
        for function in functions_of(op).values():
            _lift(function)


def _lift(function: FuncOp) -> None:
    block, results = function.body.block, list(return_of(function).operands)
    reads = [op for kind in (DataOp, ParameterOp) for op in block.ops if isinstance(op, kind)]
    writes = [op for op in block.ops if isinstance(op, SetParameterOp)]
    notes = {
        "arg_attrs": [*(function.arg_attrs or _blank(len(block.args))), *map(_note, reads)],
        "res_attrs": [*(function.res_attrs or _blank(len(results))), *map(_note, writes)],
    }
    set_results(function, [*results, *(op.operands[0] for op in writes)])
    for op in reads:
        argument = block.insert_arg(op.results[0].type, len(block.args))
        argument.name_hint = op.results[0].name_hint
        op.results[0].replace_all_uses_with(argument)
        erase(op)
    for write in writes:
        erase(write)
    function.update_function_type()
    for key, entries in notes.items():
        if any(entry.data for entry in entries):
            function.properties[key] = ArrayAttr(entries)


def _blank(count: int) -> list[DictionaryAttr]:
    return [DictionaryAttr({})] * count


def _note(op: DataOp | ParameterOp | SetParameterOp) -> DictionaryAttr:
    if isinstance(op, DataOp):
        return DictionaryAttr({"irgrad.data": StringAttr(op.attrs["name"])})
    return DictionaryAttr({"irgrad.parameter": StringAttr(op.attrs["parameter_name"])})
