"""The compiler developer's API: build or parse a module, transform it, and run it."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass

from irgrad.dialects import control, text
from irgrad.dialects.builder import Builder
from irgrad.dialects.callers import caller_location
from irgrad.dialects.core.sources import FullOp, require_number_fits
from irgrad.dialects.errors import DTypeError, IRError, ShapeError
from irgrad.dialects.extents import OPEN, Extent
from irgrad.dialects.functions import find_function, functions_of, parameters_of
from irgrad.dialects.names import set_name
from irgrad.dialects.op import OPS, TensorOp, require_operand_count
from irgrad.dialects.plugins import Plugin, load_plugins
from irgrad.dialects.specs import SIZE_SPEC, Number, TensorSpec, kind_of, spec_of, type_of
from irgrad.dialects.state import ParameterOp, SetParameterOp, inputs_of
from irgrad.dialects.value import Sizes, Value, known_size
from irgrad.dialects.verifier import require_types, verify, verify_after
from irgrad.engine.compiler import CompiledFunction, KernelTime
from irgrad.engine.interpreter import describe_input, interpret, require_input_count
from irgrad.engine.pipeline_text import parse_pipeline
from irgrad.engine.pipelines import run_passes

__all__ = ["Compiled", "FunctionBuilder", "IRError", "Module", "Plugin", "Value", "load", "parse"]

Parameters: TypeAlias = MutableMapping[str, np.ndarray]
OpenShape: TypeAlias = Iterable[int | None]
"""A shape in which None or -1 is an open size."""


Body = Callable[..., Sequence[Value]]


def parse(source: str, file: str = "<string>") -> Module:
    """Reads and verifies a module. `file` is its name in locations and errors."""
    return Module(text.parse(source, file))


def load(path: str | os.PathLike[str]) -> Module:
    """Reads and verifies the module in a file."""
    with open(path, "rb") as stream:
        return parse(text.read_text(stream, str(path)), str(path))


class Module:
    """Some functions. `op` is the xDSL module that holds them."""

    def __init__(self, op: ModuleOp | None = None) -> None:
        self.op = ModuleOp([]) if op is None else op

    def __str__(self) -> str:
        return self.to_text()

    def to_text(self, *, generic: bool = False, locations: bool = False) -> str:
        return text.to_text(self.op, generic, locations)

    @property
    def functions(self) -> list[str]:
        return list(functions_of(self.op))

    def function(self, name: str = "main") -> FunctionBuilder:
        """A builder to use in a `with` block, at whose end the function joins the module."""
        return FunctionBuilder(self, name)

    def verify(self) -> None:
        verify(self.op)

    def apply(self, pipeline: str | Iterable[ModulePass]) -> Module:
        """A new module: this one after a pipeline string, or some passes."""
        result = self.op.clone()
        for step in parse_pipeline(pipeline) if isinstance(pipeline, str) else pipeline:
            run_passes(result, [step])
            verify_after(step.name, result)
        return Module(result)

    def interpret(
        self, *inputs: ArrayLike, func: str | None = None, parameters: Parameters | None = None
    ) -> list[np.ndarray]:
        """Runs a function in NumPy. On success, `parameters` holds those that it wrote."""
        return interpret(self.op, _Inputs(self, func).convert(inputs), parameters, func)

    def compile(self, func: str | None = None, target: str = "host") -> Compiled:
        return Compiled(self, func, target)


class Compiled:
    """A function as native code. Later changes to its module do not affect it."""

    def __init__(self, module: Module, func: str | None, target: str) -> None:
        self._inputs = _Inputs(module, func)
        self._native = CompiledFunction(module.op, func, target)

    def __call__(
        self, *inputs: ArrayLike, parameters: Parameters | None = None
    ) -> list[np.ndarray]:
        """As `Module.interpret`."""
        return self._native(self._inputs.convert(inputs), parameters)

    def profile(
        self, *inputs: ArrayLike, parameters: Mapping[str, np.ndarray] | None = None
    ) -> list[KernelTime]:
        """The median time of each kernel, in the order they run. It changes no parameter."""
        return self._native.profile(self._inputs.convert(inputs), parameters or {})


def to_array(given: ArrayLike, dtype: np.dtype, what: str) -> np.ndarray:
    """Python numbers and lists as `dtype`, if it holds them. A NumPy value keeps its own dtype."""
    if isinstance(given, np.ndarray | np.generic):
        return np.asarray(given)
    try:
        natural = np.array(given)
        if kind_of(natural.dtype) in "fiub":
            with np.errstate(over="raise", invalid="raise"):
                array = natural.astype(dtype)
            if kind_of(dtype) == "f" or np.array_equal(array, natural):
                return array
    except (ValueError, FloatingPointError):
        pass
    raise DTypeError(f"{what} must be an array of numbers that {dtype} can hold")


class _Inputs:
    """What a function takes."""

    def __init__(self, module: Module, func: str | None) -> None:
        self.function = function = find_function(module.op, func)
        self.declared = [
            (spec_of(value.type).dtype, describe_input(function, position))
            for position, value in enumerate(inputs_of(function))
        ]

    def convert(self, inputs: Sequence[ArrayLike]) -> list[np.ndarray]:
        if len(inputs) != len(self.declared):
            require_input_count(self.function, len(inputs))
        return [to_array(x, *declared) for x, declared in zip(inputs, self.declared, strict=True)]


class FunctionBuilder:
    """Writes one function. Each op gets its inferred type, and the caller's line."""

    def __init__(self, module: Module, name: str) -> None:
        self._module, self._name, self._location = module, name, caller_location()
        self._builder = _CallerBuilder(Block())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is not None:
            return
        block = self._builder.block
        if not isinstance(block.last_op, ReturnOp):
            self.returns()
        assert block.last_op is not None
        function = FuncOp(self._name, (block.arg_types, block.last_op.operand_types), Region(block))
        function.location = self._location
        if self._name in self._module.functions:
            raise IRError(f"the module already has @{self._name}").at(self._location)
        parameters_of(function)  # each name must have one type
        self._module.op.body.block.add_op(function)

    def argument(
        self, shape: OpenShape, dtype: DTypeLike = "float32", name: str | None = None
    ) -> Value:
        with self._builder.recording("func.func"):
            block = self._builder.block
            argument = block.insert_arg(type_of(_spec(shape, dtype)), len(block.args))
        value = self._builder.value(argument)
        return value if name is None else self.name(value, name)

    def parameter(self, name: str, shape: Iterable[int], dtype: DTypeLike = "float32") -> Value:
        """Reads a tensor that lasts from one call to the next."""
        value = self.op(ParameterOp.name, parameter_name=name, shape=shape, dtype=dtype)
        return self.name(value, name)

    def set_parameter(self, name: str, value: Value) -> None:
        with self._builder.recording(SetParameterOp.name, value):
            SetParameterOp.infer(value.spec, parameter_name=name)
            self._builder.add(SetParameterOp.make([value.ref], {"parameter_name": name}))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A copy of an array. Python floats are float32 unless `dtype` says otherwise."""
        array = np.array(value, dtype)
        if dtype is None and array.dtype.kind == "f" and not hasattr(value, "dtype"):
            array = array.astype(np.float32)
        return self.op("core.constant", value=array)

    def op(self, name: str, /, *operands: Value, **attrs: Any) -> Value:
        """Any op with a result, by name. A size in a list may be a `Value`, from `x.size(axis)`."""
        load_plugins()
        op = OPS.get(name)
        if op is None or not issubclass(op, TensorOp) or op is SetParameterOp:
            raise IRError(f"there is no op '{name}' that gives a tensor").at(caller_location())
        for key, attribute in attrs.items():
            if key == "dtype":
                attrs[key] = np.dtype(attribute)
            elif key == "shape":
                attrs[key] = _shape(attribute)
            elif isinstance(attribute, list | range):
                attrs[key] = tuple(attribute)
        return self._builder.emit(op, *operands, **attrs)

    def call(self, name: str, *arguments: Value) -> list[Value]:
        """Calls a function that the module already has."""
        with self._builder.recording(CallOp.name, *arguments):
            signature = find_function(self._module.op, name).function_type
            given = [argument.ref.type for argument in arguments]
            require_types(f"@{name} takes", signature.inputs.data, given)
            call = CallOp(name, [x.ref for x in arguments], signature.outputs.data)
            self._builder.add(call)
        return [self._builder.value(result) for result in call.results]

    def cond(self, condition: Value, if_true: Body, if_false: Body) -> list[Value]:
        """Runs one of two functions, each of which gives a list of values."""
        with self._builder.recording(control.IfOp.name, condition):
            return control.cond(self._builder, condition, if_true, if_false)

    def while_loop(self, step: Body, state: Sequence[Value]) -> list[Value]:
        """Repeats `step(*state)` while `state[0]` is true. It gives the last state and the stacks.

        `step` gives the next state, and then any values to stack along a new first axis.
        """
        with self._builder.recording(control.WhileOp.name, *state):
            return control.loop(self._builder, step, state)

    def scan(
        self, step: Body, state: Sequence[Value], sliced: Sequence[Value], reverse: bool = False
    ) -> list[Value]:
        """As `while_loop`, but calls `step(*state, *rows)` once for each row of `sliced`."""
        with self._builder.recording(control.ScanOp.name, *state, *sliced):
            if not sliced:
                raise IRError("needs at least one sliced operand")
            return control.loop(self._builder, step, state, sliced, reverse)

    def returns(self, *results: Value) -> None:
        """Ends the function."""
        with self._builder.recording(ReturnOp.name, *results):
            self._builder.add(ReturnOp(*(result.ref for result in results)))

    @staticmethod
    def name(value: Value, name: str) -> Value:
        """Names a value for the text form, and for options such as `wrt` and `keep`."""
        set_name(value.ref, name)
        return value


def _shape(sizes: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(
        size if isinstance(size, Value) else OPEN if size in (None, -1) else operator.index(size)
        for size in sizes
    )


def _spec(shape: OpenShape, dtype: DTypeLike) -> TensorSpec:
    return TensorSpec(_shape(shape), np.dtype(dtype))


class _CallerBuilder(Builder):
    """A builder that trusts nothing that it is given."""

    @contextmanager
    def recording(self, op_name: str, *operands: object) -> Iterator[None]:
        self.location = caller_location()
        try:
            if isinstance(self.block.last_op, ReturnOp):
                raise IRError("comes after the function has returned")
            if not all(isinstance(x, Value) and x.emitter is self for x in operands):
                raise IRError("needs values of the function that is being built")
            yield
        except IRError as error:
            raise error.at(self.location, op_name) from None

    def add(self, op: Operation) -> None:
        assert self.location is not None
        op.location = self.location
        self.insert(op)

    def full(self, shape: Sizes, number: Number | Extent, dtype: np.dtype) -> Value:
        with self.recording(FullOp.name):  # `x * 0.5` on integers must not become `x * 0`
            require_number_fits(number.item() if isinstance(number, np.generic) else number, dtype)
        return super().full(shape, number, dtype)

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        lists = {name: each for name, each in attrs.items() if isinstance(each, tuple)}
        items = [item for each in lists.values() for item in each]
        sizes = [item for item in items if isinstance(item, Value)]
        with self.recording(op.name, *operands, *sizes):
            require_operand_count(op.infer, len(operands))
            op.verify_attributes(attrs | {n: tuple(map(known_size, a)) for n, a in lists.items()})
            lacks_a_size = op.takes_sizes and any(item is OPEN for item in items)
            if lacks_a_size or any(size.spec != SIZE_SPEC for size in sizes):
                raise ShapeError("needs each open size as an int64 scalar, such as x.size(axis)")
            return super().emit(op, *operands, **attrs)
