"""The `vectorize` pass."""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation
from xdsl.passes import ModulePass

from irgrad.dialects.batching import Batched, lift, move_axis
from irgrad.dialects.builder import Builder
from irgrad.dialects.dead_code import erase, remove_dead
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import spec_of, type_of
from irgrad.dialects.state import inputs_of
from irgrad.passes.inline import derived_function
from irgrad.passes.prune import set_results
from irgrad.passes.vectorize.driver import vectorize


@dataclass(frozen=True)
class Vectorize(ModulePass):
    """Adds a function that applies another to each example of a batch.

    `@f_batched` takes the inputs of `@f` as arguments, each with one more axis where `in-axes` says
    so, and returns its results with the batch as a new first axis. What does not depend on the
    batch is computed once. It is an error if a size, or a value written to a parameter, does.

    func: The function to batch. By default the only one, or else `main`.
    in_axes: The batch axis of each input, or `none` for one that all examples share. By default, 0.
    size: The number of examples. By default it is open.
    into: The name of the new function.
    """

    name = "vectorize"
    func: str | None = None
    in_axes: tuple[int | str, ...] = ()
    size: int | None = None
    into: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with derived_function(op, self.func, self.into, "_batched") as function:
            self._batch(function)

    def _axes(self, function: FuncOp) -> list[int | None]:
        ranks = [spec_of(x.type).rank for x in inputs_of(function)]
        axes = self.in_axes or (0,) * len(ranks)
        if len(axes) != len(ranks) or all(axis == "none" for axis in axes):
            raise IRError(
                f"in-axes needs an entry for each of the {len(ranks)} inputs of "
                f"@{function.sym_name.data}, and one that is not none"
            )
        for at, (axis, rank) in enumerate(zip(axes, ranks, strict=True)):
            if axis != "none" and axis not in range(rank + 1):
                raise IRError(f"in-axes needs none or 0 to {rank} for input {at}, not {axis}")
        return [axis if isinstance(axis, int) else None for axis in axes]

    def _batch(self, function: FuncOp) -> None:
        _require_unspecialized(function)
        block, inputs, axes = function.body.block, inputs_of(function), self._axes(function)
        remove_dead(reversed(block.ops))
        *ops, end = block.ops
        builder = Builder(block, before=end)
        builder.location = function.location
        batched = {}
        for old, axis in zip(inputs, axes, strict=True):
            shape = list((spec := spec_of(old.type)).shape)
            if axis is not None:
                shape.insert(axis, OPEN if self.size is None else self.size)
            new = block.insert_arg(type_of(spec.with_shape(shape)), len(block.args))
            new.name_hint = old.name_hint
            if axis is None:
                old.replace_all_uses_with(new)
            else:
                batched[old] = Batched.of(move_axis(builder.value(new), axis, 0))
        size = next(iter(batched.values())).size(0)
        results, replaced = vectorize(builder, ops, batched, end.operands, size)
        set_results(function, [lift(y, size).ref for y in results])
        for each in reversed(replaced):
            erase(each)
        for old in inputs:
            if isinstance(old, BlockArgument):
                block.erase_arg(old)
            else:
                erase(cast(Operation, old.owner))
        remove_dead(reversed(block.ops))
        function.update_function_type()


def _require_unspecialized(function: FuncOp) -> None:
    for op in function.walk():
        values = function.args if op is function else op.results
        sizes = (size for value in values for size in spec_of(value.type).shape)
        if op.name.startswith("kernel.") or not all(isinstance(s, int) or s is OPEN for s in sizes):
            raise IRError("vectorize must run before specialize").at(op.location)
