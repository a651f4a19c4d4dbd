"""`Operation`, a live view of one op."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from irgrad.dialects.errors import describe_location
from irgrad.dialects.op import Op
from irgrad.dialects.text import to_text
from irgrad.frontend import attributes
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.frontend.tensor import Tensor

if TYPE_CHECKING:
    from irgrad.frontend.block import Block


class Operation:
    """A view of one op."""

    def __init__(self, recorder: StaticRecorder, op: Op) -> None:
        self._recorder, self._op = recorder, op

    def name(self) -> str:
        """The op's name in the IR, such as `core.matmul`."""
        return self._op.name

    def attrs(self) -> dict[str, Any]:
        """A copy of the attributes. An open size shows as -1."""
        return {name: attributes.shown(attribute) for name, attribute in self._op.attrs.items()}

    def set_attr(self, name: str, value: Any) -> None:
        """Changes an attribute. The op's results must keep their shapes and dtypes."""
        with self._recorder.editing("set_attr"):
            attributes.set_attribute(self._recorder, self._op, name, value)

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
