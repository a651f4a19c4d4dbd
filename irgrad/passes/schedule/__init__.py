"""The `schedule` pass."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.op import Attrs, structure_of
from irgrad.passes.rewriting import FunctionPass
from irgrad.passes.schedule.panels import choose_panels, has_panels
from irgrad.passes.schedule.teams import choose_teams
from irgrad.passes.schedule.threads import agree_on_threads
from irgrad.passes.schedule.tiles import choose_tiles, has_register_tile
from irgrad.passes.schedule.vectors import choose_vectors
from irgrad.passes.schedule.winograd import Convolution, choose_winograd
from irgrad.passes.targets import GPUS, Gpu, Target, find_target


@dataclass(frozen=True)
class Schedule(FunctionPass):
    """Writes on each kernel how a machine is to run it: its vector axes, register tile and tasks.

    Every choice comes from a cost model of the target and the kernel's own shape. None depends on
    the number of threads. For a GPU it writes how blocks and their threads share the kernel.

    target: The machine to schedule for.
    """

    name = "schedule"
    target: str = "host"

    def apply_to(self, function: FuncOp) -> None:
        if self.target in GPUS:
            _schedule_for_gpu(function, GPUS[self.target])
            return
        target = find_target(self.target)
        chosen: dict[tuple, Attrs] = {}
        blocks: dict[object, list[LaunchOp]] = defaultdict(list)
        for op in function.walk():
            if isinstance(op, LaunchOp):
                kept = {name: op.attrs[name] for name in ("space", "inherits", "places", "offsets")}
                if (key := structure_of(op)) not in chosen:
                    chosen[key] = _choose(op, target)
                op.attrs = op.defaults | kept | chosen[key]
                blocks[op.parent].append(op)
        for launches in blocks.values():
            agree_on_threads(launches)


def _choose(launch: LaunchOp, target: Target) -> Attrs:
    if convolution := Convolution.in_kernel(launch):
        return choose_winograd(launch, convolution, target)
    return (choose_tiles if has_register_tile(launch) else choose_vectors)(launch, target)


def _schedule_for_gpu(function: FuncOp, gpu: Gpu) -> None:
    for op in function.walk():
        if isinstance(op, LaunchOp):
            choose = choose_panels if has_panels(op) else choose_teams
            op.attrs = (
                op.defaults
                | {name: op.attrs[name] for name in ("space", "inherits")}
                | choose(op, gpu)
            )
