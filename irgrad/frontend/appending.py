"""Appending an IR op to a program by its name."""

from collections.abc import Mapping
from typing import Any

from irgrad.dialects.core import RandomBitsOp
from irgrad.dialects.extents import OPEN
from irgrad.dialects.op import OPS, Op, TensorOp, require_operand_count
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp
from irgrad.frontend.arguments import as_list
from irgrad.frontend.attributes import held
from irgrad.frontend.static_recorder import ProgramError, StaticRecorder
from irgrad.frontend.tensor import Tensor

_OPERAND_KEYS = ("X", "Y", "Z")
_NEEDS_THE_API = (DataOp, ParameterOp, SetParameterOp, RandomBitsOp)


def append(
    recorder: StaticRecorder, name: str, inputs: Any, outputs: Any, attrs: Mapping[str, Any] | None
) -> Op:
    """Everything is checked before the op is added."""
    op = _op_named(name)
    operands = list(map(recorder.find, _listed("inputs", inputs, _OPERAND_KEYS)))
    targets = [_target(recorder, key) for key in _listed("outputs", outputs, ("Out",))]
    attrs = op.defaults | {key: held(op, key, given) for key, given in (attrs or {}).items()}
    op.verify_attributes(attrs)
    require_operand_count(op.infer, len(operands))
    spec = op.infer(*(operand.spec for operand in operands), **attrs)
    if spec is None or len(targets) > 1:
        raise ProgramError(f"{op.name} gives {int(spec is not None)} results, not {len(targets)}")
    if any(OPEN in value for value in attrs.values() if isinstance(value, tuple)):
        raise ProgramError(f"{op.name} can only be appended with known sizes as attributes")
    for target in targets:
        recorder.require_assignable(target, spec)

    value = recorder.emit(op, *map(recorder.read, operands), **attrs)
    is_stopped = not spec.is_float or all(operand.stop_gradient for operand in operands)
    if not targets:
        recorder.wrap(value, is_stopped, op.name.partition(".")[2])
    for target in targets:
        recorder.rebind(target, value)
        if not target.persistable:
            target.stop_gradient = is_stopped
    return value.ref.owner


def _op_named(name: str) -> type[TensorOp]:
    op = next((OPS[key] for key in (name, f"core.{name}", f"nn.{name}") if key in OPS), None)
    if op is None:
        raise ProgramError(f"there is no op named {name!r}: docs/ir.md lists them")
    if not issubclass(op, TensorOp) or op in _NEEDS_THE_API or op.name.startswith("kernel."):
        raise ProgramError(f"{op.name} cannot be appended by name: call the function that adds it")
    return op


def _listed(what: str, given: Any, keys: tuple[str, ...]) -> list[Tensor | str]:
    if not isinstance(given, Mapping):
        return as_list(given)
    if set(given) != set(keys[: len(given)]):
        raise ProgramError(
            f"{what} must be a list, or have keys from {list(keys)} in turn, but has {list(given)}"
        )
    return [item for key in keys for item in as_list(given.get(key))]


def _target(recorder: StaticRecorder, key: Tensor | str) -> Tensor:
    name = key.name if isinstance(key, Tensor) else key
    return recorder.blanks[name] if name in recorder.blanks else recorder.find(key)
