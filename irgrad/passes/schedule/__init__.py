"""The `schedule` pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from irgrad.dialects.kernel import LaunchOp
from irgrad.passes.rewriting import FunctionPass
from irgrad.passes.schedule.tiles import choose_tiles, has_register_tile
from irgrad.passes.schedule.vectors import choose_vectors
from irgrad.passes.targets import find_target


@dataclass(frozen=True)
class Schedule(FunctionPass):
    """Writes on each kernel how a machine is to run it: its vector axes, register tile and tasks.

    Every choice comes from a cost model of the target and the kernel's own shape. None depends on
    the number of threads.

    target: The machine to schedule for.
    """

    name = "schedule"
    target: str = "host"

    def apply_to(self, function: FuncOp) -> None:
        target = find_target(self.target)
        for op in function.body.block.ops:
            if isinstance(op, LaunchOp):
                choose = choose_tiles if has_register_tile(op) else choose_vectors
                kept = {name: op.attrs[name] for name in ("space", "places")}
                op.attrs = op.defaults | kept | choose(op, target)
