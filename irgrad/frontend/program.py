"""`Program`, a live view of a function's IR, and the programs that ops are added to by default."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl import ir
from xdsl.dialects.builtin import ModuleOp

from irgrad.dialects.control import YieldOp
from irgrad.dialects.errors import describe_location
from irgrad.dialects.extents import OPEN
from irgrad.dialects.functions import return_of
from irgrad.dialects.op import Op
from irgrad.dialects.text import to_text
from irgrad.frontend import copying
from irgrad.frontend.arguments import as_list
from irgrad.frontend.dtypes import declared_spec
from irgrad.frontend.static_recorder import (
    RANDOM_STATE,
    ProgramError,
    StaticRecorder,
    main_function,
    module_of,
)
from irgrad.frontend.tensor import Parameter, Tensor


class Program:
    """A function that is built by calling the API, and run by an `Executor`."""

    def __init__(self) -> None:
        self.recorder = StaticRecorder(self, main_function(ir.Block()))
        self._views: dict[ir.Block, Block] = {}
        self._block = self._view(self.recorder.block)

    def _view(self, block: ir.Block) -> Block:
        return self._views.setdefault(block, Block(self, block))

    def global_block(self) -> Block:
        """The block that holds the program's ops."""
        return self._block

    def current_block(self) -> Block:
        """The block that ops are being added to."""
        return self._view(self.recorder.block)

    @property
    def blocks(self) -> list[Block]:
        """The global block, and then one for each region of an op, in the order of the text."""
        return list(map(self._view, self.recorder.function.walk_blocks()))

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
    """A live view of the ops and named values of a program, or of one region in it."""

    def __init__(self, program: Program, block: ir.Block) -> None:
        self.program, self._block = program, block

    @property
    def idx(self) -> int:
        """The position in `program.blocks`. A region that is being traced comes after them all."""
        return [*self.program.blocks, self].index(self)

    @property
    def parent_idx(self) -> int:
        """The position of the block around this one, or -1."""
        parent = self._block.parent_block()
        views = self.program.blocks
        return next((at for at, view in enumerate(views) if view._block is parent), -1)

    def args(self) -> list[Tensor]:
        """What a region takes: its state and rows, and then the outer values that it uses."""
        return list(map(self.program.recorder.handle, self._block.args))

    @property
    def ops(self) -> list[Operation]:
        """The ops in order, without the final return or yield."""
        ops = (op for op in self._block.ops if isinstance(op, Op) and not isinstance(op, YieldOp))
        return [Operation(self.program.recorder, op) for op in ops]

    @property
    def vars(self) -> dict[str, Tensor]:
        recorder = self.program.recorder
        if self is self.program.global_block():
            tensors = [recorder.tensors[name] for name in recorder.versions if name != RANDOM_STATE]
        else:
            values = [*self._block.args, *(y for op in self._block.ops for y in op.results)]
            tensors = [recorder.handles[value] for value in values if value in recorder.handles]
        return {tensor.name: tensor for tensor in tensors}

    def create_var(
        self, name: str | None = None, shape: Sequence[int | None] = (), dtype: Any = None
    ) -> Tensor:
        """A tensor to assign to, as `py_func` does. It starts as zeros, empty on an open axis."""
        recorder = self.program.recorder
        if self is not self.program.current_block():
            raise ProgramError("only the current block can get a new tensor")
        return recorder.wrap(recorder.empty(declared_spec(shape, dtype)), True, "var", name)

    def var(self, name: str) -> Tensor:
        """The tensor of that name."""
        recorder = self.program.recorder
        own = {} if name in recorder.tensors else self.vars
        return own[name] if name in own else recorder.find(name)

    def has_var(self, name: str) -> bool:
        """Whether a tensor has that name."""
        return name in self.program.recorder.tensors or name in self.vars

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

    def blocks(self) -> list[Block]:
        """The op's regions: the two branches of a `core.if`, or the body of a loop."""
        return [self._recorder.program._view(region.block) for region in self._op.regions]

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
