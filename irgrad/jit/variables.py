"""Reads of variables, assignments to outer ones, and what else converted statements report."""

import importlib
import sys
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any

from irgrad.dialects.errors import IRError
from irgrad.frontend.tensor import Tensor
from irgrad.jit import nests, scalars
from irgrad.jit.checks import gated
from irgrad.jit.layouts import Lost, Maybe
from irgrad.jit.places import Cell, Entry
from irgrad.jit.tracer import ConversionError, Restart, current, raising_place, refuse


def defined(value: Any, name: str) -> Any:
    """What a variable or an attribute holds, if a program can use that."""
    if isinstance(value, Lost):
        refuse(f"'{name}' is used after a branch or a loop, but {value.reason}")
    if isinstance(value, Iterator) and any(value is each for each in current().overrun):
        refuse(f"a tensor decides how far the iterator '{name}' has come")
    if not isinstance(value, Maybe):
        return value
    tracer = current()

    def checked(item: Any) -> Any:
        if not isinstance(item, Tensor):
            return item
        tracer.note_aliases([item, same := gated(item, value.is_set)])
        return scalars.as_number(same) if scalars.is_traced(item) else same

    if not any(isinstance(item, Tensor) for item in nests.walk(value.value)):
        return value.value
    copy = nests.mapped(checked, value.value)
    tracer.note_copies(copy)
    return copy


def result(value: Any) -> Any:
    """What a function returns. Every path has assigned to it."""
    return value.value if isinstance(value, Maybe) else defined(value, "the result")


def will_assign(uses_cells: FunctionType, global_names: Sequence[str]) -> None:
    """Comes at the start of a function with `nonlocal` or `global` statements."""
    tracer = current()
    for cell in uses_cells.__closure__ or ():
        if tracer.is_outer(cell):
            tracer.will_write(Cell(cell))
    for name in global_names:
        tracer.will_write(Entry(uses_cells.__globals__, name))


def imported(function: FunctionType, module: str, names: Sequence[str]) -> None:
    members = vars(importlib.import_module(module, function.__globals__.get("__package__")))
    for name in names:
        current().read(Entry(members, name))


def caught() -> None:
    """Starts an `except` block, which must not see an error that only recording can cause."""
    error = sys.exception()
    if isinstance(error, ConversionError | Restart):
        raise error
    if isinstance(error, IRError | TypeError | RuntimeError):
        message = f"cannot convert code that catches {type(error).__name__}"
        raise ConversionError(message, raising_place(error)) from error
