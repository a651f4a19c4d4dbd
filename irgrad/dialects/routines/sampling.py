"""Draws that need rejection, or a check of their parameters. Each is a function of its seed."""

import numpy as np

from irgrad.dialects.routines.routine import Routine


def _generator(seed: np.ndarray) -> "np.random.Generator":
    return np.random.Generator(np.random.PCG64(seed.view(np.uint64)))


@Routine
def poisson(seed: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray]:
    return (np.asarray(_generator(seed).poisson(rates), np.int64),)


@Routine
def binomial(seed: np.ndarray, counts: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray]:
    return (np.asarray(_generator(seed).binomial(counts, chances), np.int64),)


@Routine
def standard_gamma(seed: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray]:
    return (np.asarray(_generator(seed).standard_gamma(shapes)),)


@Routine
def multinomial(
    seed: np.ndarray, weights: np.ndarray, count: int, replacement: bool
) -> tuple[np.ndarray]:
    """`weights` has a row for each distribution."""
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("each weight must be finite, and not negative")
    if ((weights > 0).sum(1) < (needed := 1 if replacement else count)).any():
        raise ValueError(f"each distribution needs at least {needed} weights above zero")
    generator = _generator(seed)
    if replacement or count == 1:
        rows = [generator.choice(len(row), count, p=row / row.sum()) for row in weights]
        return (np.array(rows, np.int64).reshape(len(weights), count),)
    # Each category arrives after an exponential wait, at the rate of its weight.
    waits = np.log(generator.exponential(size=weights.shape)) - np.log(weights)
    return (np.argsort(waits)[:, :count].astype(np.int64),)
