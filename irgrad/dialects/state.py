"""Where tensors enter and leave a function by name: parameters, and a program's inputs."""

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import ConstantOp
from irgrad.dialects.specs import Shape, TensorSpec


def _require_static(spec: TensorSpec) -> None:
    if not spec.is_static:
        raise ShapeError(f"needs a parameter with no open size, but gets {spec}")


class ParameterOp(ConstantOp):
    """Reads a tensor that lasts from one call to the next."""

    name = "builtin.parameter"
    shareable = takes_sizes = False

    @staticmethod
    def infer(*, parameter_name: str, shape: Shape, dtype: np.dtype) -> TensorSpec:
        _require_static(spec := TensorSpec(shape, dtype))
        return spec


class SetParameterOp(ConstantOp):
    """Writes a parameter. The write is kept only if the whole call succeeds."""

    name = "builtin.set_parameter"
    removable = shareable = False

    @staticmethod
    def infer(value: TensorSpec, *, parameter_name: str) -> None:
        _require_static(value)


class DataOp(ConstantOp):
    """A named input. A function's inputs are its arguments, and then its data ops."""

    name = "core.data"
    removable = shareable = takes_sizes = False

    @staticmethod
    def infer(*, name: str, shape: Shape, dtype: np.dtype) -> TensorSpec:
        return TensorSpec(shape, dtype)


def inputs_of(function: FuncOp) -> list[SSAValue]:
    block = function.body.block
    return [*block.args, *(op.results[0] for op in block.ops if isinstance(op, DataOp))]


def is_update(old: SSAValue, new: SSAValue) -> bool:
    """Whether `old` is a parameter, and the only use of `new` is to become its next value."""
    source, user = old.owner, new.get_user_of_unique_use()
    return (
        isinstance(source, ParameterOp)
        and isinstance(user, SetParameterOp)
        and source.attrs["parameter_name"] == user.attrs["parameter_name"]
    )
