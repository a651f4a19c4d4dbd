"""Lets the profiler see runs. With no watcher, a compiled step never comes here."""

from collections.abc import Callable
from functools import partial
from typing import Any

from irgrad.engine.kernel_info import LaunchLog

Run = Callable[[list[LaunchLog] | None], Any]
"""Makes the run. Given a list, it also times the kernels and puts the times there."""
Watcher = Callable[[str, Run, list[LaunchLog] | None], Any]
"""Gets a run's name, and calls the run once, with the last argument or a list of its own."""

watchers: list[Watcher] = []


def run_watched(name: str, run: Run) -> Any:
    for watcher in tuple(watchers):
        run = partial(watcher, name, run)
    return run(None)
