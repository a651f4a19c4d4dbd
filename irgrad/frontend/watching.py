"""Lets the profiler and the debugging flags see runs. With no watcher, a run never comes here."""

from collections.abc import Callable
from functools import partial

import numpy as np

from irgrad.engine.kernel_info import LaunchLog
from irgrad.frontend.plan import Plan
from irgrad.frontend.scope import Scope

Run = Callable[[list[LaunchLog] | None], list[np.ndarray]]
"""Makes the run. Given a list, it also times the kernels and puts the times there."""
Watcher = Callable[[Plan, Scope, Run, list[LaunchLog] | None], list[np.ndarray]]
"""Calls the run exactly once, with the last argument or a list of its own."""

watchers: list[Watcher] = []


def run_watched(plan: Plan, inputs: list[np.ndarray], scope: Scope) -> list[np.ndarray]:
    run: Run = partial(plan.run_unbound, inputs, scope)
    for watcher in tuple(watchers):
        run = partial(watcher, plan, scope, run)
    return run(None)
