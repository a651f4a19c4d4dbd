"""Factorizations of stacks of matrices."""

import numpy as np

from irgrad.dialects.routines.routine import Routine

Arrays = tuple[np.ndarray, ...]


def _finite(a: np.ndarray) -> np.ndarray:
    """LAPACK's search for singular values may never end on anything else."""
    if not np.isfinite(a).all():
        raise ValueError("the matrix holds NaN or infinity")
    return a


@Routine
def inv(a: np.ndarray) -> Arrays:
    return (np.linalg.inv(a),)


@Routine
def pinv(a: np.ndarray, rcond: float) -> Arrays:
    return (np.linalg.pinv(_finite(a), rcond),)


@Routine
def solve(a: np.ndarray, b: np.ndarray) -> Arrays:
    return (np.linalg.solve(a, b),)


@Routine
def det(a: np.ndarray) -> Arrays:
    return (np.linalg.det(a),)


@Routine
def slogdet(a: np.ndarray) -> Arrays:
    return np.linalg.slogdet(a)


@Routine
def cofactors(a: np.ndarray) -> Arrays:
    try:
        return (np.linalg.det(a)[..., None, None] * np.linalg.inv(a).mT,)
    except np.linalg.LinAlgError:  # a singular matrix has cofactors too
        u, values, vh = np.linalg.svd(_finite(a))
        others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
        sign = np.sign(np.linalg.det(u @ vh))
        return ((u * (sign[..., None] * others)[..., None, :]) @ vh,)


@Routine
def cholesky(a: np.ndarray) -> Arrays:
    return (np.linalg.cholesky(a),)


@Routine
def eigh(a: np.ndarray) -> Arrays:
    return np.linalg.eigh(a)


@Routine
def svd(a: np.ndarray, full: bool) -> Arrays:
    return np.linalg.svd(_finite(a), full)


@Routine
def qr(a: np.ndarray, full: bool) -> Arrays:
    return np.linalg.qr(a, "complete" if full else "reduced")


def _swap_rows(stack: np.ndarray, row: int, others: np.ndarray) -> None:
    each = np.arange(len(stack))
    stack[each, row], stack[each, others] = stack[each, others], stack[each, row]


@Routine
def lu(a: np.ndarray) -> Arrays:
    """Both factors in one matrix, and LAPACK's pivots. NumPy does not expose `getrf`."""
    *batch, rows, columns = a.shape
    work = a.reshape(int(np.prod(batch)), rows, columns)
    pivots = np.empty((len(work), min(rows, columns)), np.int32)
    for k in range(min(rows, columns)):  # Crout's order, in which the work is in products
        work[:, k:, k, None] -= work[:, k:, :k] @ work[:, :k, k, None]
        pivots[:, k] = k + np.abs(work[:, k:, k]).argmax(1)
        _swap_rows(work, k, pivots[:, k])
        work[:, k, None, k + 1 :] -= work[:, k, None, :k] @ work[:, :k, k + 1 :]
        work[:, k + 1 :, k] /= np.where(work[:, k, k, None] == 0, 1, work[:, k, k, None])
    return work.reshape(a.shape), pivots.reshape(*batch, min(rows, columns)) + 1


@Routine
def pivoted_rows(pivots: np.ndarray, rows: np.ndarray) -> Arrays:
    """The order that `rows` rows are in after the swaps."""
    *batch, count = pivots.shape
    if count > rows or ((pivots < 1) | (pivots > rows)).any():
        raise ValueError(f"needs at most {rows} pivots, each from 1 to {rows}")
    order = np.tile(np.arange(int(rows), dtype=np.int64), (int(np.prod(batch)), 1))
    for k in range(count):
        _swap_rows(order, k, pivots[..., k].ravel() - 1)
    return (order.reshape(*batch, int(rows)),)
