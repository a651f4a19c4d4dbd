"""Batches any ops, by a scan over the examples."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from xdsl.ir import Operation, SSAValue

from irgrad.dialects.batching import Batched, batched_size_error
from irgrad.dialects.builder import Builder
from irgrad.dialects.control import HOST_FUNCTIONS, call_host, cond, loop
from irgrad.dialects.control.masks import any_of
from irgrad.dialects.control.regions import conform
from irgrad.dialects.op import copy_op
from irgrad.dialects.specs import SIZE_SPEC, spec_of
from irgrad.dialects.value import Value


def _refuse(*_: Any) -> NoReturn:
    raise batched_size_error()


_REFUSE = "irgrad.batched_size_error"
HOST_FUNCTIONS[_REFUSE] = _refuse


def run_in_turn(
    builder: Builder,
    ops: Sequence[Operation],
    mapped: Callable[[SSAValue], Value],
    results: Sequence[SSAValue],
) -> list[Batched]:
    """The stacked `results` of `ops`, whose other operands are given by `mapped`."""
    inner = {y for op in ops for y in op.results}
    outer = {x: mapped(x) for op in ops for x in op.operands if x not in inner}
    sliced = {old: new for old, new in outer.items() if isinstance(new, Batched)}
    open_axes = [
        (at, axis)
        for at, y in enumerate(results)
        for axis, size in enumerate(spec_of(y.type).shape)
        if not isinstance(size, int)
    ]

    def step(*rows: Value) -> list[Value]:
        given = outer | dict(zip(sliced, rows, strict=True))
        values = {old: conform(new, spec_of(old.type)).ref for old, new in given.items()}
        for op in ops:
            builder.insert(copy_op(op, values))
        found = [builder.value(values[y]) for y in results]
        return [*found, *(found[at].size(axis) for at, axis in open_axes)]

    stacks = loop(builder, step, [], list(sliced.values()))
    for (at, axis), sizes in zip(open_axes, stacks[len(results) :], strict=True):
        stacks[at] = _unpadded(builder, stacks[at], axis + 1, sizes)
    return list(map(Batched.of, stacks[: len(results)]))


def _unpadded(builder: Builder, stack: Value, axis: int, sizes: Value) -> Value:
    """Fails the call if the scan had to pad some example along `axis`."""
    shape = list(stack.sizes)
    (shape[axis],) = cond(
        builder,
        any_of(sizes < shape[axis].broadcast_like(sizes)),
        lambda: call_host(builder, _REFUSE, [sizes], [SIZE_SPEC]),
        lambda: [shape[axis]],
    )
    return stack.reshape(shape)
