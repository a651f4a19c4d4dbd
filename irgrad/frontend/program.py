"""`Program`, a live view of a function's IR, and the programs that ops are added to by default."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from numbers import Integral

from xdsl import ir
from xdsl.dialects.builtin import ModuleOp

from irgrad.dialects.functions import return_of
from irgrad.dialects.text import to_text
from irgrad.frontend import copying
from irgrad.frontend.arguments import as_list
from irgrad.frontend.block import Block
from irgrad.frontend.generator import Generator, process_generator
from irgrad.frontend.mode import thread
from irgrad.frontend.static_recorder import (
    StaticRecorder,
    main_function,
    module_of,
)
from irgrad.frontend.tensor import Parameter, Tensor


class Program:
    """A function that is built by calling the API, and run by an `Executor`."""

    fuses = True
    """A `CompiledProgram` can choose otherwise."""

    def __init__(self, recorder: type[StaticRecorder] = StaticRecorder) -> None:
        self.recorder = recorder(self, main_function(ir.Block()))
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
        """Every tensor that has a name and a value."""
        return [x for name, x in self._block.vars.items() if name not in self.recorder.blanks]

    def all_parameters(self) -> list[Parameter]:
        """The parameters, without optimizer state and other persistable tensors."""
        return self._block.all_parameters()

    @property
    def outputs(self) -> list[Tensor]:
        """What the function returns. Only `normalize_program` and `from_module` give it results."""
        return list(map(self.recorder.handle, return_of(self.recorder.function).operands))

    @property
    def random_seed(self) -> int:
        """Setting it starts random numbers of the program's own. With 0 it uses the process's."""
        generator = self.recorder.generator
        return 0 if generator is process_generator else generator.seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        if not isinstance(seed, Integral):
            raise TypeError(f"random_seed must be an integer, but is a {type(seed).__name__}")
        self.recorder.generator = Generator(int(seed)) if seed else process_generator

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

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """A notebook asks for this unbidden, so without the extra it gets only the text."""
        from irgrad.engine.drawing import to_svgs  # only here, to keep `import irgrad` quick

        forms = {"text/plain": str(self)}
        with suppress(ImportError):
            # All of a notebook's pictures share one page, where ids must differ.
            svgs = to_svgs(self.to_module(), f"g{os.urandom(4).hex()}")
            if parts := "".join(f"<div>{svg}</div>" for svg in svgs):
                forms["text/html"] = f'<div style="max-height: 40em; overflow: auto">{parts}</div>'
        return forms


_main, _startup = Program(), Program()


def default_main_program() -> Program:
    """The program that ops are added to."""
    return _main if thread.capture is None else thread.capture.program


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
    if thread.capture is not None and main_program is thread.capture.program:
        yield  # it is this thread's default already, and other threads must not see it
        return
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
    main = default_main_program()
    return main if main.recorder.tensors.get(tensor.name) is tensor else tensor.home or main
