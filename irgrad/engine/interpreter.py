"""The reference interpreter: each op's NumPy meaning, at any stage of the pipeline."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from irgrad.dialects import extents
from irgrad.dialects.errors import IRError, ShapeError
from irgrad.dialects.functions import (
    bind_sizes,
    find_function,
    functions_of,
    guards_of,
    require_match,
    require_parameter,
)
from irgrad.dialects.kernel import CodeOp, LaunchOp
from irgrad.dialects.op import TensorOp, evaluate_quietly
from irgrad.dialects.specs import TensorSpec, spec_of
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp, inputs_of
from irgrad.engine.kernel_interpreter import run_kernel
from irgrad.passes.inline import count_inlined_ops


def interpret(
    module: ModuleOp,
    inputs: Sequence[np.ndarray] = (),
    parameters: MutableMapping[str, np.ndarray] | None = None,
    func: str | None = None,
) -> list[np.ndarray]:
    """Runs a function on its arguments and then its data ops, and returns fresh arrays.

    It reads `parameters`, and puts new arrays there only once the whole call has succeeded.
    """
    function, functions = find_function(module, func), functions_of(module)
    count_inlined_ops(function, functions, {}, ())
    parameters = {} if parameters is None else parameters
    written: dict[str, np.ndarray] = {}
    results = _call(function, functions, inputs, ChainMap(written, parameters))
    results = [np.array(result, order="C") for result in results]
    parameters.update({name: np.array(value, order="C") for name, value in written.items()})
    return results


def describe_input(function: FuncOp, position: int) -> str:
    owner = inputs_of(function)[position].owner
    if isinstance(owner, DataOp):
        return f"input '{owner.attrs['name']}'"
    return f"input {position} of @{function.sym_name.data}"


def require_input_count(function: FuncOp, count: int) -> None:
    if count != (wanted := len(inputs_of(function))):
        raise IRError(f"@{function.sym_name.data} takes {wanted} inputs, but gets {count}")


def require_inputs(function: FuncOp, inputs: Sequence[np.ndarray]) -> None:
    require_input_count(function, len(inputs))
    declared = inputs_of(function)
    for position, (value, array) in enumerate(zip(declared, inputs, strict=True)):
        require_match(describe_input(function, position), TensorSpec.of(array), spec_of(value.type))


def _call(
    function: FuncOp,
    functions: Mapping[str, FuncOp],
    inputs: Sequence[np.ndarray],
    parameters: MutableMapping[str, np.ndarray],
) -> list[np.ndarray]:
    require_inputs(function, inputs)
    declared = inputs_of(function)
    shapes = [array.shape for array in inputs]
    sizes = bind_sizes([spec_of(value.type) for value in declared], guards_of(function), shapes)
    if sizes is None:
        raise ShapeError(
            f"@{function.sym_name.data} was specialized for other shapes than {shapes}"
        )
    values: dict[SSAValue, np.ndarray] = dict(zip(declared, inputs, strict=True))
    last_use = {operand: op for op in function.body.block.ops for operand in op.operands}
    for op in function.body.block.ops:
        operands = [values[operand] for operand in op.operands]
        if isinstance(op, ReturnOp):
            return operands
        try:
            if isinstance(op, CallOp):
                results = _call(
                    functions[op.callee.string_value()], functions, operands, parameters
                )
            else:
                results = _run(op, operands, sizes, parameters)
        except IRError as error:
            raise error.at(op.location, op.name) from None
        values.update(zip(op.results, results, strict=False))
        for operand in op.operands:
            if last_use[operand] is op:
                values.pop(operand, None)
    raise IRError(f"@{function.sym_name.data} does not return")


def _run(
    op: Operation,
    operands: Sequence[np.ndarray],
    sizes: Mapping[str, int],
    parameters: MutableMapping[str, np.ndarray],
) -> list[np.ndarray]:
    if isinstance(op, DataOp | CodeOp):
        return []
    if isinstance(op, SetParameterOp):
        parameters[op.attrs["parameter_name"]] = operands[0]
        return []
    if isinstance(op, ParameterOp):
        require_parameter(name := op.attrs["parameter_name"], parameters)
        require_match(f"parameter '{name}'", TensorSpec.of(parameters[name]), op.spec)
        return [parameters[name]]
    if isinstance(op, LaunchOp):
        return run_kernel(op, operands, sizes)
    if not isinstance(op, TensorOp):
        raise IRError("cannot be interpreted")
    operands, attrs = op.unpack(operands, int)
    attrs = {name: _resolve(value, sizes) for name, value in attrs.items()}
    spec = op.infer(*map(TensorSpec.of, operands), **attrs)  # open sizes are checked only now
    assert spec is not None
    if not spec.is_static or min(spec.shape, default=0) < 0:  # type: ignore[type-var,operator]
        raise ShapeError(f"cannot make a tensor of shape {list(spec.shape)}")
    return [evaluate_quietly(type(op), operands, attrs)]


def _resolve(literal: Any, sizes: Mapping[str, int]) -> Any:
    if isinstance(literal, tuple):
        return tuple(_resolve(item, sizes) for item in literal)
    return extents.substitute(literal, sizes) if isinstance(literal, extents.Extent) else literal
