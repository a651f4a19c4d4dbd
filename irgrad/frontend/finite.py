"""Runs a program under `FLAGS_check_nan_inf`."""

import numpy as np

from irgrad.engine.interpreter import interpret
from irgrad.frontend.blame import Blame, badness_of
from irgrad.frontend.plan import Plan
from irgrad.frontend.scope import Scope


def run_checked(plan: Plan, inputs: list[np.ndarray], scope: Scope) -> list[np.ndarray]:
    """Runs op by op. If it raises, no parameter has changed."""
    values = dict(zip(plan.reads, scope.storage(plan.reads), strict=True))
    results = interpret(plan.module, inputs, values, inspect=Blame())
    written = {name: values[name] for name in plan.writes}
    named = [*zip(plan.fetched, results, strict=True), *written.items()]
    if bad := list(dict.fromkeys(name for name, x in named if badness_of([x]))):
        raise FloatingPointError(
            f"FLAGS_check_nan_inf: {bad} get NaN or infinity from an input, a parameter or a "
            "constant"
        )
    scope.write_each(written)
    return results
