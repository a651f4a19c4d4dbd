"""What the lowering passes need of a function."""

from xdsl.dialects.func import CallOp, FuncOp

from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import ParameterOp, SetParameterOp


def require_specialized(function: FuncOp, pass_name: str) -> None:
    """The function must be as `inline` and `specialize` leave it."""
    block = function.body.block
    mentions: set[tuple[str, type]] = set()
    for op in (function, *block.walk()):
        is_flat = not isinstance(op, CallOp)
        if isinstance(op, ParameterOp | SetParameterOp):
            name = op.attrs["parameter_name"]
            is_flat = mentions.isdisjoint([(name, type(op)), (name, SetParameterOp)])
            mentions.add((name, type(op)))
        if not is_flat:
            raise IRError(f"{pass_name} needs inline to run first").at(op.location)
        values = block.args if op is function else op.results
        if any(size is OPEN for value in values for size in spec_of(value.type).shape):
            raise IRError(f"{pass_name} needs specialize to run first").at(op.location)
