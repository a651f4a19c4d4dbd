"""Every pass by name, and the named pipelines: flat lists of passes."""

import gc
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpecConvertible

from irgrad.codegen.cpu.emit_llvm import EmitLLVM
from irgrad.codegen.ptx.emit_ptx import EmitPTX
from irgrad.dialects import make_context
from irgrad.passes.autodiff import Autodiff
from irgrad.passes.decompose import Decompose
from irgrad.passes.eval_mode import EvalMode
from irgrad.passes.fuse import Fuse
from irgrad.passes.group_waves import GroupWaves
from irgrad.passes.hoist_invariants import HoistInvariants
from irgrad.passes.inline import Inline
from irgrad.passes.layout import Layout
from irgrad.passes.plan_memory import PlanMemory
from irgrad.passes.prune import Prune
from irgrad.passes.schedule import Schedule
from irgrad.passes.simplify import Simplify
from irgrad.passes.specialize import Specialize
from irgrad.passes.split_reductions import SplitReductions
from irgrad.passes.targets import GPUS
from irgrad.passes.vectorize import Vectorize

PASSES: dict[str, type[ModulePass]] = {
    each.name: each
    for each in (
        Autodiff,
        Vectorize,
        Prune,
        EvalMode,
        Inline,
        Decompose,
        Specialize,
        Simplify,
        Layout,
        HoistInvariants,
        SplitReductions,
        Fuse,
        Schedule,
        GroupWaves,
        PlanMemory,
        EmitLLVM,
        EmitPTX,
    )
}


@dataclass(frozen=True)
class Lower(ArgSpecConvertible):
    """Turns one function into scheduled kernels with a memory plan, and drops the others.

    func: The function to lower. By default, each.
    sizes: As for `specialize`.
    symbolic: As for `specialize`.
    target: The machine to lower for.
    """

    name = "lower"
    func: str | None = None
    sizes: tuple[int, ...] = ()
    symbolic: bool = False
    target: str = "host"

    def passes(self) -> list[ModulePass]:
        return [
            Inline(self.func),
            Decompose(),
            Specialize(None, self.sizes, self.symbolic),  # it simplifies as it goes
            Layout(),
            HoistInvariants(),  # after layout, to take its copies of weights too
            SplitReductions(self.target),  # after layout, which orders the summed axes
            Fuse(self.target),
            Schedule(self.target),
            *([GroupWaves()] if self.target in GPUS else []),
            PlanMemory(),  # last, since all before it may treat values as immutable
        ]


@dataclass(frozen=True)
class Compile(Lower):
    """`lower`, and then the target's code generator. It takes the same options."""

    name = "compile"

    def passes(self) -> list[ModulePass]:
        emit = EmitPTX if self.target in GPUS else EmitLLVM
        return [*super().passes(), emit(self.target)]


PIPELINES: dict[str, type[Lower]] = {each.name: each for each in (Lower, Compile)}


def run_passes(module: ModuleOp, passes: Iterable[ModulePass]) -> None:
    context = make_context()
    was_collecting = gc.isenabled()
    gc.disable()  # passes make many objects and free few, so collecting would only slow them
    try:
        for each in passes:
            each.apply(context, module)
    finally:
        if was_collecting:
            gc.enable()
