"""`Block`, a live view of a program's ops and named values, through which it is edited."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from xdsl import ir

from irgrad.dialects.control import YieldOp
from irgrad.dialects.op import Op
from irgrad.frontend import appending, editing
from irgrad.frontend.operation import Operation
from irgrad.frontend.static_recorder import RANDOM_STATE, ProgramError, StaticRecorder
from irgrad.frontend.tensor import Parameter, Tensor

if TYPE_CHECKING:
    from irgrad.frontend.program import Program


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
            tensors += recorder.blanks.values()
        else:
            values = [*self._block.args, *(y for op in self._block.ops for y in op.results)]
            tensors = [recorder.handles[value] for value in values if value in recorder.handles]
        return {tensor.name: tensor for tensor in tensors}

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] | None = None,
        dtype: Any = None,
        persistable: bool | None = None,
    ) -> Tensor:
        """Declares a tensor, or gives the one of that name if it agrees with the other arguments.

        A persistable one is read from the scope. Another starts as zeros, empty on an open axis.
        Without a shape it has no value, and takes the shape of the first one assigned to it.
        """
        with self._editing("create_var") as recorder:
            return editing.declare_variable(recorder, name, shape, dtype, persistable)

    def create_parameter(
        self, name: str | None = None, *, shape: Sequence[int], dtype: Any = None, **options: Any
    ) -> Parameter:
        """A parameter with the `options` of `ParamAttr`. The default startup program sets it."""
        # These modules build on this one.
        from irgrad.frontend.program import program_guard
        from irgrad.nn.parameters import ParamAttr, create_parameter

        with program_guard(self.program):
            return create_parameter(shape, dtype, attr=ParamAttr(name, **options))

    def rename_var(self, name: str, new_name: str) -> Tensor:
        """Renames a tensor in this program only, not in any scope, and gives it."""
        with self._editing("rename_var") as recorder:
            return editing.rename(recorder, name, new_name)

    def clone_var(self, var: Tensor, force_persistable: bool = True) -> Tensor:
        """Borrows a tensor of another program, by name.

        A persistable one is shared through the scope. Another becomes an input, which is
        persistable if `force_persistable`.
        """
        with self._editing("clone_var") as recorder:
            return editing.borrow(recorder, var, force_persistable)

    def append_op(
        self,
        type: str,
        inputs: Any = None,
        outputs: Any = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Operation:
        """Adds the IR op named `type`, such as `core.tanh`, and assigns its result to `outputs`.

        `inputs` are tensors or names: a list, or a dict whose keys are `X`, `Y` and `Z`.
        """
        with self._editing("append_op") as recorder:
            return Operation(recorder, appending.append(recorder, type, inputs, outputs, attrs))

    def set_persistable(self, var: Tensor, persistable: bool) -> None:
        """Does what setting `var.persistable` does."""
        with self.program.recorder.editing("persistable") as recorder:
            editing.set_persistable(recorder.find(var), persistable)

    @contextmanager
    def _editing(self, what: str) -> Iterator[StaticRecorder]:
        with self.program.recorder.editing(what) as recorder:
            if self is not self.program.current_block():
                raise ProgramError("only the current block can be edited")
            yield recorder

    def var(self, name: str) -> Tensor:
        """The tensor of that name."""
        recorder = self.program.recorder
        own = {} if name in recorder.tensors else self.vars | recorder.blanks
        return own[name] if name in own else recorder.find(name)

    def has_var(self, name: str) -> bool:
        """Whether a tensor has that name."""
        recorder = self.program.recorder
        return name in recorder.tensors or name in recorder.blanks or name in self.vars

    def all_parameters(self) -> list[Parameter]:
        """The parameters, without optimizer state and other persistable tensors."""
        return [tensor for tensor in self.vars.values() if isinstance(tensor, Parameter)]
