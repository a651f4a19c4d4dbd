"""Makes the kernels of a block agree on whether they run on several threads.

A kernel that differs from its neighbours must fetch half of their rows from another core's cache,
and they must fetch them back. That can take longer than its own work.
"""

import math
from collections.abc import Sequence

from irgrad.dialects.extents import ceildiv, product
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.specs import spec_of
from irgrad.passes.estimates import typical

MANY_TASKS = 4
BYTES_WORTH_A_LAUNCH = 64 * 1024


def agree_on_threads(launches: Sequence[LaunchOp]) -> None:
    """Those whose sizes are known only at run time stay as they are."""
    tasks = {op: product(map(ceildiv, op.attrs["space"], op.attrs["block"])) for op in launches}
    known = {op: count for op, count in tasks.items() if isinstance(count, int) and _is_free(op)}
    if sum(count for count in map(typical, tasks.values()) if count >= MANY_TASKS) >= len(launches):
        for op, count in known.items():
            if count == 1 and _bytes_touched(op) >= BYTES_WORTH_A_LAUNCH:
                _halve(op)
    elif len(launches) >= MANY_TASKS and all(count in (0, 1, 2) for count in tasks.values()):
        for op, count in known.items():
            if count == 2:
                blocks = zip(op.attrs["space"], op.attrs["block"], strict=True)
                op.attrs["block"] = tuple(ceildiv(extent, size) * size for extent, size in blocks)


def _is_free(launch: LaunchOp) -> bool:
    """Whether any block will do, since no scratch depends on it."""
    is_known = all(isinstance(extent, int) for extent in launch.attrs["space"])
    return (
        is_known
        and not launch.attrs["depth"]
        and not any(loop.attrs["slides"] for loop in launch.loops)
    )


def _bytes_touched(launch: LaunchOp) -> int:
    lengths = (typical(product(loop.attrs["over"])) for loop in launch.loops)
    most = math.prod(launch.attrs["space"]) * max(lengths, default=1)
    specs = (spec_of(op.buffer.type) for op in launch.accesses())
    return sum(min(typical(spec.count), most) * spec.dtype.itemsize for spec in specs)


def _halve(launch: LaunchOp) -> None:
    """Along the outermost axis, as its neighbours are cut."""
    if not launch.axes:
        return
    (name, extent), *_ = launch.axes.items()
    lanes = launch.attrs["lanes"] if name in launch.attrs["vector"] else 1
    step = launch.attrs["tile"][0] if launch.attrs["tile"] else lanes
    launch.attrs["block"] = (ceildiv(extent, 2 * step) * step, *launch.attrs["block"][1:])
