"""Every pass by name, and the named pipelines: flat lists of passes."""

import gc
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpecConvertible

from irgrad.codegen.cpu.emit_llvm import EmitLLVM
from irgrad.codegen.ptx.emit_ptx import EmitPTX
from irgrad.dialects import make_context
from irgrad.dialects.errors import IRError
from irgrad.dialects.plugins import load_plugins
from irgrad.dialects.verifier import is_converted
from irgrad.passes.autodiff import Autodiff
from irgrad.passes.average_gradients import AverageGradients
from irgrad.passes.decompose import Decompose
from irgrad.passes.eval_mode import EvalMode
from irgrad.passes.fuse import Fuse
from irgrad.passes.group_waves import GroupWaves
from irgrad.passes.hoist_invariants import HoistInvariants
from irgrad.passes.inline import Inline
from irgrad.passes.join_pads import JoinPads
from irgrad.passes.join_products import JoinProducts
from irgrad.passes.layout import Layout
from irgrad.passes.lift_parameters import LiftParameters
from irgrad.passes.mixed_precision import MixedPrecision
from irgrad.passes.name_sizes import NameSizes
from irgrad.passes.narrow_factors import NarrowFactors
from irgrad.passes.overlap_collectives import OverlapCollectives
from irgrad.passes.pack_weights import PackWeights
from irgrad.passes.pair_factors import PairFactors
from irgrad.passes.permute_contractions import PermuteContractions
from irgrad.passes.plan_memory import PlanMemory
from irgrad.passes.prune import Prune
from irgrad.passes.recompute import Recompute
from irgrad.passes.schedule import Schedule
from irgrad.passes.share_kernels import ShareKernels
from irgrad.passes.simplify import Simplify
from irgrad.passes.specialize import Specialize
from irgrad.passes.split_reductions import SplitReductions
from irgrad.passes.targets import GPUS
from irgrad.passes.to_linalg import ConvertToLinalg
from irgrad.passes.vectorize import Vectorize
from irgrad.passes.winograd import Winograd
from irgrad_runtime.forks import fork_safe_lock

PASSES: dict[str, type[ModulePass]] = {
    each.name: each
    for each in (
        Autodiff,
        Vectorize,
        Prune,
        EvalMode,
        MixedPrecision,
        Recompute,
        AverageGradients,
        Inline,
        Decompose,
        Specialize,
        NameSizes,
        Simplify,
        JoinPads,
        JoinProducts,
        Layout,
        PermuteContractions,
        NarrowFactors,
        PairFactors,
        HoistInvariants,
        Winograd,
        PackWeights,
        SplitReductions,
        OverlapCollectives,
        Fuse,
        Schedule,
        GroupWaves,
        PlanMemory,
        ShareKernels,
        EmitLLVM,
        EmitPTX,
        LiftParameters,
        ConvertToLinalg,
    )
}


@dataclass(frozen=True)
class Lower(ArgSpecConvertible):
    """Turns one function into scheduled kernels with a memory plan, and drops the others.

    func: The function to lower. By default, each.
    sizes: As for `specialize`.
    symbolic: As for `specialize`.
    target: The machine to lower for.
    merge: As for `fuse`.
    pack: Whether to run `pack-weights`, which may add a function. It is for a CPU.
    """

    name = "lower"
    func: str | None = None
    sizes: tuple[int, ...] = ()
    symbolic: bool = False
    target: str = "host"
    merge: bool = True
    pack: bool = False

    def passes(self) -> list[ModulePass]:
        """The pipeline's own steps, each after the passes that plugins put before it."""
        ahead: dict[str, list[ModulePass]] = {}
        for each in load_plugins():
            for name, added in each.plugin.before.items():
                if name not in _step_names():
                    raise IRError(
                        f"the plugin '{each.name}' adds passes before '{name}', "
                        f"but the steps are {', '.join(_step_names())}"
                    )
                ahead.setdefault(name, []).extend(added)
        return [each for step in self._steps() for each in (*ahead.pop(step.name, ()), step)]

    def _steps(self) -> list[ModulePass]:
        return [
            Inline(self.func),
            Decompose(keep=() if self.target in GPUS else ("core.cumsum",)),
            Specialize(None, self.sizes, self.symbolic),  # it simplifies as it goes
            JoinPads(),
            JoinProducts(),
            Layout(self.target),
            PermuteContractions(),
            NarrowFactors() if self.target in GPUS else PairFactors(self.target),
            Winograd(self.target),  # it packs filters anew, and needs its sums whole
            *([PackWeights(self.target)] if self.pack else []),  # once their order is settled
            HoistInvariants(),  # after layout, to take its copies of weights too
            SplitReductions(self.target),  # after layout, which orders the summed axes
            OverlapCollectives(),  # once the order of the ops is settled
            Fuse(self.target, self.merge),
            Schedule(self.target),
            *([GroupWaves()] if self.target in GPUS else []),
            PlanMemory(),  # late, since all before it may treat values as immutable
            *([] if self.target in GPUS else [ShareKernels()]),
        ]


@dataclass(frozen=True)
class Compile(Lower):
    """`lower`, and then the target's code generator. It takes the same options."""

    name = "compile"

    def _steps(self) -> list[ModulePass]:
        emit = EmitPTX if self.target in GPUS else EmitLLVM
        return [*super()._steps(), emit(self.target)]


PIPELINES: dict[str, type[Lower]] = {each.name: each for each in (Lower, Compile)}


def _step_names() -> Collection[str]:
    """The steps of a compilation for any target."""
    pipelines = (Compile(target=target, pack=True) for target in ("host", *GPUS))
    return dict.fromkeys(step.name for pipeline in pipelines for step in pipeline._steps())


def known_passes() -> dict[str, type[ModulePass]]:
    """`PASSES`, and those of the plugins."""
    known = dict(PASSES)
    for each in load_plugins():
        for added in each.plugin.passes:
            if added.name in known or added.name in PIPELINES:
                message = f"adds a pass '{added.name}', but that name is taken"
                raise IRError(f"the plugin '{each.name}' {message}")
            known[added.name] = added
    return known


@contextmanager
def without_collecting() -> Iterator[None]:
    """Compiling makes many objects and frees few, so the garbage collector would only slow it."""
    with fork_safe_lock():  # a child would never collect again
        was_collecting = gc.isenabled()
        try:
            gc.disable()
            yield
        finally:
            if was_collecting:
                gc.enable()


@without_collecting()
def run_passes(module: ModuleOp, passes: Iterable[ModulePass]) -> None:
    context = make_context()
    for each in passes:
        if is_converted(module):
            raise IRError(f"{each.name} cannot follow convert-to-linalg, which must come last")
        each.apply(context, module)
