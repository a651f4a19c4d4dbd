"""The attributes of ops as users read and write them."""

from typing import Any

import numpy as np
from xdsl.ir import Operation

from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.literals import literal_key
from irgrad.dialects.op import Op, TensorOp, attribute_types
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp
from irgrad.dialects.training import BatchNormChoiceOp, BatchNormOp, DropoutOp
from irgrad.dialects.value import Value
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.static_recorder import ProgramError, StaticRecorder


def shown(attribute: Any) -> Any:
    """A copy in which a tuple is a list, and an open size is -1."""
    if isinstance(attribute, tuple):
        return [-1 if item is OPEN else item for item in attribute]
    return attribute.copy() if hasattr(attribute, "copy") else attribute


def held(op: type[Op], name: str, given: Any) -> Any:
    """`given` in the form that ops of that class hold the attribute in."""
    wanted = attribute_types(op).get(name)
    if wanted is np.dtype:
        return to_dtype(given)
    if wanted is np.ndarray:
        return np.array(given)
    plain = _frozen(given)
    return float(plain) if wanted is float and type(plain) is int else plain


def _frozen(given: Any) -> Any:
    if isinstance(given, np.generic | np.ndarray):
        given = given.tolist()
    return tuple(map(_frozen, given)) if isinstance(given, list | tuple) else given


def set_attribute(recorder: StaticRecorder, op: Op, name: str, given: Any) -> None:
    """Changes `op`, and the ops that must agree with it, or raises and changes nothing."""
    if isinstance(op, DataOp | ParameterOp | SetParameterOp):
        raise ProgramError(f"{op.name} cannot be changed: use rename_var to change a name")
    if not isinstance(op, TensorOp) or op.parent is None:
        raise ProgramError(f"{op.name} has no attribute that can be changed")
    old, value = op.attrs, held(type(op), name, given)
    if isinstance(value, tuple) and isinstance(before := old.get(name), tuple):
        is_open = [at for at, item in enumerate(before) if item is OPEN]
        value = tuple(OPEN if at in is_open and x == -1 else x for at, x in enumerate(value))
    op.verify_attributes(old | {name: value})
    if literal_key(value) == literal_key(old[name]):
        return
    _require_unseen(op, recorder)

    sizes, op.attrs = _size_sources(recorder, op), old | {name: value}
    try:
        op.verify_()
        if _size_sources(recorder, op) != sizes:
            raise ProgramError(f"changing '{name}' would change the open sizes of {op.name}")
    except BaseException as error:
        op.attrs = old
        if isinstance(error, IRError):  # the fault is in the edit, not in the op's own line
            error.place = None
        raise
    for partner in _partners(op, name):
        partner.attrs = partner.attrs | {name: value}


def _partners(op: TensorOp, name: str) -> list[Op]:
    """A dropout's derivatives, or the updates of a batch norm's running statistics."""
    kind: type[Op]
    if isinstance(op, DropoutOp):
        kind, shared = DropoutOp, op.operands[1:]
    elif isinstance(op, BatchNormOp) and name == "use_global_stats":
        kind, shared = BatchNormChoiceOp, op.operands[3:]
    else:
        return []
    users = (use.operation for value in shared for use in value.uses if use.index == 1)
    return [user for user in users if isinstance(user, kind) and user.location == op.location]


def _require_unseen(op: TensorOp, recorder: StaticRecorder) -> None:
    """Other ops may have been built from what `op` is now, and would not follow a change."""
    if not op.operands and not op.spec.is_float:
        raise ProgramError(f"{op.name} gives a constant that other ops may hold as a size")
    if isinstance(op, DropoutOp) and op.parent is recorder.function.body.block:
        return
    # A derivative has the location of the op that it comes from.
    if any(x.location == op.location and _is_backward(x) for x in recorder.function.walk()):
        raise ProgramError(
            f"the gradient of {op.name} is already in the program, and would not change with it: "
            "set the attribute before differentiating, or in a clone(for_test=True)"
        )


def _is_backward(op: Operation | None) -> bool:
    return isinstance(op, Op) and (op.role == "backward" or _is_backward(op.parent_op()))


def _size_sources(recorder: StaticRecorder, op: TensorOp) -> list[object]:
    """Where each open size of the result comes from. Later ops read it there."""
    axes = [at for at, size in enumerate(op.spec.shape) if size is OPEN]
    sources = (recorder.trace_size(op.results[0], axis) for axis in axes)
    return [source.ref if isinstance(source, Value) else source for source in sources]
