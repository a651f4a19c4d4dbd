"""What is known of a compiled kernel: where it comes from, and how much work it does."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from xdsl.ir import Operation, SSAValue

from irgrad.dialects import extents
from irgrad.dialects.core import IdentityOp
from irgrad.dialects.errors import describe_location
from irgrad.dialects.extents import Size, product
from irgrad.dialects.families import PointwiseOp
from irgrad.dialects.kernel.loops import AccessOp, LaunchOp, LoopOp, StoreOp
from irgrad.dialects.specs import spec_of
from irgrad.engine.stored_sizes import StoredSize, load_size, store_size


@dataclass(frozen=True)
class KernelInfo:
    place: str | None
    summary: str
    checks: list[str | None]
    """The place of each op in the kernel that can fail."""
    ops: list[str]
    """Its pointwise ops by name, and each fold as `sum`, `max`, `min` or `dot`."""
    places: list[str]
    """Every line that has an op in it."""
    flops: StoredSize
    """One for each pointwise op or fold on floats, and two for a term of a product."""
    traffic: list[tuple[StoredSize, StoredSize]]
    """For each buffer its bytes, and the bytes of all accesses to it."""

    @classmethod
    def of(cls, launch: LaunchOp) -> Self:
        ops: list[str] = []
        flops: Size = 0
        accessed: dict[SSAValue, Size] = defaultdict(int)
        places = [describe_location(launch.location)]
        for op, times in _executions(launch):
            if isinstance(op, AccessOp):
                accessed[op.buffer] += times
            for name, operand in _arithmetic(op):
                ops.append(name)
                places.append(describe_location(op.location))
                if isinstance(op, LoopOp) and op.attrs["pairs"]:
                    flops += times * 4
                elif spec_of(operand.type).is_float:
                    flops += times * (2 if name == "dot" else 1)
        specs = ((spec_of(buffer.type), count) for buffer, count in accessed.items())
        return cls(
            places[0],
            _summarize(launch),
            [describe_location(check.location) for check in launch.checks],
            ops,
            list(dict.fromkeys(filter(None, places))),
            store_size(flops),
            [
                (store_size(x.count * x.dtype.itemsize), store_size(count * x.dtype.itemsize))
                for x, count in specs
            ],
        )

    def work(self, symbols: Mapping[str, int]) -> tuple[int, int]:
        """The operations of one launch, and its bytes, of which each counts at most once."""

        def resolve(size: StoredSize) -> int:
            known = extents.substitute(load_size(size), symbols)
            assert isinstance(known, int)
            return max(known, 0)

        return resolve(self.flops), sum(min(map(resolve, pair)) for pair in self.traffic)


@dataclass(frozen=True)
class LaunchLog:
    """The launches of one call, in order."""

    kernels: list[KernelInfo]
    symbols: list[str]
    rows: np.ndarray
    """The start and end in nanoseconds, the kernel's number, and the value of each symbol."""

    def seconds(self) -> list[float]:
        """The time in each kernel, over all its launches."""
        start, end, number = self.rows[:, :3].T
        return np.bincount(number, (end - start) / 1e9, len(self.kernels)).astype(float).tolist()


def _executions(launch: LaunchOp) -> Iterator[tuple[Operation, Size]]:
    """Each op, and how often it runs. A loop whose length varies counts as the middle one."""
    count = product(launch.attrs["space"])
    middle = {name: extents.floordiv(extent, 2) for name, extent in launch.axes.items()}
    for op in launch.body.ops:
        if isinstance(op, LoopOp):
            trips = count * product(extents.substitute(x, middle) for x in op.attrs["over"])
            if op.owning_store:  # only the part that owns a row does its work
                trips //= launch.attrs["space"][-1]
            yield from ((inner, trips) for inner in (*op.body.ops, op))
        else:
            yield op, count


def _arithmetic(op: Operation) -> list[tuple[str, SSAValue]]:
    """The name and one operand of each thing that `op` computes."""
    if isinstance(op, LoopOp):
        return [(combine, terms[0]) for combine, terms in op.folds()]
    if isinstance(op, StoreOp) and op.row is not None and op.attrs["combine"] != "set":
        return [(op.attrs["combine"], op.operands[1])]
    if isinstance(op, PointwiseOp) and not isinstance(op, IdentityOp):
        return [(op.name, op.operands[-1])]
    return []


def _summarize(launch: LaunchOp) -> str:
    """Such as `[128, 512] dot 784, 3 in, 1 out`."""
    folds = [
        f" {how} {product(loop.attrs['over'])}"
        for loop in launch.loops
        for how in loop.attrs["combine"]
    ]
    buffers = f"{len(launch.operands)} in, {len(launch.results)} out"
    return f"{list(launch.attrs['space'])}{''.join(folds)}, {buffers}"
