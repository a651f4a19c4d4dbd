"""The `share-kernels` pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from irgrad.dialects.extents import terms_of
from irgrad.dialects.kernel import AccessOp, LaunchOp
from irgrad.passes.rewriting import FunctionPass


@dataclass(frozen=True)
class ShareKernels(FunctionPass):
    """Moves the constant part of each operand's positions to the launch, as its `offsets`.

    The steps of an unrolled recurrence differ only in the slice that they read. They then have
    equal kernels, which are compiled once. It is for a CPU, and runs after `plan-memory`.
    """

    name = "share-kernels"

    def apply_to(self, function: FuncOp) -> None:
        for launch in function.walk():
            if isinstance(launch, LaunchOp) and not launch.attrs["offsets"]:
                _move_offsets(launch)


def _move_offsets(launch: LaunchOp) -> None:
    offsets = []
    for buffer in launch.body.args[: len(launch.operands)]:
        loads = [op for use in buffer.uses if isinstance(op := use.operation, AccessOp)]
        starts = (terms_of(load.attrs["at"]).get((), 0) for load in loads)
        offsets.append(offset := max(min(starts, default=0), 0))
        for load in loads if offset else ():
            load.attrs["at"] -= offset
    if any(offsets):
        launch.attrs["offsets"] = tuple(offsets)
