"""The arithmetic of loss scaling, for eager steps and for programs."""

from typing import Any

import numpy as np

from irgrad.dialects.specs import FLOAT32, widened
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.frontend.sparse_rows import SparseRows
from irgrad.optimizer.rule import repeated

LIMITS = np.finfo(FLOAT32)


@operation
def scaled(x: Value, scale: Value) -> Value:
    """`x` times `scale`, in at least float32."""
    wide = x.astype(widened(x.dtype))
    return wide * repeated(scale, wide)


@operation
def unscaled(gradients: list[Value], scale: Value) -> list[Value]:
    """The gradients over `scale`, and then whether all of those are finite."""
    results, zero_or_nan = [], scale.full_like(0)
    for gradient in gradients:
        rows = SparseRows.of(gradient, only_if_cheaper=False)  # an update may need to see them
        result = scaled(rows.totals if rows else gradient, 1 / scale).astype(gradient.dtype)
        results.append(rows.spread(result) if rows else result)
        zero_or_nan += (result * 0).sum().astype(FLOAT32)
    return [*results, zero_or_nan.equal(0)]


@operation
def adapted(
    scale: Value, good: Value, bad: Value, is_finite: Value, rule: Any
) -> tuple[Value, Value, Value]:
    """The scale after a step, and the runs of `good` and `bad` steps since it last changed."""
    up, down, good_steps, bad_steps = rule
    good, bad = is_finite.where(good + 1, 0), is_finite.where(0, bad + 1)
    grows, shrinks = good >= good_steps, bad >= bad_steps
    new = grows.where(scale * up, shrinks.where(scale * down, scale))
    is_usable = (new >= float(LIMITS.tiny)) & (new <= float(LIMITS.max))
    return is_usable.where(new, scale), grows.where(0, good), shrinks.where(0, bad)


def between(name: str, given: float, low: float, high: Any) -> float:
    if not low < given < float(high):
        raise ValueError(f"{name} must be between {low} and {high}, but is {given!r}")
    return float(given)
