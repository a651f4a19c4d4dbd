"""The reference interpreter: each op's NumPy meaning, at any stage of the pipeline."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from irgrad.dialects import extents
from irgrad.dialects.builder import Builder
from irgrad.dialects.control import CustomGradientOp, HostCallOp, IfOp, LoopOp
from irgrad.dialects.control.custom import run_on_host
from irgrad.dialects.control.loops import count_rows
from irgrad.dialects.control.regions import found_sizes
from irgrad.dialects.dist import CollectiveOp
from irgrad.dialects.errors import IRError, ShapeError, describe_location
from irgrad.dialects.extents import OPEN
from irgrad.dialects.functions import (
    SizeBinder,
    find_function,
    functions_of,
    guards_of,
    require_match,
    require_parameter,
)
from irgrad.dialects.kernel import CodeOp, LaunchOp, RequireOp, SizeOp
from irgrad.dialects.op import Attrs, TensorOp, copy_op, evaluate_quietly
from irgrad.dialects.specs import SIZE_SPEC, TensorSpec, spec_of, type_of
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp, inputs_of
from irgrad.engine.collectives import exchange
from irgrad.engine.deferred import defer
from irgrad.engine.kernel_interpreter import run_kernel
from irgrad.passes.inline import count_inlined_ops
from irgrad.passes.specialize import specialize

UNFIT_SIZES = "the sizes are not as the specialized function assumes"

Inspector = Callable[[Operation, Sequence[np.ndarray], Sequence[np.ndarray]], None]
"""Sees each op that has run, with its operands and its results."""


@dataclass(frozen=True)
class Rules:
    """How ops and kernels get their results. Tools that look for a fault put others here."""

    evaluate: Callable[[type[TensorOp], Sequence[np.ndarray], Attrs], np.ndarray] = evaluate_quietly
    launch: Callable[[LaunchOp, list[np.ndarray], dict[str, int]], list[np.ndarray]] = run_kernel


PLAIN = Rules()


def interpret(
    module: ModuleOp,
    inputs: Sequence[np.ndarray] = (),
    parameters: MutableMapping[str, np.ndarray] | None = None,
    func: str | None = None,
    inspect: Inspector | None = None,
    rules: Rules = PLAIN,
) -> list[np.ndarray]:
    """Runs a function on its arguments and then its data ops, and returns fresh arrays.

    It reads `parameters`, and puts new arrays there only once the whole call has succeeded.
    """
    function, functions = find_function(module, func), functions_of(module)
    count_inlined_ops(function, functions, {}, ())
    parameters = {} if parameters is None else parameters
    written: dict[str, np.ndarray] = {}
    results = _call(function, functions, inputs, ChainMap(written, parameters), inspect, rules)
    results = [np.array(result, order="C") for result in results]
    parameters.update({name: np.array(value, order="C") for name, value in written.items()})
    return results


def run_block(block: Block, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Runs a block with no calls or parameters. Its results may be views of its arguments."""
    return _Activation({}, {}, {}).run_block(block, block.args, arguments)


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
    inspect: Inspector | None,
    rules: Rules,
) -> list[np.ndarray]:
    require_inputs(function, inputs)
    declared = inputs_of(function)
    shapes = [array.shape for array in inputs]
    sizes = SizeBinder([spec_of(value.type) for value in declared], guards_of(function))(shapes)
    if sizes is None:
        raise ShapeError(
            f"@{function.sym_name.data} was specialized for other shapes than {shapes}"
        )
    return _Activation(functions, parameters, sizes, inspect, rules).run_block(
        function.body.block, declared, inputs
    )


def _foreseen_results(op: LoopOp, operands: Sequence[np.ndarray]) -> list[TensorSpec]:
    """With no trip to show the sizes of its rows, a loop gets those that compiled code finds."""
    builder = Builder(block := Block(arg_types=op.operand_types))
    builder.insert(copy := copy_op(op, {}))
    copy.operands = block.args
    with builder.inside(block, before=copy):
        for at, x in enumerate(operands):
            if TensorSpec.of(x) == SIZE_SPEC:
                copy.operands[at] = builder.full((), int(x), x.dtype).ref
    builder.insert(ReturnOp(*copy.results))
    function = FuncOp("loop", (block.arg_types, copy.result_types), Region(block))
    specialize(function, list(map(TensorSpec.of, operands)))
    specs = (spec_of(y) for y in function.function_type.outputs)
    return [y.with_shape(n if isinstance(n, int) else OPEN for n in y.shape) for y in specs]


