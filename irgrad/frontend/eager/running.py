"""Runs a trace: in the interpreter while it is new, and as one compiled step once it recurs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from irgrad.dialects.errors import IRError, describe_location
from irgrad.engine.compiler import CompiledFunction
from irgrad.engine.interpreter import run_block
from irgrad.frontend.eager.interpreting import interpret_calls
from irgrad.frontend.eager.step import Step
from irgrad.frontend.eager.template import Template
from irgrad.frontend.mode import process
from irgrad.frontend.static_recorder import module_of
from irgrad.frontend.watching import run_watched, watchers

if TYPE_CHECKING:
    from irgrad.frontend.eager.trace import Slot

MAX_STEPS = 256
MAX_SIGHTINGS = 1 << 16
MAX_PATIENCE = 32
"""The most times that one trace is interpreted."""

_steps: dict[tuple, Step] = {}
_sightings: Counter[int] = Counter()
_variants: Counter[int] = Counter()
"""How many traces have been compiled that end at one line of the user's."""


def run(calls: list[tuple], arrays: list[np.ndarray], slots: list[Slot | None]) -> None:
    """Settles `slots`, in which None stands for a result that nothing needs.

    It empties `calls` and `arrays` when it is done, even if it then raises.
    """
    key = tuple(calls), tuple([slot is None for slot in slots])
    if (step := _steps.get(key) or _compiled_if_due(key, arrays)) is not None:
        try:
            if watchers:
                return run_watched("compiled trace", partial(step.run, calls, arrays, slots))
            return step.run(calls, arrays, slots)
        except (IRError, MemoryError):
            pass  # nothing has changed, and the interpreter can tell what is still sound
    run_watched("interpreted trace", lambda _: interpret_calls(calls, arrays, slots))


def _compiled_if_due(key: tuple, arrays: Sequence[np.ndarray]) -> Step | None:
    """Code whose traces keep differing has to show more repeats of each."""
    calls, is_dead = key
    if all(is_dead):
        return None
    if len(_sightings) >= MAX_SIGHTINGS:
        _sightings.clear()
        _variants.clear()
    digest, line = hash(key), id(calls[-1][0].location)
    _sightings[digest] += 1
    if _sightings[digest] <= min(2 ** max(_variants[line] - 3, 0), MAX_PATIENCE):
        return None
    _variants[line] += 1
    if len(_steps) >= MAX_STEPS:
        _steps.pop(next(iter(_steps)), None)
    _steps[key] = step = Step(calls, arrays, is_dead)
    return step


def require_finite(template: Template, results: Iterable[np.ndarray]) -> None:
    if not all(np.isfinite(y).all() for y in results):
        place = describe_location(template.location) or "a sum of gradients"
        raise FloatingPointError(f"{place}: FLAGS_check_nan_inf: this gives NaN or infinity")


def run_alone(template: Template, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Runs one call at once."""
    if template.runner is None or process.checks_finite:
        results = [np.array(y, order="C") for y in run_block(template.block, arrays)]
        if process.checks_finite:
            require_finite(template, results)
        template.runner = template.runner or False
        return results
    template.runner = template.runner or CompiledFunction(module_of(template.function))
    return run_watched("compiled call", partial(template.runner.run, arrays, ()))
