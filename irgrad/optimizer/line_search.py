"""The search for a step that meets the strong Wolfe conditions (Nocedal and Wright, chapter 3)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_DECREASE, _CURVATURE = 1e-4, 0.9
_MAX_TRIALS = 25


class Trial(NamedTuple):
    """What is measured one `step` along a line."""

    step: float
    loss: float
    slope: float
    gradient: np.ndarray


def _cubic_minimum(a: Trial, b: Trial, least: float, most: float) -> float:
    """Where the cubic through two trials is lowest, within bounds, or else the middle of those."""
    bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
    if 0 <= (square := bend * bend - a.slope * b.slope) < math.inf:
        root = math.copysign(math.sqrt(square), b.step - a.step)
        if divisor := b.slope - a.slope + 2 * root:
            step = b.step - (b.step - a.step) * (b.slope + root - bend) / divisor
            return min(max(step, least), most)
    return (least + most) / 2


def strong_wolfe(
    measure: Callable[[float], Trial], start: Trial, step: float, resolution: float
) -> Trial:
    """A trial that meets the conditions, or else the best one. `step` is tried first.

    Steps grow until two trials enclose a good one, and then close in on it, down to `resolution`.
    """
    best, other = start, None
    for _ in range(_MAX_TRIALS):
        trial, before = measure(step), best
        if not trial.loss <= min(start.loss + _DECREASE * step * start.slope, best.loss):
            other = trial
        elif abs(trial.slope) <= -_CURVATURE * start.slope:
            return trial
        else:
            is_past = trial.slope * (1 if other is None else other.step - best.step) >= 0
            best, other = trial, before if is_past else other
        if other is None:
            step = _cubic_minimum(before, best, step + (step - before.step) / 100, step * 10)
            continue
        low, high = sorted((best.step, other.step))
        if high - low <= resolution:
            break
        step = _cubic_minimum(best, other, low + (high - low) / 10, high - (high - low) / 10)
    return best
