"""An optimizer's accumulators, under the keys that Paddle gives them in a state dict."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from irgrad.dialects.specs import HALVES
from irgrad.frontend.contents import array_of, set_all
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.tensor import Tensor

SCHEDULE, _MASTERS = "LR_Scheduler", "master_weights"
MASTER = "fp32_master"
"""The kind of accumulator that is a parameter's copy in float32."""

Accumulators = dict[tuple[str, str], Any]
"""Tensors or arrays, by the name of their parameter and by their kind."""


def to_state(accumulators: Accumulators, optimizer: str | None) -> dict[str, Any]:
    """Snapshots, which later steps do not change."""
    state: dict[str, Any] = {}
    for (parameter, kind), slot in accumulators.items():
        snapshot = tensor_of(slot._slot)
        owner = f"{parameter}_{MASTER}_0" if (parameter, MASTER) in accumulators else parameter
        if kind == MASTER:
            snapshot.name = owner
            state.setdefault(_MASTERS, {})[parameter] = snapshot
        else:
            snapshot.name = "_".join(filter(None, (owner, optimizer, kind, "0")))
            state[snapshot.name] = snapshot
    return state


def from_state(
    state: Mapping[str, Any], parameters: Sequence[Tensor], optimizer: str | None
) -> Accumulators:
    """The inverse of `to_state`, whatever numbers the keys have."""
    names, entries = {parameter.name for parameter in parameters}, dict(state)
    found = {(name, MASTER): array_of(x) for name, x in entries.pop(_MASTERS, {}).items()}
    for key, value in entries.items():
        stem = re.sub(rf"_{MASTER}_\d+|_\d+$", "", key)
        starts = [stem[:at] for at, letter in enumerate(stem) if letter == "_"]
        if not (owners := [start for start in starts if start in names]):
            raise ValueError(
                f"'{key}' belongs to none of this optimizer's parameters. They are matched by "
                "name, so a second build in one process needs utils.unique_name.guard()"
            )
        kind = stem[len(owners[-1]) + 1 :].removeprefix(f"{optimizer}_" if optimizer else "")
        found[owners[-1], kind] = array_of(value)
    return found


def fill_accumulators(own: Accumulators, saved: Accumulators) -> None:
    """Gives each of `own` its saved value, or raises and changes none."""
    for problem, keys in [
        ("lacks", own.keys() - saved.keys()),
        (
            "is of another kind of optimizer, or has other options: it has",
            saved.keys() - own.keys(),
        ),
    ]:
        if keys:
            raise ValueError(f"the state {problem} {['_'.join(key) for key in sorted(keys)]}")
    set_all(("_".join(key), slot, _adapted(saved[key], slot)) for key, slot in own.items())


def _adapted(array: np.ndarray, slot: Tensor) -> np.ndarray:
    """Paddle keeps a single number as a vector, and some accumulators in half precision."""
    array = array.astype(slot.dtype) if array.dtype in HALVES else array
    return array.reshape(()) if array.size == 1 and not slot.ndim else array
