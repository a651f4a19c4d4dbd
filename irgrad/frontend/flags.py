"""The switches of the whole process."""

from collections.abc import Mapping, Sequence

from irgrad.engine.compiler import allow_tf32
from irgrad.engine.machines import Accelerator
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.mode import process

_CHECK = "FLAGS_check_nan_inf"
_ORDER = "FLAGS_sort_sum_gradient"
_TF32 = "FLAGS_allow_tf32"


def get_flags(flags: str | Sequence[str]) -> dict[str, bool]:
    """The value of each flag that is named."""
    values = {_CHECK: process.checks_finite, _ORDER: True, _TF32: Accelerator.allows_tf32}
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
    process.checks_finite = bool(flags.get(_CHECK, process.checks_finite))
    process.has_detours = process.checks_finite or process.place_call is not None
