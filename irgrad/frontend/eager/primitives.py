"""The few calls that eager mode makes on its own account, on slots."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from irgrad.dialects.builder import Builder
from irgrad.dialects.core import ScatterAddOp
from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend.eager.template import Template, Updates, build
from irgrad.frontend.eager.trace import Slot, Trace, current, record

MAX_TEMPLATES = 4096


def _primitive(function: Callable[..., Value], updates: Updates = ()) -> Callable[..., Slot]:
    """Makes a function of slots from one of a builder and values. Keywords must be hashable."""
    templates: dict[tuple, tuple[Template, Any]] = {}

    def call(*operands: Slot, **options: Any) -> Slot:
        key = (*[id(slot.spec) for slot in operands], *options.values())
        if (found := templates.get(key)) is None:
            if len(templates) >= MAX_TEMPLATES:
                templates.clear()
            specs = [slot.spec for slot in operands]  # kept, so that their ids stay theirs
            emit = partial(function, **options)
            found = templates[key] = build(lambda *given: [emit(*given)], specs, updates), specs
        return record(found[0], operands)[0]

    return call


def sum_of_rows(builder: Builder, *parts: Value, table: TensorSpec) -> Value:
    """`parts` are rows and their indices, by turns."""
    pairs = zip(parts[::2], parts[1::2], strict=True)
    terms = [builder.emit(ScatterAddOp, *pair, shape=table.shape) for pair in pairs]
    return reduce(operator.add, terms) if terms else builder.full(table.shape, 0, table.dtype)


ones_like = _primitive(lambda _, x: x.full_like(1))
add = _primitive(lambda _, x, y: x + y)
add_to = _primitive(lambda _, total, term: total + term, updates=((0, 0),))
replace = _primitive(lambda _, old, new: new, updates=((0, 0),))
"""The new value, which may take the old one's memory, and gives way to it if it fails."""
_spread = _primitive(sum_of_rows)


class Rows(Slot):
    """A table of zeros plus some rows, which is written out only if something reads it whole."""

    __slots__ = ("_whole", "parts", "passes")

    def __init__(self, spec: TensorSpec, parts: Sequence[Slot] = (), passes: int = 1) -> None:
        self.spec, self.array, self.trace, self.parts = spec, None, None, parts
        self.passes = passes
        """How many backward passes have added to it."""
        self._whole: Slot | None = None

    def read(self) -> np.ndarray:
        return self.as_operand(current.trace).read()

    def write_out(self, whole: Slot) -> None:
        self._whole = whole

    def as_operand(self, trace: Trace | None) -> Slot:
        if self._whole is None:
            self._whole = _spread(*self.parts, table=self.spec)
        return self._whole.as_operand(trace and current.trace)
