"""The step: the host function that launches a planned function's kernels, in order.

`irgrad_runtime.abi` says how it is called. It holds no address and no global.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue

from irgrad.codegen.body import write_index
from irgrad.codegen.llvm import Function, Integer, Ref, as_ref
from irgrad.dialects import extents
from irgrad.dialects.core import DenseOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import Size
from irgrad.dialects.functions import parameters_of, return_of
from irgrad.dialects.kernel import CodeOp, LaunchOp
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import ParameterOp, SetParameterOp
from irgrad_runtime import abi


@dataclass(frozen=True)
class Signature:
    """What a planned function needs from its caller, each list in the order of the buffers."""

    symbols: list[str]
    parameters: list[str]
    constants: list[DenseOp]
    launches: list[LaunchOp]


def signature_of(function: FuncOp, on_gpu: bool = False) -> Signature:
    ops = list(function.body.block.ops)
    for op in ops:
        if not isinstance(
            op, LaunchOp | ParameterOp | SetParameterOp | DenseOp | CodeOp | ReturnOp
        ):
            raise IRError("is not a kernel: run the pipeline lower first").at(op.location, op.name)
        if not isinstance(op, LaunchOp):
            continue
        if on_gpu and not (
            op.attrs["team"] and op.attrs["wave"] is not None and op.attrs["places"]
        ):
            message = "needs schedule for a GPU, group-waves and plan-memory to run first"
            raise IRError(message).at(op.location, op.name)
        if not on_gpu and (op.attrs["block"] is None or not op.attrs["places"]):
            raise IRError("needs schedule and plan-memory to run first").at(op.location, op.name)
    sizes = [size for argument in function.args for size in spec_of(argument.type).shape]
    return Signature(
        sorted(extents.symbols(*sizes)),
        list(parameters_of(function)),
        [op for op in ops if isinstance(op, DenseOp)],
        [op for op in ops if isinstance(op, LaunchOp)],
    )


def attach_code(function: FuncOp, *sources: str) -> None:
    block = function.body.block
    for old in [op for op in block.ops if isinstance(op, CodeOp)]:
        block.erase_op(old)
    for source in sources:
        code = CodeOp.make((), {"lines": tuple(source.splitlines())})
        block.insert_op_before(code, return_of(function))


def word(function: Function, table: Ref, position: int, element: str) -> Ref:
    """Reads an entry of a table of 64-bit words that does not change during the call."""
    pointer = function.offset(table, "i64", position)
    return function.pure(f"load {element}, {pointer}", element, 1, pointer)


def write_step(
    function: Function,
    source: FuncOp,
    signature: Signature,
    kernel_of: Callable[[LaunchOp], tuple[Ref, Size]],
    on_gpu: bool = False,
) -> None:
    """`kernel_of` gives what the runtime is to get as a launch's kernel, and its task count."""
    runtime, table = Ref("%runtime", "ptr"), Ref("%buffers", "ptr")
    launcher = word(function, runtime, 0, "ptr")
    arena, size_table = (
        word(function, table, abi.ARENA, "ptr"),
        word(function, table, abi.SIZES, "ptr"),
    )
    sizes = {
        name: word(function, size_table, at, "i64") for at, name in enumerate(signature.symbols)
    }
    returned = return_of(source).operands
    outside = [*source.args, *signature.parameters, *(op.results[0] for op in signature.constants)]
    positions = {key: at for at, key in enumerate(outside, abi.FIRST_TENSOR)}
    first_result = abi.FIRST_TENSOR + len(outside)

    def address(value: SSAValue) -> Ref:
        """Read anew at each use, which is cheaper to compile than keeping it in a register."""
        owner = value.owner
        place = owner.attrs["places"][value.index] if isinstance(owner, LaunchOp) else None  # type: ignore[attr-defined]
        if place == "result":
            position = first_result + returned.index(value)
        elif place == "parameter":
            position = positions[value.get_user_of_unique_use().attrs["parameter_name"]]  # type: ignore[union-attr]
        elif place is None:
            position = positions[
                owner.attrs["parameter_name"] if isinstance(owner, ParameterOp) else value
            ]
        else:
            return function.offset(
                arena, "i8", write_index(function, place + abi.ARENA_HEADER, sizes)
            )
        return function.pinned(f"load ptr, {function.offset(table, 'i64', position)}", "ptr")

    def copy(target: Ref, value: SSAValue) -> None:
        spec = spec_of(value.type)
        size = as_ref(write_index(function, spec.count * spec.dtype.itemsize, sizes))
        if on_gpu:
            _fill(function, arguments, [target, address(value)], len(shared))
            function.effect(f"call void {launcher.text}({runtime}, ptr null, {arguments}, {size})")
        else:
            function.effect(function.call("memmove", "ptr", target, address(value), size))

    shared: list[Integer] = [arena, *sizes.values()]
    most = max((len(op.body.args) for op in signature.launches), default=0)
    arguments = function.stack("i64", len(shared) + max(most, 2 * on_gpu))
    _fill(function, arguments, shared, 0)
    if not on_gpu:
        function.effect(f"store i64 0, {arena}")
    for number, launch in enumerate(signature.launches, 1):
        kernel, tasks = kernel_of(launch)
        _fill(
            function,
            arguments,
            [address(x) for x in (*launch.operands, *launch.results)],
            len(shared),
        )
        count = as_ref(write_index(function, tasks, sizes))
        function.effect(f"call void {launcher.text}({runtime}, {kernel}, {arguments}, {count})")
        if launch.checks and not on_gpu:
            with function.when(
                function.binary("icmp ne", function.pinned(f"load i64, {arena}", "i64"), 0)
            ):
                function.leave(as_ref(number))
    for op, at in copies_of(source):
        is_write = isinstance(op, SetParameterOp)
        position = positions[op.attrs["parameter_name"]] if is_write else first_result + at
        copy(word(function, table, position, "ptr"), op.operands[at])


def copies_of(source: FuncOp) -> Iterator[tuple[Any, int]]:
    """Each parameter write and result that waits in the arena: its op, and which operand it is."""
    for op in source.body.block.ops:
        for at, value in enumerate(
            op.operands if isinstance(op, SetParameterOp | ReturnOp) else ()
        ):
            if not isinstance(value.owner, LaunchOp):
                raise IRError("needs the result of a kernel: run fuse first").at(
                    op.location, op.name
                )
            if not isinstance(value.owner.attrs["places"][value.owner.results.index(value)], str):
                yield op, at


def _fill(function: Function, table: Ref, values: Sequence[Integer], start: int) -> None:
    for at, value in enumerate(values, start):
        function.effect(f"store {as_ref(value)}, {function.offset(table, 'i64', at)}")


def read_arguments(
    function: Function, table: Ref, launch: LaunchOp, symbols: Sequence[str]
) -> tuple[list[Ref], Mapping[str, Integer], Ref]:
    """A kernel's view of what the step passes it: its buffers, the sizes and the error record."""
    sizes = {name: word(function, table, at, "i64") for at, name in enumerate(symbols, 1)}
    buffers = [
        word(function, table, 1 + len(symbols) + at, "ptr") for at in range(len(launch.body.args))
    ]
    return buffers, sizes, word(function, table, 0, "ptr")
