"""Runs static programs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import parameters_of
from irgrad.dialects.state import ParameterOp
from irgrad.engine.compiler import CompiledFunction
from irgrad.engine.interpreter import interpret
from irgrad.frontend.arguments import as_list, reject
from irgrad.frontend.copying import export, input_names
from irgrad.frontend.feeds import checked_feed
from irgrad.frontend.generator import reserve_draws
from irgrad.frontend.lod_tensor import LoDTensor
from irgrad.frontend.places import Place, gpu_of, to_place
from irgrad.frontend.program import Program, default_main_program, require_program
from irgrad.frontend.ragged import find_offsets
from irgrad.frontend.scope import Scope, global_scope
from irgrad.frontend.static_recorder import RANDOM_STATE, StaticRecorder, module_of
from irgrad.frontend.tensor import Tensor
from irgrad_runtime.cuda.driver import Device


class CompiledProgram:
    """Stands for a program in `Executor.run`, which compiles every program anyway."""

    def __init__(self, program_or_graph: Program, build_strategy: Any = None) -> None:
        require_program(program_or_graph)
        reject(build_strategy=build_strategy)
        self.recorder = program_or_graph.recorder


class _Plan:
    """A program cut down to one list of fetches, and ready to run on `gpu` or on the host."""

    def __init__(
        self, recorder: StaticRecorder, fetches: Sequence[Tensor | str], gpu: Device | None
    ) -> None:
        self.gpu = gpu
        function = export(recorder, fetches)
        names = input_names(function)
        self.feeds = {name: recorder.find(name).spec for name in names if name != RANDOM_STATE}
        self.declared = dict.fromkeys(
            n for n in input_names(recorder.function) if n != RANDOM_STATE
        )
        self.draws = recorder.draws
        self.random_position = names.index(RANDOM_STATE) if RANDOM_STATE in names else None
        self.parameters = parameters_of(function)
        ops = function.body.block.ops
        self.reads = {
            op.attrs["parameter_name"]: op.spec for op in ops if isinstance(op, ParameterOp)
        }
        self.binding: tuple[object, tuple] = (None, ())
        """The version of the scope that was last used, and its buffers."""

        # Initializers run once, and must give the same weights on every target.
        module = module_of(function)
        self.is_interpreted = recorder.is_startup or not (fetches or self.parameters)
        self.run_by_name: Any = partial(interpret, module)
        if not self.is_interpreted:
            where = ("cuda", gpu.number) if gpu else ("host", 0)
            self.run_by_name = compiled = CompiledFunction(module, None, *where)
            self.run, self.parameters = compiled.run, compiled.parameters

    def run_unbound(self, inputs: list[np.ndarray], scope: Scope) -> list[np.ndarray]:
        """Runs in a scope whose buffers are not at hand, and keeps them for the next run."""
        if not self.is_interpreted and all(name in scope for name in self.parameters):
            state = scope.storage(self.parameters, self.gpu)
            self.binding = scope.version, state
            return self.run(inputs, state)
        values = dict(zip(self.reads, scope.storage(self.reads), strict=True))
        results = self.run_by_name(inputs, values)
        for name, array in values.items():
            scope.write(name, array)
        return results


class Executor:
    """Runs programs on one device."""

    def __init__(self, place: Place | str | None = None) -> None:
        self.place = to_place(place)
        self._gpu = gpu_of(self.place)

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """Runs `program` once, and returns a fresh array for each tensor or name in `fetch_list`.

        Only the fetches and the parameter updates are computed, so `feed` needs only their inputs.
        A run that raises changes no parameter. Compiled code is always cached.
        Without `return_numpy`, each result is a `LoDTensor`, which also has any offsets.
        """
        # This is the hot path of a training loop. Each check here only leads off it.
        if program is None:
            program = default_main_program()
        if use_prune or not return_numpy:
            reject(use_prune=use_prune)
            return self._run_for_tensors(program, feed, fetch_list, scope)
        if feed is None:
            feed = {}
        try:
            key = (self._gpu, *fetch_list) if type(fetch_list) is list else None
            plan = program.recorder.plans[key]
        except (KeyError, TypeError, AttributeError):
            plan = _plan_for(program, fetch_list, self._gpu)

        inputs = []
        try:
            for name in plan.feeds:
                if type(array := feed[name]) is np.ndarray:
                    inputs.append(array)
        except (KeyError, TypeError):
            pass
        if len(inputs) != len(plan.feeds) or (
            len(feed) != len(inputs) and not plan.declared.keys() >= set(feed)
        ):
            inputs = checked_feed(feed, plan.feeds, plan.declared)
        if plan.draws:
            random_state = reserve_draws(plan.draws)
            if plan.random_position is not None:
                inputs.insert(plan.random_position, random_state)

        if scope is None:
            scope = global_scope()
        version, state = plan.binding
        try:
            if version is scope.version:
                return plan.run(inputs, state)
            return plan.run_unbound(inputs, scope)
        except IRError:
            checked_feed(feed, plan.feeds, plan.declared)
            raise

    def _run_for_tensors(
        self, program: Program | CompiledProgram, feed: Any, fetch_list: Any, scope: Scope | None
    ) -> list[LoDTensor]:
        recorder, fetches = _fetches(program, fetch_list)
        if (key := (LoDTensor, *fetches)) not in recorder.plans:
            found = (find_offsets(recorder, recorder.current(fetch)) for fetch in fetches)
            recorder.plans[key] = [each and recorder.handle(each).name for each in found]
        offsets = recorder.plans[key]
        arrays = self.run(program, feed, [*fetches, *filter(None, offsets)], scope=scope)
        extra = iter(arrays[len(fetches) :])
        return [
            LoDTensor(x, name and next(extra)) for x, name in zip(arrays, offsets, strict=False)
        ]

    def close(self) -> None:
        """Does nothing: programs own their compiled code, and scopes their values."""


def _fetches(
    program: Program | CompiledProgram, fetch_list: Any
) -> tuple[StaticRecorder, tuple[Tensor | str, ...]]:
    if not isinstance(program, CompiledProgram):
        require_program(program)
    recorder, fetches = program.recorder, tuple(_flattened(fetch_list))
    for fetch in fetches:
        recorder.find(fetch)
    return recorder, fetches


def _plan_for(program: Program | CompiledProgram, fetch_list: Any, gpu: Device | None) -> _Plan:
    recorder, fetches = _fetches(program, fetch_list)
    if (key := (gpu, *fetches)) not in recorder.plans:
        recorder.plans[key] = _Plan(recorder, fetches, gpu)
    return recorder.plans[key]


def _flattened(fetch_list: Any) -> Iterator[Tensor | str]:
    for item in as_list(fetch_list):
        if isinstance(item, list | tuple):
            yield from _flattened(item)
        else:
            yield item
