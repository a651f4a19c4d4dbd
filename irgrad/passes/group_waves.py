"""The `group-waves` pass."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, groupby

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, BlockArgument, Operation

from irgrad.dialects.control import YieldOp
from irgrad.dialects.core import DenseOp
from irgrad.dialects.extents import Size, product
from irgrad.dialects.kernel import CodeOp, LaunchOp
from irgrad.dialects.state import ParameterOp, SetParameterOp
from irgrad.passes.estimates import typical
from irgrad.passes.plan_memory import can_fail
from irgrad.passes.preconditions import require_specialized
from irgrad.passes.rewriting import FunctionPass
from irgrad.passes.schedule.panels import panel_of, product_of
from irgrad.passes.schedule.teams import count_team_blocks

MAX_BUFFERS = 256
"""A wave's buffers are the arguments of one GPU kernel."""
MAX_SHARED_BLOCKS = 4096
"""A kernel with more blocks runs alone, so that another's registers do not limit it."""

_SOURCES = ParameterOp | DenseOp
_EXITS = SetParameterOp | CodeOp | ReturnOp | YieldOp


@dataclass(frozen=True)
class GroupWaves(FunctionPass):
    """Sorts kernels into waves, each of which a GPU runs as one launch.

    No kernel needs another of its wave, and each is in the first wave that it can be. A kernel
    that writes a parameter comes after those that read the old value, and after all that can fail.
    Wave 0 runs while the inputs are being copied in, so it reads none and checks no index.
    Kernels do not move past control flow, a host call or a size from data. A function that has
    those has no wave 0.
    """

    name = "group-waves"

    def apply_to(self, function: FuncOp) -> None:
        require_specialized(function, self.name)
        is_straight = all(isinstance(op, _SOURCES | LaunchOp | _EXITS) for op in function.body.ops)
        _group(function.body.block, count(0 if is_straight else 1), is_straight)


def _group(block: Block, numbers: Iterator[int], waits_for_inputs: bool) -> None:
    order: list[Operation] = [op for op in block.ops if isinstance(op, _SOURCES)]
    steps = (op for op in block.ops if not isinstance(op, _SOURCES | _EXITS))
    for _, run in groupby(steps, lambda op: isinstance(op, LaunchOp) or op):
        ops: list = list(run)
        if not isinstance(ops[0], LaunchOp):
            order += ops
            for region in ops[0].regions:
                _group(region.block, numbers, False)
            continue
        for wave, number in zip(_waves(_levels(ops, waits_for_inputs)), numbers, strict=False):
            for launch in wave:
                launch.attrs |= {"wave": number, "places": ()}  # a plan holds for one order only
            order += wave
    for op in [*order, *(op for op in block.ops if isinstance(op, _EXITS))]:
        op.detach()
        block.add_op(op)


def waves_in(launches: Iterable[LaunchOp]) -> list[list[LaunchOp]]:
    return [list(wave) for _, wave in groupby(launches, lambda op: op.attrs["wave"])]


def count_blocks(launch: LaunchOp) -> Size:
    """How many blocks of threads a kernel takes, once it is scheduled for a GPU."""
    if launch.attrs["panel"]:
        return panel_of(launch).count_blocks(*product_of(launch).sizes)
    return count_team_blocks(launch)


def _levels(launches: list[LaunchOp], waits_for_inputs: bool) -> dict[Operation, int]:
    levels: dict[Operation, int] = {}
    last_read: dict[str, int] = {}
    last_check = -1
    for launch in launches:
        needs_inputs = launch.checks or any(isinstance(x, BlockArgument) for x in launch.operands)
        earlier = [0 if waits_for_inputs and needs_inputs else -1]
        earlier += [levels.get(x.owner, -1) for x in launch.operands]  # type: ignore[arg-type]
        if launch.attrs["inherits"]:  # after the other readers, it can work in place
            earlier += [levels.get(use.operation, -1) for use in launch.operands[0].uses]
        for user in (use.operation for result in launch.results for use in result.uses):
            if isinstance(user, SetParameterOp):
                earlier += [last_check, last_read.get(user.attrs["parameter_name"], -1)]
        levels[launch] = level = max(earlier) + 1
        last_check = max(last_check, level) if can_fail(launch) else last_check
        for source in (x.owner for x in launch.operands):
            if isinstance(source, ParameterOp):
                name = source.attrs["parameter_name"]
                last_read[name] = max(last_read.get(name, -1), level)
    return levels


def _waves(levels: dict[Operation, int]) -> list[list[LaunchOp]]:
    by_level: list[list[LaunchOp]] = [[] for _ in range(max(levels.values(), default=0) + 1)]
    for launch, level in levels.items():
        assert isinstance(launch, LaunchOp)
        by_level[level].append(launch)
    waves: list[list[LaunchOp]] = []
    for launches in by_level:
        shared: list[LaunchOp] = []
        waves.append(shared)
        # Blocks start in order, so the slowest go first.
        for launch in sorted(launches, key=_serial_length, reverse=True):
            if not launch.attrs["panel"] and typical(count_blocks(launch)) > MAX_SHARED_BLOCKS:
                waves.append([launch])
                continue
            if shared and sum(len(op.body.args) for op in (*shared, launch)) > MAX_BUFFERS:
                waves.append(shared := [])
            shared.append(launch)
    return [waves[0], *filter(None, waves[1:])]


def _serial_length(launch: LaunchOp) -> int:
    """About how many terms one thread folds."""
    terms = sum(typical(product(loop.attrs["over"])) for loop in launch.loops)
    return (
        terms
        * (panel_of(launch).sums if launch.attrs["panel"] else 1)
        // max(launch.attrs["team"], 1)
    )
