"""The `average-gradients` pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from irgrad.dialects.builder import Builder
from irgrad.dialects.dist import AllReduceOp
from irgrad.dialects.errors import IRError, ShapeError
from irgrad.dialects.functions import find_function, return_of
from irgrad.dialects.specs import widened
from irgrad.dialects.value import Value
from irgrad.passes.prune import find_value

MIB = 1 << 20


@dataclass(frozen=True)
class AverageGradients(ModulePass):
    """Replaces results of a function by their means over the ranks of a group.

    They are packed into buckets, each of which is one `dist.all_reduce`. The buckets go last first,
    as a backward pass makes the gradients of a model's parameters. They depend only on the types of
    the gradients, so all ranks agree on them. Half precision is summed in float32.

    func: The function to treat. By default the only one, or else `main`.
    results: The positions of the gradients among its results. By default, all.
    ranks: How many ranks the group has.
    group: The number of the group.
    bucket: The most bytes in a bucket of several gradients.
    last: The same for the bucket that goes last, which nothing is left to overlap.
    """

    name = "average-gradients"
    func: str | None = None
    results: tuple[int, ...] = ()
    ranks: int = 1
    group: int = 0
    bucket: int = 25 * MIB
    last: int = MIB

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.ranks < 1:
            raise IRError(f"{self.name} needs at least one rank, but is given {self.ranks}")
        function = find_function(op, self.func)
        end = return_of(function)
        builder = Builder(function.body.block, before=end)
        builder.location, builder.role = end.location, "backward"
        positions = self.results or range(len(end.operands))
        gradients = [builder.value(find_value(function, at, end.operands)) for at in positions]
        for at, mean in zip(positions, self.means(gradients), strict=True):
            end.operands[at] = mean.ref

    def means(self, gradients: Sequence[Value], label: str = "") -> list[Value]:
        """Emits the ops. Ranks whose labels differ are told so when they run."""
        means: dict[int, Value] = {}
        for bucket in reversed(self._buckets(gradients)):
            members = [gradients[at] for at in bucket]
            emitter, sizes = members[0].emitter, [cast(int, x.spec.count) for x in members]
            parts = [x.astype(widened(x.dtype)).reshape((x.spec.count,)) for x in members]
            packed = emitter.call("core.concat", *parts, axis=0) if parts[1:] else parts[0]
            total = emitter.emit(AllReduceOp, packed, group=self.group, label=label)
            for at, x, size, end in zip(bucket, members, sizes, accumulate(sizes), strict=True):
                part = total.slice((end - size,), (size,)).reshape(x.shape)
                means[at] = (part * (1 / self.ranks)).astype(x.dtype)
        return [means[at] for at in range(len(gradients))]

    def _buckets(self, gradients: Sequence[Value]) -> list[list[int]]:
        """Positions of gradients that follow each other, and are summed in one dtype."""
        buckets: list[list[int]] = []
        room, dtype = 0, None
        for at, x in enumerate(gradients):
            if not (x.spec.is_static and x.spec.is_float):
                raise ShapeError(f"a gradient must be floats of a known shape, but is {x.spec}")
            size = cast(int, x.spec.count) * widened(x.dtype).itemsize
            if not buckets or size > room or widened(x.dtype) != dtype:
                room, dtype = self.bucket if buckets else self.last, widened(x.dtype)
                buckets.append([])
            buckets[-1].append(at)
            room -= size
        return buckets
