"""A program together with the choices of how to compile it."""

from dataclasses import dataclass
from typing import Any

from irgrad.engine.kernel_info import KernelInfo
from irgrad.frontend.plan import Plan, fetches_of
from irgrad.frontend.program import Program, require_program
from irgrad.frontend.static_recorder import ProgramError


@dataclass(slots=True)
class BuildStrategy:
    """Without `enable_auto_fusion`, each op that computes runs as a kernel of its own."""

    enable_auto_fusion: bool = True


class CompiledProgram:
    """Stands for a program in `Executor.run`, and sees every later edit of it."""

    def __init__(
        self, program_or_graph: Program, build_strategy: BuildStrategy | None = None
    ) -> None:
        require_program(program_or_graph)
        if not isinstance(build_strategy, BuildStrategy | None):
            raise TypeError(f"expected a BuildStrategy, but got {type(build_strategy).__name__}")
        self.recorder = program_or_graph.recorder
        self.build_strategy = build_strategy or BuildStrategy()

    @property
    def fuses(self) -> bool:
        return bool(self.build_strategy.enable_auto_fusion)

    def fusion_groups(self, fetch_list: Any = None) -> list[KernelInfo]:
        """The kernels that hold several ops, each with its `ops`, `places` and `summary`.

        They are those of the code that a run has compiled for `fetch_list`, by default the newest.
        """
        wanted = None if fetch_list is None else fetches_of(self.recorder, fetch_list)
        for plan in reversed(self.recorder.plans.values()):
            if not (isinstance(plan, Plan) and plan.fuses == self.fuses and plan.kernels):
                continue
            if wanted is None or plan.fetched == [self.recorder.find(x).name for x in wanted]:
                return [kernel for kernel in plan.kernels if len(kernel.ops) > 1]
        raise ProgramError(
            "fusion depends on the fetches and on the shapes that are fed: "
            "run the program, as it is now, before asking for its fusion groups"
        )
