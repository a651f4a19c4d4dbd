"""Keeps the packed copies of weights between calls, for as long as the weights stay as they are.

Whatever writes a parameter's array in place must then call `outdate`.
"""

from collections.abc import Iterable, Sequence
from typing import Any, cast
from weakref import finalize

import numpy as np

from irgrad.engine.artifact import Artifact, load_spec
from irgrad.engine.stored_sizes import load_size
from irgrad_runtime.memory import aligned_empty
from irgrad_runtime.step import SHORT_STEP_BYTES, Extents, Step

Arrays = Sequence[np.ndarray]
MOST_PACKINGS = 2
"""Of one set of weights. Each costs their size again, and other input shapes may need their own."""

versions: dict[int, object] = {}
"""By the `id` of each array that has been packed, a token that a write replaces."""
_kept: dict[int, dict[bytes, tuple[list[object], list[np.ndarray]]]] = {}
"""By the `id` of the first weight and the packer's code: the weights' versions, and the copies."""


def outdate(arrays: Iterable[Any]) -> None:
    """Says that these arrays have been written."""
    for key in versions.keys() & map(id, arrays):
        versions[key] = object()


def _watch(array: np.ndarray) -> object:
    finalize(array, _forget, id(array))
    return versions.setdefault(id(array), object())


def _forget(key: int) -> None:
    versions.pop(key, None)
    _kept.pop(key, None)


class PackingStep:
    """A step whose last inputs are the results of a `packer`, which `pack-weights` has made.

    It is called without those, and with the packer's parameters after the step's own.
    """

    def __init__(self, step: Any, packer: Artifact) -> None:
        manifest, self._step, self._code = packer.manifest, step, packer.to_bytes()
        self._pack, self._count = Step(packer.code, packer.constants), len(manifest.parameters)
        results: list = [(spec.shape, spec.dtype) for spec in map(load_spec, manifest.results)]
        arena = cast(int, load_size(manifest.arena))
        self._extents = Extents(
            np.zeros(0, np.int64), arena, results, SHORT_STEP_BYTES, aligned_empty
        )

    def __call__(
        self, extents: Extents, inputs: Arrays, parameters: Arrays, made: list[Any] | None = None
    ) -> list[np.ndarray]:
        return self._step(extents, *self._with_packed(inputs, parameters), made)

    def run_timed(self, extents: Extents, inputs: Arrays, parameters: Arrays) -> Any:
        return self._step.run_timed(extents, *self._with_packed(inputs, parameters))

    def _with_packed(self, inputs: Arrays, parameters: Arrays) -> tuple[Arrays, Arrays]:
        own, weights = parameters[: -self._count], parameters[-self._count :]
        current = [versions.get(id(weight)) or _watch(weight) for weight in weights]
        kept = _kept.setdefault(id(weights[0]), {})
        seen, packed = kept.get(self._code, (None, []))
        if seen != current:
            del packed  # the old copies go first
            kept.pop(self._code, None)
            for code in [*kept][: 1 - MOST_PACKINGS]:
                kept.pop(code, None)
            packed = self._pack(self._extents, (), weights)
            kept[self._code] = current, packed
        return [*inputs, *packed], own
