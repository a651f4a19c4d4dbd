"""Runs a trace: in the interpreter while it is new, and as one compiled step once it recurs."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import partial
from operator import not_
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import find_function, return_of
from irgrad.dialects.specs import TensorSpec
from irgrad.engine.interpreter import interpret
from irgrad.frontend.blame import Blame, badness_of
from irgrad.frontend.eager.interpreting import interpret_calls
from irgrad.frontend.eager.step import PAYING_RUNS, Step, Steps
from irgrad.frontend.eager.template import Callee
from irgrad.frontend.mode import process
from irgrad.frontend.watching import run_watched, watchers

if TYPE_CHECKING:
    from irgrad.frontend.eager.trace import Slot

MAX_STEPS = 256
MAX_SIGHTINGS = 1 << 16
ELEMENTS_FOR_A_COMPILE = 200_000
"""The interpreter takes about as long over a result of this size as compiling its call does."""
HEAVY_ELEMENTS, FEWEST_HEAVY_OPS = 500_000, 32
"""In the mean result of a trace that is compiled at first sight, and its least number of ops."""

_steps: dict[tuple, Steps] = {}
_sightings: Counter[int] = Counter()
_recent: defaultdict[int, deque[ref[Steps]]] = defaultdict(partial(deque, maxlen=8))
"""The traces that were last compiled, by the user's line that they begin at."""
_met: deque[tuple[int, list[ref[np.ndarray]]]] = deque(maxlen=64)
"""The hashes of the traces that were last interpreted, and their arrays."""


def run(calls: list[tuple], arrays: list[np.ndarray], slots: list[Slot | None]) -> None:
    """Settles `slots`, in which None stands for a result that nothing needs.

    It empties `calls` and `arrays` when it is done, even if it then raises.
    """
    key = tuple(calls), tuple(map(not_, slots))
    if (steps := _steps.get(key) or _compiled_if_due(key, arrays)) is not None:
        try:
            step = steps.for_arrays(arrays)
            if watchers:
                return run_watched("compiled trace", partial(step.run, calls, arrays, slots))
            return step.run(calls, arrays, slots)
        except (IRError, MemoryError):
            pass  # nothing has changed, and the interpreter can tell what is still sound
    run_watched("interpreted trace", lambda _: interpret_calls(calls, arrays, slots))


def _compiled_if_due(key: tuple, arrays: list[np.ndarray]) -> Steps | None:
    calls, is_dead = key
    if all(is_dead):
        return None
    if len(_sightings) >= MAX_SIGHTINGS:
        _sightings.clear()
        _recent.clear()
    _sightings[digest := hash(key)] += 1
    line = next((id(call[0].location) for call in calls if call[0].location), 0)
    if _sightings[digest] <= _patience(calls, _recent[line]) and not _is_heavy(calls, arrays):
        _met.appendleft((digest, list(map(ref, arrays))))
        return None
    earlier = next((refs for seen, refs in list(_met) if seen == digest), [])
    if len(_steps) >= MAX_STEPS:
        _steps.pop(next(iter(_steps)), None)
    _steps[key] = steps = Steps(calls, is_dead, Step, earlier)
    _recent[line].append(ref(steps))
    return steps


def _patience(calls: Sequence[tuple], recent: Iterable[ref[Steps]]) -> int:
    """How often to interpret a trace. It counts, and takes no times, so that runs repeat exactly.

    Code whose compiled traces have seldom come again must show more repeats, unless its tensors are
    so large that interpreting costs as much as compiling.
    """
    wasted = sum((steps := each()) is None or steps.runs < PAYING_RUNS for each in recent)
    elements = sum(spec.count for call in calls for spec in call[0].fixed_results or ())
    return min(2 ** max(wasted - 3, 0), 1 + len(calls) * ELEMENTS_FOR_A_COMPILE // (elements + 1))


def _is_heavy(calls: Sequence[tuple], arrays: Sequence[np.ndarray]) -> bool:
    """Whether even one run takes longer in the interpreter, as a network does on a large batch."""
    ops = sum(call[0].op_count for call in calls)
    if ops < FEWEST_HEAVY_OPS:
        return False
    elements = sum(
        callee.count_elements([arrays[~at].shape if at < 0 else None for at in places])
        for callee, *places in calls
    )
    return elements > ops * HEAVY_ELEMENTS


def require_finite(callee: Callee, operands: Sequence[Any], results: Iterable[Any]) -> None:
    """Raises if the call has made a NaN or an infinity, and has not just passed one on."""
    if badness_of(list(map(np.asarray, results))):
        arrays = list(map(np.asarray, operands))
        module = callee.as_module(tuple(map(TensorSpec.of, arrays)))
        for result in return_of(find_function(module)).operands:
            result.name_hint = "result"  # which marks a tensor of the user's
        interpret(module, arrays, inspect=Blame())


def run_alone(callee: Callee, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Runs one call at once."""
    if compiled := callee.compiled():
        results = run_watched("compiled call", partial(compiled.run, arrays, ()))
    else:
        results = [np.array(y, order="C") for y in callee.evaluate(arrays)]
    if process.checks_finite:
        require_finite(callee, arrays, results)
    return results
