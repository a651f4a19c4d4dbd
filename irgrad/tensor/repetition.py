"""Loops inside the functions of tensors."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import loop
from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value, filled_with_size
from irgrad.tensor.creation import counting
from irgrad.tensor.promotion import constant


def repeat(count: Any, step: Callable[..., Sequence[Value]], state: Sequence[Value]) -> list[Value]:
    """Applies `step`, which takes the trip's number and the state, `count` times."""
    builder = cast(Builder, state[0].emitter)
    if not isinstance(count, Value):
        return loop(builder, lambda *given: step(given[-1], *given[:-1]), state, [counting(count)])

    # Unlike the length of a scan, this count may differ between the examples of a batch.
    def advance(_: Value, trip: Value, *current: Value) -> list[Value]:
        return [trip + 1 < count, trip + 1, *step(trip, *current)]

    return loop(builder, advance, [count > 0, count.full_like(0), *state])[2:]


def bit_length(size: Any) -> Any:
    """How often a size can be halved before it is 0."""
    if not isinstance(size, Value):
        return max(size, 0).bit_length()
    powers = constant(2 ** np.arange(63))
    return (powers <= filled_with_size(powers, size)).astype(INT64).sum()
