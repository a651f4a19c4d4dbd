"""Lists whose length is known only when the program runs.

Such a list stays the same Python object. Its first item is a `Run`, which stands for any number of
entries, and `append` goes on adding plain items after that.
"""

from dataclasses import dataclass
from typing import Any

from irgrad.frontend.recording import static_recording
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.tensor_array import TensorArray
from irgrad.jit import scalars
from irgrad.jit.tracer import refuse
from irgrad.tensor.creation import clone
from irgrad.tensor.manipulation import concat, unsqueeze


@dataclass(eq=False)
class Run:
    rows: Tensor
    holds_numbers: bool = False

    def __eq__(self, other: object) -> bool:
        return refuse_use("compared")

    __hash__ = object.__hash__


def refuse_use(how: str) -> Any:
    refuse(f"a list whose length depends on a tensor cannot be {how}: stack it first")


def is_open(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, Run) for item in value)


def rows_of(items: list[Any]) -> Tensor:
    """The entries of an open list, along a first axis."""
    if holds_numbers(items):
        items = [_as_row(item, items) for item in items]
    pieces = [item.rows if isinstance(item, Run) else unsqueeze(item, 0) for item in items]
    return pieces[0] if len(pieces) == 1 else concat(pieces)


def _as_row(item: Any, items: list[Any]) -> Any:
    kind = next(scalars.python_type(each.rows) for each in items if isinstance(each, Run))
    if isinstance(item, Run):
        return item
    if not scalars.is_number(item) or scalars.python_type(item) is not kind:
        refuse_use("of mixed types and then used")
    return scalars.converted(item, kind)


def entry(items: list[Any], row: Tensor) -> Tensor:
    """A row of `rows_of(items)`, as the item that it was."""
    return scalars.as_number(row) if holds_numbers(items) else row


def like(items: list[Any], rows: Tensor) -> list[Any]:
    """An open list of the same kind, with other rows."""
    return [Run(rows, holds_numbers(items))]


def holds_numbers(items: list[Any]) -> bool:
    return any(item.holds_numbers for item in items if isinstance(item, Run))


def length_of(items: list[Any]) -> Tensor:
    return scalars.sizes_of(rows_of(items))[0]


def as_array(items: list[Any]) -> TensorArray:
    """What `stack` and `concat` take."""
    rows = rows_of(items)
    with static_recording("stack") as recorder:
        array = TensorArray(recorder, rows.dtype, recorder.region)
    array.rows = clone(rows)
    return array
