"""Edits of a program's named tensors. Each one checks everything before it changes anything."""

import copy
from collections.abc import Sequence
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.names import set_name
from irgrad.dialects.state import DataOp, ParameterOp
from irgrad.frontend.dtypes import declared_spec
from irgrad.frontend.names import OFFSETS_SUFFIX
from irgrad.frontend.static_recorder import (
    RANDOM_STATE,
    ProgramError,
    StaticRecorder,
    holders_of,
)
from irgrad.frontend.tensor import Parameter, Tensor


def declare_variable(
    recorder: StaticRecorder,
    name: str | None,
    shape: Sequence[int | None] | None,
    dtype: Any,
    persistable: bool | None,
) -> Tensor:
    if name is not None:
        _require_name(name)
        if (known := recorder.tensors.get(name, recorder.blanks.get(name))) is not None:
            _require_agreement(known, shape, dtype, persistable)
            return known
    spec = declared_spec(shape or (), dtype)
    if shape is not None and not persistable:
        return recorder.wrap(recorder.empty(spec), True, "var", name)
    tensor = Tensor.named(recorder.free_name("var", name), spec, persistable=bool(persistable))
    if shape is None:
        recorder.blanks[tensor.name], tensor.home = tensor, recorder.program
    else:
        recorder.read(tensor)
    return tensor


def _require_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a string, but is {name!r}")
    if name == RANDOM_STATE or name.endswith(OFFSETS_SUFFIX):
        raise ProgramError(f"the name '{name}' is kept for irgrad's own inputs")


def _require_agreement(
    known: Tensor, shape: Sequence[int | None] | None, dtype: Any, persistable: bool | None
) -> None:
    dtype = known.dtype if dtype is None else dtype
    spec = declared_spec(known.shape if shape is None else shape, dtype)
    if spec != (known.usual_spec or known.spec):
        raise ProgramError(f"'{known.name}' is already declared as {known.spec}, not {spec}")
    if persistable is not None and bool(persistable) != known.persistable:
        raise ProgramError(
            f"'{known.name}' is already declared with persistable={known.persistable}"
        )


def borrow(recorder: StaticRecorder, tensor: Tensor, persistable: bool) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"clone_var needs a Tensor, but gets {type(tensor).__name__}")
    if tensor.name in recorder.tensors:
        return recorder.find(tensor)
    recorder.require_unused(tensor.name)
    if tensor.home is not None and tensor.name in tensor.home.recorder.blanks:
        tensor.home.recorder.find(tensor)  # which says that it has no shape yet
    if tensor.persistable and tensor.spec.is_static:
        recorder.read(tensor)
        return tensor
    is_ragged = bool(tensor.lod_level)
    if is_ragged and persistable:
        raise ProgramError(f"'{tensor.name}' is ragged, so it needs force_persistable=False")
    own = recorder.add_input(tensor.name, tensor.spec, is_ragged)
    own.stop_gradient, own.usual_spec = tensor.stop_gradient, tensor.usual_spec
    own._persistable = persistable or tensor.persistable
    return own


def set_persistable(tensor: Tensor, persistable: bool) -> None:
    """An input is then kept in the scope, and a computed tensor is written there by each run."""
    holders = holders_of(tensor)
    if any(recorder.regions for recorder in holders):
        raise ProgramError("cannot be changed inside a branch or a loop")
    if tensor.lod_level:
        raise ProgramError(f"'{tensor.name}' is ragged, and a scope keeps no offsets")
    histories = [recorder.versions[tensor.name] for recorder in holders]
    if isinstance(tensor, Parameter) or any(isinstance(x[0].owner, ParameterOp) for x in histories):
        raise ProgramError(f"'{tensor.name}' gets its value from the scope, so it must stay there")
    writers = [x for x in holders if not isinstance(x.current(tensor).owner, DataOp)]
    if writers and not tensor.spec.is_static:
        raise ShapeError(f"only an input can have open sizes, but '{tensor.name}' is {tensor.spec}")
    tensor._persistable = persistable
    for recorder in holders:
        recorder.plans.clear()
    for recorder in writers:
        if persistable:
            recorder.write(tensor.name)
        elif tensor.name in recorder.writes:
            recorder.block.erase_op(recorder.writes.pop(tensor.name))


def rename(recorder: StaticRecorder, name: str, new_name: str) -> Tensor:
    """The program that made the tensor keeps the object that users hold, and others get a twin."""
    for each in (name, new_name):
        _require_name(each)
    if recorder.regions:
        raise ProgramError("cannot rename inside a branch or a loop")
    tensor = recorder.find(name)
    if new_name == name:
        return tensor
    suffixes = ["", OFFSETS_SUFFIX] if name + OFFSETS_SUFFIX in recorder.tensors else [""]
    for suffix in suffixes:
        recorder.require_unused(new_name + suffix)
    for suffix in suffixes:
        _rename(recorder, recorder.find(name + suffix), new_name + suffix)
    return recorder.find(new_name)


def _rename(recorder: StaticRecorder, tensor: Tensor, new_name: str) -> None:
    name, twin = tensor.name, copy.copy(tensor)
    others = [each for each in holders_of(tensor) if each is not recorder]
    twinned = others if tensor.home is recorder.program else [recorder]
    for each in twinned:
        twin.home, each.tensors[name] = each.program, twin
        each.handles.update({ssa: twin for ssa, held in each.handles.items() if held is tensor})
        each.plans.clear()

    recorder.tensors[name]._name = new_name
    tables: list[dict[str, Any]] = [recorder.tensors, recorder.versions, recorder.writes]
    for table in tables:  # in place, and in the same order
        entries = [(new_name if key == name else key, value) for key, value in table.items()]
        table.clear()
        table.update(entries)
    for version in recorder.versions[new_name]:
        set_name(version, new_name)
    for op in recorder.ops:
        key = "name" if isinstance(op, DataOp) else "parameter_name"
        if op.attrs.get(key) == name:
            op.attrs = op.attrs | {key: new_name}