@dataclass
class _Activation:
    """One call of a function."""

    functions: Mapping[str, FuncOp]
    parameters: MutableMapping[str, np.ndarray]
    sizes: dict[str, int]
    inspect: Inspector | None = None
    rules: Rules = PLAIN

    def run_block(
        self, block: Block, names: Sequence[SSAValue], arrays: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        values: dict[SSAValue, Any] = dict(zip(names, arrays, strict=True))
        self._find_sizes(names, arrays)
        last_use = {operand: op for op in block.ops for operand in op.operands}
        *ops, end = block.ops
        for op in ops:
            try:
                operands = [values[operand] for operand in op.operands]
                is_plain = isinstance(op, TensorOp) and self.rules is PLAIN
                later = defer(op, operands) if is_plain else None  # type: ignore[arg-type]
                results: list[Any] = (
                    [later] if later else self._run(op, list(map(np.asarray, operands)))
                )
            except IRError as error:
                raise error.at(op.location, op.name) from None
            if self.inspect:
                self.inspect(op, [values[operand] for operand in op.operands], results)
            values.update(zip(op.results, results, strict=False))
            if not isinstance(op, TensorOp | LaunchOp):
                self._find_sizes(op.results, results)
            for operand in op.operands:
                if last_use[operand] is op:
                    values.pop(operand, None)
        return [np.asarray(values[operand]) for operand in end.operands]

    def _find_sizes(self, values: Sequence[SSAValue], arrays: Sequence[Any]) -> None:
        for value, array in zip(values, arrays, strict=True):
            for name, axis in found_sizes(spec_of(value.type)).items():
                self.sizes[name] = array.shape[axis]

    def _run(self, op: Operation, operands: list[np.ndarray]) -> list[np.ndarray]:
        match op:
            case DataOp() | CodeOp():
                return []
            case SetParameterOp():
                self.parameters[op.attrs["parameter_name"]] = operands[0]
                return []
            case ParameterOp():
                require_parameter(name := op.attrs["parameter_name"], self.parameters)
                require_match(f"parameter '{name}'", TensorSpec.of(self.parameters[name]), op.spec)
                return [self.parameters[name]]
            case CollectiveOp():
                result = exchange(operands[0], describe_location(op.location), **op.exchange)
                require_match("the result", TensorSpec.of(result), op.spec)
                return [result]
            case TensorOp():
                return [self._evaluate(op, operands)]
            case LaunchOp():
                return self.rules.launch(op, operands, self.sizes)
            case CallOp():
                return _call(
                    self.functions[op.callee.string_value()],
                    self.functions,
                    operands,
                    self.parameters,
                    self.inspect,
                    self.rules,
                )
            case IfOp():
                block = op.blocks[not operands[0]]
                return self.run_block(block, block.args, operands[1:])
            case LoopOp():
                return self._loop(op, operands)
            case CustomGradientOp():
                return self.run_block(op.blocks[0], op.blocks[0].args, operands)
            case HostCallOp():
                declared = [spec_of(result.type) for result in op.results]
                return run_on_host(*op.host_call, operands, declared)
            case SizeOp():
                self.sizes[str(op.attrs["symbol"])] = int(operands[0])
                return self._require(int(operands[0]))
            case RequireOp():
                return self._require(self._resolve(op.attrs["margin"]))
        raise IRError("cannot be interpreted")

    @staticmethod
    def _require(margin: int) -> list[np.ndarray]:
        if margin < 0:
            raise ShapeError(UNFIT_SIZES)
        return []

    def _evaluate(self, op: TensorOp, given: Sequence[np.ndarray]) -> np.ndarray:
        operands, attrs = op.unpack(given, int)
        attrs = {name: self._resolve(value) for name, value in attrs.items()}
        spec = op.infer(*map(TensorSpec.of, operands), **attrs)  # open sizes are checked only now
        assert spec is not None
        if not spec.is_static or min(spec.shape, default=0) < 0:  # type: ignore[type-var,operator]
            raise ShapeError(f"cannot make a tensor of shape {list(spec.shape)}")
        type_of(spec)  # applies the limits on size
        return self.rules.evaluate(type(op), operands, attrs)

    def _loop(self, op: LoopOp, operands: list[np.ndarray]) -> list[np.ndarray]:
        state, sliced = operands[: op.carried], operands[op.carried : op.own_operand_count]
        rows: Iterable[int] = count()
        if sliced:
            rows = range(count_rows(list(map(TensorSpec.of, sliced))))[:: -1 if op.reverse else 1]  # type: ignore[arg-type]
        trips = []
        for row in rows:
            if not sliced and not state[0]:
                break
            arguments = [*state, *(x[row, ...] for x in sliced), *operands[op.own_operand_count :]]
            yielded = self.run_block(op.body, op.body.args, arguments)
            state = yielded[: op.carried]
            if len(yielded) > op.carried:
                trips.append(yielded[op.carried :])
        trips = trips[::-1] if op.reverse else trips
        specs = [spec_of(y.type) for y in op.results[op.carried :]]
        if not trips and any(OPEN in spec.shape[1:] for spec in specs):
            specs = _foreseen_results(op, operands)[op.carried :]
        stacks = (self._stack([trip[at] for trip in trips], y) for at, y in enumerate(specs))
        return [*state, *stacks]

    def _stack(self, rows: Sequence[np.ndarray], declared: TensorSpec) -> np.ndarray:
        known = (0 if size is OPEN else self._resolve(size) for size in declared.shape[1:])
        largest = map(max, zip(*(row.shape for row in rows), strict=True)) if rows else known
        stack = np.zeros((len(rows), *largest), declared.dtype)
        for at, row in enumerate(rows):
            stack[at, ...][tuple(map(slice, row.shape))] = row
        return stack

    def _resolve(self, literal: Any) -> Any:
        if isinstance(literal, tuple):
            return tuple(map(self._resolve, literal))
        return (
            extents.substitute(literal, self.sizes)
            if isinstance(literal, extents.Extent)
            else literal
        )
