"""Runs static programs."""

from functools import partial
from typing import Any

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.frontend.arguments import reject
from irgrad.frontend.compiled_program import CompiledProgram
from irgrad.frontend.feeds import checked_feed, with_lasting, with_supplied
from irgrad.frontend.finite import run_checked
from irgrad.frontend.lod_tensor import LoDTensor
from irgrad.frontend.mode import process
from irgrad.frontend.places import Place, gpu_of, to_place
from irgrad.frontend.plan import Plan, fetches_of
from irgrad.frontend.program import Program, default_main_program, require_program
from irgrad.frontend.ragged import find_offsets
from irgrad.frontend.scope import Scope, global_scope
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.watching import run_watched, watchers
from irgrad_runtime.cuda.driver import Device


class Executor:
    """Runs programs on one device."""

    def __init__(self, place: Place | str | None = None) -> None:
        self.place = to_place(place)
        self._gpu = gpu_of(self.place)

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Any = None,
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
            key = (self._gpu, program.fuses, *fetch_list) if type(fetch_list) is list else None
            plan = program.recorder.plans[key]
        except (KeyError, TypeError, AttributeError):
            plan = _plan_for(program, fetch_list, self._gpu)
        if scope is None:
            scope = global_scope()
        if plan.lasting:
            feed, kept = with_lasting(feed, plan.lasting, plan.feeds, scope)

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
            feed = with_supplied(feed, plan.inputs, plan.feeds)
            inputs = checked_feed(feed, plan.feeds, plan.declared)
        if plan.draws:
            random_state = program.recorder.reserve_draws()
            if plan.random_position is not None:
                inputs.insert(plan.random_position, random_state)

        for setting in plan.settings:
            if setting.source is not None:
                scope.write(setting.name, np.array(float(setting.source())))
        version, state = plan.binding
        try:
            if process.checks_finite:
                results = run_checked(plan, inputs, scope)
            elif watchers:
                results = run_watched("Executor.run", partial(plan.run_unbound, inputs, scope))
            elif version is scope.version:
                results = plan.run(inputs, state)
            else:
                results = plan.run_unbound(inputs, scope)
        except IRError:
            checked_feed(feed, plan.feeds, plan.declared)
            raise
        if plan.lasting:
            for name in kept.keys() - plan.writes:
                scope.write(name, kept[name])
        return results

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
    return program.recorder, fetches_of(program.recorder, fetch_list)


def _plan_for(program: Program | CompiledProgram, fetch_list: Any, gpu: Device | None) -> Plan:
    recorder, fetches = _fetches(program, fetch_list)
    if (key := (gpu, program.fuses, *fetches)) not in recorder.plans:
        recorder.plans[key] = Plan(recorder, fetches, gpu, program.fuses)
    return recorder.plans[key]
