"""The few calls that eager mode makes on its own account, on slots."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import lru_cache, partial, reduce

import numpy as np

from irgrad.dialects.core import ScatterAddOp
from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Emitter, Value
from irgrad.frontend.eager.template import Primitive
from irgrad.frontend.eager.trace import Slot, Trace, current, record

_ONES = Primitive(lambda _, x: x.full_like(1))
_ADD = Primitive(lambda _, x, y: x + y)
_ADD_TO = Primitive(lambda _, total, term: total + term, updates=((0, 0),))
_REPLACE = Primitive(lambda _, old, new: new, updates=((0, 0),))


def ones_like(x: Slot) -> Slot:
    return record(_ONES, (x,))[0]


def add(x: Slot, y: Slot) -> Slot:
    return record(_ADD, (x, y))[0]


def add_to(total: Slot, term: Slot) -> Slot:
    """The sum, which may take the memory of `total`, and gives way to it if `term` fails."""
    return record(_ADD_TO, (total, term))[0]


def replace(old: Slot, new: Slot) -> Slot:
    """The new value, which may take the old one's memory, and gives way to it if it fails."""
    return record(_REPLACE, (old, new))[0]


def sum_of_rows(table: TensorSpec, emitter: Emitter, *parts: Value) -> Value:
    """`parts` are rows and their indices, by turns."""
    pairs = zip(parts[::2], parts[1::2], strict=True)
    terms = [emitter.emit(ScatterAddOp, *pair, shape=table.shape) for pair in pairs]
    return reduce(operator.add, terms) if terms else emitter.full(table.shape, 0, table.dtype)


@lru_cache(maxsize=4096)
def _spreader(table: TensorSpec) -> Primitive:
    return Primitive(partial(sum_of_rows, table), spec=table)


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

    def read_copy(self) -> np.ndarray:
        """A table that is written out for the user alone needs no second copy."""
        if self._whole is not None:
            return super().read_copy()
        return record(_spreader(self.spec), self.parts)[0].read()

    def write_out(self, whole: Slot) -> None:
        self._whole = whole

    def as_operand(self, trace: Trace | None) -> Slot:
        if self._whole is None:
            self._whole = record(_spreader(self.spec), self.parts)[0]
        return self._whole.as_operand(current.trace)
