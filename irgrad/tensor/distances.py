"""Distances between points, and how variables move together."""

from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import may_equal
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import add, clip, divide, multiply, subtract
from irgrad.tensor.diagonals import diagonal, require_matrices, triu_indices
from irgrad.tensor.indexing import gather
from irgrad.tensor.linalg import matmul, outer
from irgrad.tensor.manipulation import unstack
from irgrad.tensor.norms import safe_power, vector_norm
from irgrad.tensor.promotion import as_float

__all__ = ["cdist", "corrcoef", "cov", "dist", "pdist"]

_MOST_POINTS_APART = 25
"""With more points than this, Euclidean distances come from a matrix product by default."""
_BY_PRODUCT = {
    "use_mm_for_euclid_dist_if_necessary": None,
    "use_mm_for_euclid_dist": True,
    "donot_use_mm_for_euclid_dist": False,
}


@operation
def dist(x: Value, y: Value, p: float = 2) -> Value:
    """The `p`-norm of all of `x - y`."""
    return vector_norm(subtract(x, y), p)


@operation
def cdist(
    x: Value, y: Value, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary"
) -> Value:
    """The distance from each row of `x` to each row of `y`, by the `p`-norm."""
    require_choice("compute_mode", compute_mode, _BY_PRODUCT)
    require_matrices(x)
    require_matrices(y)
    if p < 0 or not may_equal(x.shape[-1], y.shape[-1]):
        raise ShapeError(f"needs p >= 0 and rows of one length, but gets {x.spec} and {y.spec}")
    counts = (x.shape[-2], y.shape[-2])
    are_many = any(not isinstance(count, int) or count > _MOST_POINTS_APART for count in counts)
    if p != 2 or not (are_many if (chosen := _BY_PRODUCT[compute_mode]) is None else chosen):
        return vector_norm(subtract(x.unsqueeze((x.rank - 1,)), y.unsqueeze((y.rank - 2,))), p, -1)
    squares = add((x * x).sum([x.rank - 1], True), (y * y).sum([y.rank - 1], True).mT)
    return safe_power((squares - matmul(x, y.mT) * 2).maximum(0), 0.5)


@operation
def pdist(x: Value, p: float = 2.0) -> Value:
    """The distance between each two rows of a matrix, whose number must be known."""
    if x.rank != 2 or not isinstance(count := x.shape[0], int):
        raise ShapeError(f"needs a matrix with a known number of rows, but gets {x.spec}")
    first, second = (gather(x, rows) for rows in unstack(triu_indices(count, count, 1)))
    return vector_norm(first - second, p, 1)


@operation
def cov(
    x: Value, rowvar: bool = True, ddof: bool = True, fweights: Any = None, aweights: Any = None
) -> Value:
    """The covariances of the rows, or else the columns. With `ddof` they are unbiased.

    `fweights` counts how often each observation occurs, and `aweights` says how much it matters.
    """
    if x.rank not in (1, 2):
        raise ShapeError(f"needs a vector or a matrix, but gets {x.spec}")
    x = as_float(x.unsqueeze((0,)) if x.rank == 1 else x if rowvar else x.mT)
    ones = x.emitter.full(x.sizes[1:], 1, x.dtype)
    counts, shares = (ones if w is None else w.astype(x.dtype) * ones for w in (fweights, aweights))
    total = (weights := counts * shares).sum()
    centred = subtract(x, divide(multiply(x, weights).sum([1], True), total))
    freedom = total - (weights * shares).sum() / total if ddof else total
    result = divide(multiply(centred, weights) @ centred.mT, freedom.maximum(0))
    return result.reshape([]) if result.shape == (1, 1) else result


@operation
def corrcoef(x: Value, rowvar: bool = True) -> Value:
    """Pearson's correlations of the rows, or else the columns."""
    covariances = cov(x, rowvar)
    if not covariances.rank:
        return covariances / covariances
    deviations = diagonal(covariances).sqrt()
    return clip(covariances / outer(deviations, deviations), -1, 1)
