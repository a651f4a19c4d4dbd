"""The step: the host function that launches a planned function's kernels, in order.

`irgrad_runtime.abi` says how it is called. It holds no address and no global.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, OpResult, SSAValue

from irgrad.codegen.body import write_index
from irgrad.codegen.llvm import Function, Integer, Ref, as_ref
from irgrad.dialects import extents
from irgrad.dialects.control import HostCallOp, IfOp, LoopOp, YieldOp
from irgrad.dialects.core import DenseOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import Size
from irgrad.dialects.functions import parameters_of
from irgrad.dialects.kernel import CodeOp, LaunchOp, RequireOp, SizeOp
from irgrad.dialects.kernel.loops import exit_of
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import ParameterOp, SetParameterOp
from irgrad_runtime import abi

KernelOf = Callable[[LaunchOp], tuple[Ref, Size]]
"""Gives what the runtime is to get as a launch's kernel, and its count of tasks."""

_DYNAMIC = IfOp | LoopOp | HostCallOp | SizeOp | RequireOp
_STATIC = LaunchOp | ParameterOp | SetParameterOp | DenseOp | CodeOp | ReturnOp | YieldOp


@dataclass(frozen=True)
class Signature:
    """What a planned function needs from its caller, each list in the order of the buffers."""

    symbols: list[str]
    """Those of the inputs, and then the data symbols."""
    parameters: list[str]
    constants: list[DenseOp]
    launches: list[LaunchOp]
    dynamic_ops: list[Operation]
    """Those that need a frame: control flow, host calls, and what concerns data symbols."""


def steps_of(block: Block) -> Iterator[Operation]:
    """The ops of a block and of the regions in it, but not those inside kernels."""
    for op in block.ops:
        yield op
        for region in () if isinstance(op, LaunchOp) else op.regions:
            yield from steps_of(region.block)


def signature_of(function: FuncOp, on_gpu: bool = False) -> Signature:
    ops = list(steps_of(function.body.block))
    dynamic: list[Operation] = [op for op in ops if isinstance(op, _DYNAMIC)]
    for op in ops:
        _require_lowered(op, on_gpu)
        inherits = isinstance(op, LaunchOp) and op.attrs["inherits"]
        if inherits and not dynamic and place_of(op.results[0]) != "parameter":
            message = "inherits a parameter, so it must follow its readers and all that can fail"
            raise IRError(message).at(op.location, op.name)
    given = [size for argument in function.args for size in spec_of(argument.type).shape]
    found = [size for op in dynamic for result in op.results for size in spec_of(result.type).shape]
    found += [op.attrs["symbol"] for op in dynamic if isinstance(op, SizeOp)]
    return Signature(
        sorted(extents.symbols(*given)) + sorted(extents.data_symbols(*found)),
        list(parameters_of(function)),
        [op for op in ops if isinstance(op, DenseOp)],
        [op for op in ops if isinstance(op, LaunchOp)],
        dynamic,
    )


def _require_lowered(op: Operation, on_gpu: bool) -> None:
    message = None
    if not isinstance(op, _STATIC | _DYNAMIC):
        message = "is not a kernel: run the pipeline lower first"
    elif isinstance(op, SetParameterOp | ReturnOp | YieldOp):
        if not all(isinstance(value.owner, LaunchOp) and exit_of(value) for value in op.operands):
            message = "needs kernel results of its own: run fuse first"
    elif isinstance(op, LaunchOp) and on_gpu:
        if not (op.attrs["team"] and op.attrs["wave"] is not None and op.attrs["places"]):
            message = "needs schedule for a GPU, group-waves and plan-memory to run first"
        elif any(op.attrs["offsets"]):
            message = "has offsets, which would misalign a GPU's accesses"
    elif isinstance(op, LaunchOp) and (op.attrs["block"] is None or not op.attrs["places"]):
        message = "needs schedule and plan-memory to run first"
    if message:
        raise IRError(message).at(op.location, op.name)


def attach_code(function: FuncOp, *sources: str) -> None:
    *ops, end = function.body.block.ops
    for old in [op for op in ops if isinstance(op, CodeOp)]:
        function.body.block.erase_op(old)
    for source in sources:
        code = CodeOp.make((), {"lines": tuple(source.splitlines())})
        function.body.block.insert_op_before(code, end)


def word(function: Function, table: Ref, position: int, element: str) -> Ref:
    """Reads an entry of a table of 64-bit words that does not change during the call."""
    pointer = function.offset(table, "i64", position)
    return function.pure(f"load {element}, {pointer}", element, 1, pointer)


def place_of(value: SSAValue) -> Any:
    """Where the plan puts a kernel's result, or None for any other value."""
    is_planned = isinstance(value, OpResult) and isinstance(value.op, LaunchOp)
    return value.op.attrs["places"][value.index] if is_planned else None  # type: ignore[attr-defined]


def copies_of(source: FuncOp) -> Iterator[tuple[Any, int]]:
    """Each parameter write that waits in the arena: its op, and which operand it is."""
    for op in source.body.block.ops:
        if isinstance(op, SetParameterOp) and place_of(op.operands[0]) != "parameter":
            yield op, 0


