"""An optimizer's accumulators, under the keys that Paddle gives them in a state dict."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from irgrad.frontend.contents import array_of, set_all
from irgrad.frontend.tensor import Tensor

SCHEDULE = "LR_Scheduler"

Accumulators = dict[tuple[str, str], Any]
"""Tensors or arrays, by the name of their parameter and by their kind."""


def key_of(parameter: str, kind: str, optimizer: str | None) -> str:
    return f"{parameter}_{optimizer}_{kind}_0" if optimizer else f"{parameter}_{kind}_0"


def read_accumulators(
    state: Mapping[str, Any], parameters: Sequence[Tensor], optimizer: str | None
) -> Accumulators:
    """The inverse of `key_of`, whatever number a key ends in."""
    names, found = {parameter.name for parameter in parameters}, {}
    for key, value in state.items():
        stem = re.sub(r"_\d+$", "", key)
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
    set_all(("_".join(key), slot, _shaped_like(saved[key], slot)) for key, slot in own.items())


def _shaped_like(array: np.ndarray, slot: Tensor) -> np.ndarray:
    """Paddle keeps a single number as a vector."""
    return array.reshape(()) if array.size == 1 and not slot.ndim else array
