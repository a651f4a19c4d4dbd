"""What batching rules are written with.

A rule gets the batch size, and then the op's operands and attributes as for one example. An operand
that differs between examples is `Batched`, and has the batch as an extra first axis. So has the
rule's result, unless it is the same for all examples.
"""

from collections.abc import Callable
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.op import TensorOp
from irgrad.dialects.value import Value


class Batched(Value):
    """One value for each example, along the first axis. Ops on it give plain values."""

    __slots__ = ()

    @staticmethod
    def of(value: Value) -> "Batched":
        return Batched(value.emitter, value.ref, value.spec)


class SizesMayDiffer(Exception):
    """Raised by a rule whose results may not stack, so that examples must be taken in turn."""


def batched_size_error() -> ShapeError:
    return ShapeError(
        "a size or an offset differs between the examples of a batch, but they must all have "
        "one shape: pad and mask them, or gather by indices"
    )


def lift(x: Value, size: Any) -> Batched:
    """`x` for each of `size` examples."""
    if isinstance(x, Batched):
        return x
    shape = (size, *x.sizes)
    return Batched.of(
        x.broadcast(shape) if x.splat is None else x.emitter.full(shape, x.splat, x.dtype)
    )


def move_axis(x: Value, source: int, target: int) -> Value:
    perm = [axis for axis in range(x.rank) if axis != source]
    perm.insert(target, source)
    return x if source == target else x.transpose(perm)


def merge_batch(x: Value, axis: int, groups: int = 1) -> Value:
    """Makes the batch part of an example's `axis`: the outer part of each of its `groups`."""
    size, *own = x.sizes
    before, along, after = own[:axis], own[axis], own[axis + 1 :]
    if groups > 1:
        x = x.reshape((size, *before, groups, along // groups, *after))
    return move_axis(x, 0, axis + (groups > 1)).reshape((*before, size * along, *after))


def split_batch(x: Value, axis: int, size: Any, along: Any, groups: int = 1) -> Value:
    """Undoes `merge_batch`, for examples whose `axis` has the size `along`."""
    before, after = x.sizes[:axis], x.sizes[axis + 1 :]
    if groups == 1:
        return move_axis(x.reshape((*before, size, along, *after)), axis, 0)
    x = x.reshape((*before, groups, size, along // groups, *after))
    return move_axis(x, axis + 1, 0).reshape((size, *before, along, *after))


AXIS_ATTRIBUTES: dict[str, Callable[[Any, Any], Any]] = {
    "axis": lambda axis, size: axis + 1,
    "axes": lambda axes, size: tuple(axis + 1 for axis in axes),
    "batch": lambda count, size: count + 1,
    "perm": lambda perm, size: (0, *(axis + 1 for axis in perm)),
    "shape": lambda shape, size: (size, *shape),
    "start": lambda start, size: (0, *start),
    "step": lambda step, size: step and (1, *step),
}
"""What each attribute that refers to axes becomes when a batch axis goes before them."""


def with_batch_axis(op: type[TensorOp], size: Any, /, *operands: Value, **attrs: Any) -> Value:
    """The rule of an op that treats the axes that it does not name alike."""
    for name in attrs.keys() & AXIS_ATTRIBUTES.keys():
        attrs[name] = AXIS_ATTRIBUTES[name](attrs[name], size)
    return operands[0].emitter.emit(op, *(lift(x, size) for x in operands), **attrs)
