"""The part of the IR that a saved model may use, and its text.

It is what stays safe to run, whoever wrote it. Kernel ops and symbolic sizes are left out because
the compiler trusts what they claim about bounds, and host calls because they reach Python.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from xdsl.dialects.builtin import FileLineColLoc, ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation

from irgrad.dialects import text
from irgrad.dialects.control import HostCallOp
from irgrad.dialects.dist import CollectiveOp, ExchangeOp
from irgrad.dialects.errors import IRError, source_location
from irgrad.dialects.extents import OPEN, Extent
from irgrad.dialects.functions import parameters_of
from irgrad.dialects.op import Op
from irgrad.dialects.routines import ROUTINES
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import DataOp


def to_text(module: ModuleOp) -> str:
    """The generic form. A location keeps its file's name, but not the folders around it."""
    require_portable(module)
    copy = module.clone()
    for op in copy.walk():
        if isinstance(place := op.location, FileLineColLoc):
            file = PurePath(place.filename.data).name.encode(errors="replace").decode()
            op.location = source_location(file, place.line.data, place.column.data)
        else:
            op.location = UnknownLoc()
    return text.to_text(copy, generic=True, locations=True) + "\n"


def parse(source: str, file: str) -> ModuleOp:
    require_portable(module := text.parse(source, file))
    return module


def require_portable(module: ModuleOp) -> None:
    function = module.body.block.first_op
    if len(module.ops) != 1 or not isinstance(function, FuncOp):
        raise IRError("a saved model must be exactly one function")
    if function.args or function.attributes:
        raise IRError("the function of a saved model cannot have arguments or attributes")
    for op in function.body.walk():
        if reason := _why_not_portable(op):
            raise IRError(f"a saved model cannot {reason}").at(op.location, op.name)
    names = Counter(op.attrs["name"] for op in function.walk() if isinstance(op, DataOp))
    names.update(parameters_of(function).keys())
    if repeated := [name for name, count in names.items() if count > 1]:
        raise IRError(f"more than one input or parameter is named '{repeated[0]}'")


def _why_not_portable(op: Operation) -> str | None:
    if isinstance(op, ReturnOp):
        return None
    if isinstance(op, CollectiveOp | ExchangeOp):
        return "talk to other processes"
    if isinstance(op, HostCallOp) and op.attrs["callee"] not in ROUTINES:
        return f"call the Python function '{op.attrs['callee']}': write it with tensor functions"
    if not isinstance(op, Op) or op.name.startswith("kernel."):
        return "hold this op"
    values = [*op.results, *(x for region in op.regions for x in region.block.args)]
    literals = _flattened([*op.attrs.values(), *(spec_of(x.type).shape for x in values)])
    if any(isinstance(each, Extent) and each is not OPEN for each in literals):
        return "have symbolic sizes"
    return None


def _flattened(literals: Iterable[object]) -> Iterator[object]:
    for literal in literals:
        yield from _flattened(literal) if isinstance(literal, tuple) else (literal,)
