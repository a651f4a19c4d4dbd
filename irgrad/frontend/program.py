"""`Program`, a live view of a function's IR, and the programs that ops are added to by default."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl import ir
from xdsl.dialects.builtin import ModuleOp

from irgrad.dialects.errors import describe_location
from irgrad.dialects.extents import OPEN
from irgrad.dialects.functions import return_of
from irgrad.dialects.op import Op
from irgrad.dialects.text import to_text
from irgrad.frontend import copying
from irgrad.frontend.arguments import as_list
from irgrad.frontend.static_recorder import RANDOM_STATE, StaticRecorder, main_function, module_of
from irgrad.frontend.tensor import Parameter, Tensor


class Program:
    """A function that is built by calling the API, and run by an `Executor`."""

    def __init__(self) -> None:
        self.recorder = StaticRecorder(self, main_function(ir.Block()))
        self._block = Block(self)

    def global_block(self) -> Block:
        """The block that holds the program's ops."""
        return self._block

    current_block = global_block

    @property
    def blocks(self) -> list[Block]:
        return [self._block]

    @property
    def num_blocks(self) -> int:
        return len(self.blocks)

    def block(self, index: int) -> Block:
        """One of `blocks`."""
        return self.blocks[index]

    def list_vars(self) -> list[Tensor]:
        """Every tensor that has a name."""
        return list(self._block.vars.values())

    def all_parameters(self) -> list[Parameter]:
        """The parameters, without optimizer state and other persistable tensors."""
        return self._block.all_parameters()

    @property
    def outputs(self) -> list[Tensor]:
        """What the function returns. Only `normalize_program` and `from_module` give it results."""
        return list(map(self.recorder.handle, return_of(self.recorder.function).operands))

    def clone(self, for_test: bool = False) -> Program:
        """A copy that is edited on its own, and shares this program's tensors.

        With `for_test`, it has no optimizer update, and only the gradients that forward ops use.
        Its dropout keeps every unit, and its batch norm uses the running statistics.
        """
        clone = Program()
        (copying.copy_forward if for_test else copying.copy_all)(self.recorder, clone.recorder)
        return clone

    def to_module(self, fetch_list: Sequence[Tensor | str] | None = None) -> ModuleOp:
        """A copy of the IR, as a module with the function `@main`.

        With `fetch_list`, it returns those values, and has only what they and the parameter
        writes need.
        """
        fetched = None if fetch_list is None else as_list(fetch_list)
        return module_of(copying.export(self.recorder, fetched))

    @staticmethod
    def from_module(module: ModuleOp, func: str | None = None) -> Program:
        """A program for a function of `module`. Arguments become inputs, and results `outputs`."""
        program = Program()
        copying.load(module, func, program.recorder)
        return program

    def __str__(self) -> str:
        return to_text(module_of(self.recorder.function))


class Block:
    """A live view of a program's ops and named values."""

    idx = 0

    def __init__(self, program: Program) -> None:
        self.program = program

    @property
    def ops(self) -> list[Operation]:
        """The ops in order, without the final return."""
        return [Operation(self.program.recorder, op) for op in self.program.recorder.ops]

    @property
    def vars(self) -> dict[str, Tensor]:
        tensors = self.program.recorder.tensors
        return {name: tensor for name, tensor in tensors.items() if name != RANDOM_STATE}

    def var(self, name: str) -> Tensor:
        """The tensor of that name."""
        return self.program.recorder.find(name)

    def has_var(self, name: str) -> bool:
        """Whether a tensor has that name."""
        return name in self.program.recorder.tensors

    def all_parameters(self) -> list[Parameter]:
        """The parameters, without optimizer state and other persistable tensors."""
        return [tensor for tensor in self.vars.values() if isinstance(tensor, Parameter)]


class Operation:
    """A view of one op."""

    def __init__(self, recorder: StaticRecorder, op: Op) -> None:
        self._recorder, self._op = recorder, op

    def name(self) -> str:
        """The op's name in the IR, such as `core.matmul`."""
        return self._op.name

    def attrs(self) -> dict[str, Any]:
        """A copy of the attributes. An open size shows as -1."""
        return {name: _plain(attribute) for name, attribute in self._op.attrs.items()}

    @property
    def role(self) -> str:
        """`forward`, `backward` or `update`."""
        return self._op.role

    @property
    def location(self) -> str | None:
        """The `file:line:column` of the call that added the op."""
        return describe_location(self._op.location)

    def num_operands(self) -> int:
        return len(self._op.operands)

    def num_results(self) -> int:
        return len(self._op.results)

    def operand(self, index: int) -> Operand:
        return Operand(self.operand_source(index))

    def operand_source(self, index: int) -> Tensor:
        return self._recorder.handle(self._op.operands[index])

    def operands(self) -> list[Operand]:
        return list(map(Operand, self.operands_source()))

    def operands_source(self) -> list[Tensor]:
        return list(map(self._recorder.handle, self._op.operands))

    def result(self, index: int) -> Tensor:
        return self._recorder.handle(self._op.results[index])

    def results(self) -> list[Tensor]:
        return list(map(self._recorder.handle, self._op.results))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operation) and self._op is other._op

    def __hash__(self) -> int:
        return id(self._op)

    def __repr__(self) -> str:
        return to_text(self._op)


class Operand:
    """One use of a value by an op."""

    def __init__(self, source: Tensor) -> None:
        self._source = source

    def source(self) -> Tensor:
        """The value that is used."""
        return self._source


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, tuple):
        return [-1 if item is OPEN else item for item in attribute]
    return attribute.copy() if hasattr(attribute, "copy") else attribute


_main, _startup = Program(), Program()


def default_main_program() -> Program:
    """The program that ops are added to."""
    return _main


def default_startup_program() -> Program:
    """The program that the initializers of new parameters are added to."""
    return _startup


def require_program(program: object) -> None:
    if not isinstance(program, Program):
        raise TypeError(f"expected a Program, but got {type(program).__name__}")


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Makes these the default programs inside the block."""
    global _main, _startup
    outer = _main, _startup
    chosen = main_program, _startup if startup_program is None else startup_program
    for program in chosen:
        require_program(program)
    _main, _startup = chosen
    try:
        yield
    finally:
        _main, _startup = outer


def program_of(tensor: Tensor) -> Program:
    """The default main program if it holds `tensor`, or else the program that made it."""
    return _main if _main.recorder.tensors.get(tensor.name) is tensor else tensor.home or _main
