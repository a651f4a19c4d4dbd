"""Runs a trace: in the interpreter while it is new, and as one compiled step once it recurs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from irgrad.dialects.callers import caller_location
from irgrad.dialects.errors import IRError, describe_location
from irgrad.engine.compiler import CompiledFunction
from irgrad.frontend.eager.interpreting import interpret_calls
from irgrad.frontend.eager.step import Step, Steps
from irgrad.frontend.eager.template import Callee, Template
from irgrad.frontend.mode import process
from irgrad.frontend.static_recorder import module_of
from irgrad.frontend.watching import run_watched, watchers

if TYPE_CHECKING:
    from irgrad.frontend.eager.trace import Slot

MAX_STEPS = 256
MAX_SIGHTINGS = 1 << 16
MAX_PATIENCE = 32
"""The most times that one trace is interpreted."""

_steps: dict[tuple, Steps] = {}
_sightings: Counter[int] = Counter()
_variants: Counter[int] = Counter()
"""How many traces have been compiled that begin at one line of the user's."""


def run(calls: list[tuple], arrays: list[np.ndarray], slots: list[Slot | None]) -> None:
    """Settles `slots`, in which None stands for a result that nothing needs.

    It empties `calls` and `arrays` when it is done, even if it then raises.
    """
    key = tuple(calls), tuple([slot is None for slot in slots])
    if (steps := _steps.get(key) or _compiled_if_due(key)) is not None:
        try:
            step = steps.for_arrays(arrays)
            if watchers:
                return run_watched("compiled trace", partial(step.run, calls, arrays, slots))
            return step.run(calls, arrays, slots)
        except (IRError, MemoryError):
            pass  # nothing has changed, and the interpreter can tell what is still sound
    run_watched("interpreted trace", lambda _: interpret_calls(calls, arrays, slots))


def _compiled_if_due(key: tuple) -> Steps | None:
    """Code whose traces keep differing has to show more repeats of each."""
    calls, is_dead = key
    if all(is_dead):
        return None
    if len(_sightings) >= MAX_SIGHTINGS:
        _sightings.clear()
        _variants.clear()
    digest, line = hash(key), id(calls[0][0].location)
    _sightings[digest] += 1
    if _sightings[digest] <= min(2 ** max(_variants[line] - 3, 0), MAX_PATIENCE):
        return None
    _variants[line] += 1
    if len(_steps) >= MAX_STEPS:
        _steps.pop(next(iter(_steps)), None)
    _steps[key] = steps = Steps(calls, is_dead, Step)
    return steps


def require_finite(callee: Callee, results: Iterable[np.ndarray]) -> None:
    if not all(np.isfinite(y).all() for y in results):
        place = describe_location(callee.location or caller_location())
        raise FloatingPointError(f"{place}: FLAGS_check_nan_inf: this gives NaN or infinity")


def run_alone(callee: Callee, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Runs one call at once. It too is compiled only if it comes again."""
    if callee.runner is not None and not process.checks_finite:
        assert isinstance(callee, Template)
        callee.runner = callee.runner or CompiledFunction(module_of(callee.function))
        return run_watched("compiled call", partial(callee.runner.run, arrays, ()))
    results = [np.array(y, order="C") for y in callee.evaluate(arrays)]
    if process.checks_finite:
        require_finite(callee, results)
    callee.runner = callee.runner or False
    return results
