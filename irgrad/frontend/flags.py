"""The switches of the whole process."""

from collections.abc import Mapping, Sequence

import numpy as np

from irgrad.engine.compiler import allow_tf32
from irgrad.engine.kernel_info import LaunchLog
from irgrad.engine.machines import Accelerator
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.plan import Plan
from irgrad.frontend.scope import Scope
from irgrad.frontend.watching import Run, watchers

_CHECK = "FLAGS_check_nan_inf"
_ORDER = "FLAGS_sort_sum_gradient"
_TF32 = "FLAGS_allow_tf32"


def get_flags(flags: str | Sequence[str]) -> dict[str, bool]:
    """The value of each flag that is named."""
    values = {_CHECK: _check_finite in watchers, _ORDER: True, _TF32: Accelerator.allows_tf32}
    for name in as_list(flags):
        require_choice("a flag", name, values)
    return {name: values[name] for name in as_list(flags)}


def set_flags(flags: Mapping[str, bool]) -> None:
    """Sets all of `flags`, or raises and sets none."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"flags must be a dict, but is a {type(flags).__name__}")
    before = get_flags(list(flags))
    for name, value in flags.items():
        require_choice(name, value, (True, False))
    if not flags.get(_ORDER, True):
        raise NotImplementedError(f"{_ORDER} is always on: gradients are summed in a fixed order")
    if _TF32 in flags and flags[_TF32] != before[_TF32]:
        allow_tf32(flags[_TF32])
    if _CHECK in flags and flags[_CHECK] != before[_CHECK]:
        (watchers.append if flags[_CHECK] else watchers.remove)(_check_finite)


def _check_finite(
    plan: Plan, scope: Scope, run: Run, log: list[LaunchLog] | None
) -> list[np.ndarray]:
    """Raises if a run gives or stores a NaN or an infinity, and puts the parameters back."""
    before = {name: scope.read(name) for name in plan.writes if name in scope}
    results = run(log)
    written = ((name, scope.read(name)) for name in plan.writes)
    named = [*zip(plan.fetched, results, strict=True), *written]
    if bad := list(dict.fromkeys(name for name, x in named if not np.isfinite(x).all())):
        for name, array in before.items():
            scope.write(name, array)
        raise FloatingPointError(f"{_CHECK}: this run gives NaN or infinity in {bad}")
    return results
