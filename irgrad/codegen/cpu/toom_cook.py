"""The matrices of Winograd's method, which are those of Toom-Cook multiplication, transposed.

Along one axis, the correlation of a patch `d` with a filter `g` is
`evaluation.T @ ((scaled_evaluation @ g) * (interpolation @ d))`.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial import polynomial

from irgrad.codegen.llvm import Function, Ref, constant

_POINTS = {
    3: (1.0, -1.0),
    4: (1.0, -1.0, 0.0),
    5: (0.375, -0.375, 1.375, -1.375),
    6: (0.625, -0.625, 1.5, -1.5, 0.0),
}
"""Infinity is always the last. These round half as badly as small integers would."""

Steps = tuple[np.ndarray, ...]
"""Matrices to apply in turn."""


@cache
def patch_transform(points: int) -> Steps:
    finite = _POINTS[points]
    rows = [[*polynomial.polyfromroots([q for q in finite if q != p]), 0] for p in finite]
    return _in_pairs(np.array([*rows, polynomial.polyfromroots(finite)]))


@cache
def filter_transform(points: int, taps: int) -> Steps:
    finite = _POINTS[points]
    scales = [*(np.prod([p - q for q in finite if q != p]) for p in finite), 1]
    return _in_pairs(_evaluation(points, taps) / np.array(scales)[:, None])


@cache
def result_transform(points: int, results: int) -> Steps:
    return tuple(step.T for step in reversed(_in_pairs(_evaluation(points, results))))


def _evaluation(points: int, terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS[points], terms, increasing=True), np.eye(terms)[-1]])


def _in_pairs(matrix: np.ndarray) -> Steps:
    """Opposite points share their even and their odd terms, which halves the products."""
    pairs = np.eye(len(matrix))
    for at in range(0, len(matrix) - 2, 2):
        pairs[at : at + 2, at : at + 2] = [[1, 1], [1, -1]]
    return np.linalg.inv(pairs) @ matrix, pairs


def write_transform(function: Function, steps: Steps, vectors: Sequence[Ref]) -> Sequence[Ref]:
    for matrix in steps:
        vectors = [_weighted_sum(function, row, vectors) for row in matrix.tolist()]
    return vectors


def _weighted_sum(function: Function, weights: Sequence[float], vectors: Sequence[Ref]) -> Ref:
    terms = [(weight, vector) for weight, vector in zip(weights, vectors, strict=True) if weight]
    (weight, total), *others = sorted(terms, key=lambda term: term[0] != 1)
    if weight != 1:
        total = function.binary("fmul", total, constant(weight, total.element))
    for weight, vector in others:
        if abs(weight) == 1:
            total = function.binary("fadd" if weight > 0 else "fsub", total, vector)
        else:
            total = function.intrinsic("fmuladd", vector, constant(weight, total.element), total)
    return total