class StepWriter:
    """Writes a step that is a straight run of kernels."""

    def __init__(
        self,
        function: Function,
        source: FuncOp,
        signature: Signature,
        kernel_of: KernelOf,
        on_gpu: bool = False,
    ) -> None:
        self.function, self.source, self.signature = function, source, signature
        self.kernel_of, self.on_gpu = kernel_of, on_gpu
        self.runtime, self.table = Ref("%runtime", "ptr"), Ref("%buffers", "ptr")
        self.arena = word(function, self.table, abi.ARENA, "ptr")
        constants = (op.results[0] for op in signature.constants)
        outside = [*source.args, *signature.parameters, *constants]
        self.positions = {key: at for at, key in enumerate(outside, abi.FIRST_TENSOR)}
        self.numbers = {launch: number for number, launch in enumerate(signature.launches, 1)}
        self.first_buffer = 1 + len(signature.symbols)

    def write(self) -> None:
        self.arguments, self.sizes = self.open_arguments()
        self.fill([self.arena], 0)
        if not self.on_gpu:
            self.function.effect(f"store i64 0, {self.arena}")
        for op in self.source.body.block.ops:
            self.write_op(op)
        for op, at in copies_of(self.source):
            self.copy(self.outside(op.attrs["parameter_name"]), op.operands[at])

    def open_arguments(self) -> tuple[Ref, Mapping[str, Integer]]:
        """The table that kernels get, with the sizes in it, and those sizes."""
        function, symbols = self.function, self.signature.symbols
        most = max([2, *(len(op.body.args) for op in self.signature.launches)])
        self.arguments = function.stack("i64", self.first_buffer + most)
        given = word(function, self.table, abi.SIZES, "ptr")
        sizes = {name: word(function, given, at, "i64") for at, name in enumerate(symbols)}
        self.fill(list(sizes.values()), 1)
        return self.arguments, sizes

    def write_op(self, op: Operation) -> None:
        if not isinstance(op, LaunchOp):
            return
        function, (kernel, tasks) = self.function, self.kernel_of(op)
        buffers = [self.address(x) for x in (*op.operands, *op.results)]
        for at, offset in enumerate(op.attrs["offsets"]):
            distance = offset * spec_of(op.body.args[at].type).dtype.itemsize
            buffers[at] = function.offset(buffers[at], "i8", distance)
        self.launch(kernel, buffers, self.size(tasks))
        if op.checks and not self.on_gpu:
            failed = function.pinned(f"load i64, {self.arena}", "i64")
            self.stop_if(function.binary("icmp ne", failed, 0), self.numbers[op])

    def launch(self, kernel: Ref, buffers: Sequence[Ref], tasks: Integer) -> None:
        self.fill(buffers, self.first_buffer)
        launcher = word(self.function, self.runtime, 0, "ptr").text
        self.function.effect(
            f"call void {launcher}({self.runtime}, {kernel}, {self.arguments}, {as_ref(tasks)})"
        )

    def stop_if(self, condition: Ref, status: int) -> None:
        with self.function.when(condition):
            self.function.leave(as_ref(status))

    def size(self, size: Size) -> Integer:
        return write_index(self.function, size, self.sizes)

    def byte_count(self, value: SSAValue) -> Integer:
        spec = spec_of(value.type)
        return self.size(spec.count * spec.dtype.itemsize)

    def fill(self, values: Sequence[Integer], start: int) -> None:
        for at, value in enumerate(values, start):
            self.function.effect(
                f"store {as_ref(value)}, {self.function.offset(self.arguments, 'i64', at)}"
            )

    def outside(self, key: SSAValue | str | int) -> Ref:
        """An input, a parameter, a constant, or the result at a position.

        It is read anew at each use, which is cheaper to compile than keeping it in a register.
        """
        position = (
            abi.FIRST_TENSOR + len(self.positions) + key
            if isinstance(key, int)
            else self.positions[key]
        )
        return self.function.pinned(
            f"load ptr, {self.function.offset(self.table, 'i64', position)}", "ptr"
        )

    def address(self, value: SSAValue) -> Ref:
        place = place_of(value)
        if place is None:
            is_parameter = isinstance(value.owner, ParameterOp)
            return self.outside(value.owner.attrs["parameter_name"] if is_parameter else value)  # type: ignore[union-attr]
        if isinstance(place, str):
            use = exit_of(value)
            assert use is not None
            user: Any = use.operation
            return self.outside(use.index if place == "result" else user.attrs["parameter_name"])
        return self.function.offset(self.arena, "i8", self.size(place + abi.ARENA_HEADER))

    def copy(self, target: Ref, value: SSAValue, count: Integer | None = None) -> None:
        """Copies all of `value`, or `count` bytes of it."""
        source, count = self.address(value), self.byte_count(value) if count is None else count
        if self.on_gpu:
            self.launch(Ref("null", "ptr"), [target, source], count)
        else:
            self.function.effect(
                self.function.call("memmove", "ptr", target, source, as_ref(count))
            )


def read_arguments(
    function: Function, table: Ref, launch: LaunchOp, symbols: Sequence[str]
) -> tuple[list[Ref], Mapping[str, Integer], Ref]:
    """A kernel's view of what the step passes it: its buffers, the sizes and the error record."""
    sizes = {name: word(function, table, at, "i64") for at, name in enumerate(symbols, 1)}
    buffers = [
        word(function, table, 1 + len(symbols) + at, "ptr") for at in range(len(launch.body.args))
    ]
    return buffers, sizes, word(function, table, 0, "ptr")
