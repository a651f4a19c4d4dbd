"""Sequences of tensors, and optional values.

A sequence is a list if its length is known, and otherwise `Rows`. An absent optional is None.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from irgrad import tensor
from irgrad.dialects.core import check_index
from irgrad.dialects.specs import BOOL, INT64, Axes
from irgrad.dialects.value import Value
from irgrad.onnx.importing.errors import UnsupportedError, require_known_sizes
from irgrad.onnx.importing.ops.shapes import scalar
from irgrad.onnx.importing.registry import convert_each, converts
from irgrad.onnx.importing.scope import Scope
from irgrad.tensor.indexing import getitem
from irgrad.tensor.manipulation import narrow
from irgrad.tensor.sizes import to_axis

_MAX_PIECES = 4096


@dataclass(frozen=True)
class Rows:
    """Tensors of one shape, stacked."""

    stack: Value


@dataclass(frozen=True)
class Tail:
    """A sequence at `place` in a loop's state, of which the body knows only what it has `added`."""

    place: int
    added: tuple[Value, ...] = ()

    def added_in(self, following: Any) -> list[Value]:
        if not isinstance(following, Tail) or following.place != self.place:
            raise UnsupportedError("a loop can only append to a sequence of its state")
        return list(following.added)


def _stacked(sequence: Any) -> Value:
    return sequence.stack if isinstance(sequence, Rows) else tensor.stack(_listed(sequence))


def _listed(sequence: Any) -> list[Value]:
    if not isinstance(sequence, list):
        raise UnsupportedError("it needs a sequence whose length is known")
    return sequence


def extended(sequence: Any, stacks: Sequence[tuple[Value, Value]]) -> Any:
    """After a loop, from the stacks of each tensor that a trip appends and of its shape."""
    if not stacks:
        return sequence
    pieces = []
    for stack, shapes in stacks:  # the stack is padded if they differ, so that must fail the run
        differing = tensor.count_nonzero(
            tensor.not_equal(shapes, getitem(tensor.shape(stack), slice(1, None)))
        )
        pieces.append(narrow(stack, 0, check_index(differing, 1), stack.size(0)))
    added = tensor.flatten(tensor.stack(pieces, 1), 0, 1)
    return Rows(added if sequence == [] else tensor.concat([_stacked(sequence), added]))


convert_each(
    {
        "Optional": lambda x=None, *, type=None: x,
        "OptionalGetElement": lambda x: x,
        "OptionalHasElement": lambda x=None: tensor.full([], x is not None, BOOL),
        "SequenceConstruct": lambda *xs: list(xs),
        "SequenceEmpty": lambda *, dtype=None: [],
        "SequenceLength": lambda xs: tensor.full(
            [], xs.stack.size(0) if isinstance(xs, Rows) else len(_listed(xs)), INT64
        ),
    }
)


@converts("SequenceAt")
def entry(sequence: Any, position: Value) -> Value:
    if isinstance(sequence, list) and position.splat is not None:
        return sequence[position.splat]
    return getitem(_stacked(sequence), scalar(position))


@converts("SequenceInsert")
def insert(sequence: Any, x: Value, position: Axes | None = None) -> Any:
    if position is None and isinstance(sequence, Tail):
        return replace(sequence, added=(*sequence.added, x))
    if position is None and isinstance(sequence, Rows):
        return Rows(tensor.concat([sequence.stack, x.unsqueeze((0,))]))
    (at,) = position or [len(_listed(sequence))]
    return [*_listed(sequence)[:at], x, *sequence[at:]]


@converts("SequenceErase")
def erase(sequence: Any, position: Axes | None = None) -> list[Value]:
    (at,), rest = position or [-1], list(_listed(sequence))
    del rest[at]
    return rest


@converts("SplitToSequence")
def split(x: Value, split: Value | None = None, *, axis: int, keepdims: int, scope: Scope) -> Any:
    axis = to_axis(axis, x)
    if split is not None and split.rank:
        return tensor.split(x, scope.facts.sizes(split), axis)
    (step,) = (1,) if split is None else scope.facts.sizes(split)
    if step == 1:
        rows = tensor.moveaxis(x, axis, 0)
        return Rows(rows.unsqueeze((axis + 1,)) if keepdims or split is not None else rows)
    require_known_sizes("a split into equal pieces", size := x.size(axis), step)
    if size > step * _MAX_PIECES:
        raise UnsupportedError(f"a split into more than {_MAX_PIECES} pieces is not supported")
    return [narrow(x, axis, start, min(step, size - start)) for start in range(0, size, step)]


@converts("ConcatFromSequence")
def join(sequence: Any, *, axis: int, new_axis: int) -> Value:
    if new_axis:
        return tensor.moveaxis(_stacked(sequence), 0, axis)
    if not isinstance(sequence, Rows):
        return tensor.concat(_listed(sequence), axis)
    axis = to_axis(axis, sequence.stack, -1)
    return tensor.flatten(tensor.moveaxis(sequence.stack, 0, axis), axis, axis + 1)
