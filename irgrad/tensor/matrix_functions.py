"""Powers, ranks, reflections and least squares: functions that build on the factorizations."""

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT64, INT32, INT64, may_equal
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.recording import constant_operation, operation
from irgrad.frontend.varying import keep_known
from irgrad.tensor.arithmetic import maximum, multiply, subtract
from irgrad.tensor.contractions import contract
from irgrad.tensor.diagonals import offsets_of, require_matrices
from irgrad.tensor.factorizations import as_row, eigvalsh, qr, short_side, svd, svdvals
from irgrad.tensor.floats import frexp, ldexp
from irgrad.tensor.indexing import gather
from irgrad.tensor.linalg import matmul
from irgrad.tensor.manipulation import tensor_list
from irgrad.tensor.random import randn
from irgrad.tensor.reductions import mean
from irgrad.tensor.repetition import repeat
from irgrad.tensor.sizes import count_up_to, larger, smaller
from irgrad.tensor.solving import inv, pinv, require_factorable, scaled, with_one_batch

__all__ = [
    "householder_product",
    "lstsq",
    "matrix_exp",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "ormqr",
    "pca_lowrank",
    "svd_lowrank",
]

_TAYLOR_TERMS = 18
"""Enough for float64, where the norm is at most 1."""


def _identity_like(x: Value) -> Value:
    return offsets_of(x).equal(0).astype(x.dtype)


def _largest(values: Value) -> Value:
    """Along the last axis, or 0 if that is empty."""
    lead = (0,) * (values.rank - 1)
    return values.pad((*lead, 1), (*lead, 0)).max([values.rank - 1])


@operation
def matrix_power(x: Value, n: int) -> Value:
    """The product of `n` copies of a square matrix, or of its inverse if `n` is negative."""
    require_factorable(x, square=True)
    if operator.index(n) < 0:
        return matrix_power(inv(x), -n)
    if n < 2:
        return x if n else _identity_like(x)
    even = matrix_power(x @ x, n // 2)
    return even @ x if n % 2 else even


@operation
def matrix_exp(x: Value) -> Value:
    """The exponential of a square matrix: a series for a fraction of it, squared repeatedly."""
    require_factorable(x, square=True)
    wide = x.astype(FLOAT64)
    norm = _largest(abs(wide.stop_gradient()).sum([x.rank - 2]))
    halvings = frexp(norm)[1].maximum(0)
    small, identity = scaled(wide, ldexp(norm.full_like(1), -halvings)), _identity_like(wide)

    def add_term(trip: Value, total: Value) -> list[Value]:
        return [identity + multiply(small @ total, 1 / (_TAYLOR_TERMS - trip).astype(FLOAT64))]

    def square(trip: Value, power: Value) -> list[Value]:
        is_due = trip.astype(FLOAT64).broadcast_like(halvings) < halvings
        is_due = is_due.unsqueeze((x.rank - 2, x.rank - 1)).broadcast_like(power)
        return [is_due.where(power @ power, power)]

    series = repeat(_TAYLOR_TERMS, add_term, [identity])
    return repeat(count_up_to(halvings), square, series)[0].astype(x.dtype)


@operation
def multi_dot(x: Sequence[Value]) -> Value:
    """The product of a chain of matrices, in the cheapest order. Its ends may be vectors."""
    chain = tensor_list(x)
    if (
        len(chain) < 2
        or any(y.rank != 2 for y in chain[1:-1])
        or {chain[0].rank, chain[-1].rank} - {1, 2}
    ):
        raise ShapeError("needs two or more matrices, of which the first and last may be vectors")
    first = chain[0].reshape([1, *chain[0].sizes][-2:])
    last = chain[-1].reshape([*chain[-1].sizes, 1][:2])
    matrices = [first, *chain[1:-1], last]
    for left, right in pairwise(matrices):
        if not may_equal(left.shape[1], right.shape[0]):
            raise ShapeError(f"cannot multiply {left.spec} and {right.spec}")
    result = contract([(y, [at, at + 1]) for at, y in enumerate(matrices)], [0, len(chain)])
    return result.reshape([*chain[0].sizes[:-1], *chain[-1].sizes[1:]] or [1])


def _count_above(values: Value, bounds: Any) -> Value:
    return (
        (subtract(values, bounds.unsqueeze((bounds.rank,))) > 0)
        .astype(INT64)
        .sum([values.rank - 1])
    )


@constant_operation
def matrix_rank(
    x: Value, tol: Any = None, hermitian: bool = False, atol: Any = None, rtol: Any = None
) -> Value:
    """How many singular values are above both `atol`, or `tol`, and `rtol` times the largest.

    With no bound at all, `rtol` is the dtype's precision times the longer side.
    """
    if tol is not None and (atol is not None or rtol is not None):
        raise ShapeError("needs tol, or else atol and rtol, but gets both")
    values = abs(eigvalsh(x)) if hermitian else svdvals(x)
    largest, atol = _largest(values), next((b for b in (tol, atol) if b is not None), 0)
    if rtol is None:
        precision = filled_with_size(largest, larger(*x.sizes[-2:])) * np.finfo(x.dtype).eps.item()
        rtol = (maximum(largest.full_like(0), atol) > 0).where(0, precision)
    return _count_above(values, maximum(multiply(largest, rtol), atol))


@operation
def lstsq(
    x: Value, y: Value, rcond: float | None = None, driver: str | None = None
) -> tuple[Value, ...]:
    """The shortest best solution of `x @ solution == y`, its residuals, the rank, singular values.

    Every driver works by singular values. As in Paddle, "gels" and the default "gelsy" leave the
    last result empty, "gels" the rank too, and "gelsy" or a matrix that is not tall the residuals.
    """
    require_choice("driver", driver := driver or "gelsy", ("gels", "gelsy", "gelsd", "gelss"))
    require_factorable(x)
    x, y = with_one_batch(x, y)
    keep_known(*x.shape[-2:])
    if rcond is None:  # an open side is taken to be no longer than the other
        sides = [size for size in x.shape[-2:] if isinstance(size, int)]
        rcond = np.finfo(x.dtype).eps.item() * max(sides, default=1)
    solution, empty = pinv(x, rcond) @ y, x.emitter.full((0,), 0, x.dtype)
    rows, columns = x.shape[-2:]
    is_wide = isinstance(rows, int) and isinstance(columns, int) and rows <= columns
    error = x @ solution - y
    residuals = empty if driver == "gelsy" or is_wide else (error * error).sum([x.rank - 2])
    values = svdvals(x)
    rank = empty if driver == "gels" else _count_above(values, _largest(values) * rcond)
    return solution, residuals, rank.astype(INT32), empty if driver in ("gels", "gelsy") else values


def _reflected(x: Value, tau: Value, y: Value, transpose: bool) -> Value:
    """`y` times the product of the reflections from the left, or times its transpose."""
    require_factorable(x)
    if tau.rank != x.rank - 1 or not may_equal(x.shape[-2], y.shape[-2]):
        raise ShapeError(f"cannot reflect {y.spec} by {x.spec} and {tau.spec}")
    vectors = (offsets_of(x) < 0).where(x, _identity_like(x))
    count = tau.size(-1)

    def reflect(trip: Value, z: Value) -> list[Value]:
        at = trip if transpose else count - 1 - trip
        vector = as_row(gather(vectors, at, -1))
        return [z - scaled(vector.mT @ (vector @ z), gather(tau, at, -1))]

    return repeat(count, reflect, [y])[0]


@operation
def householder_product(x: Value, tau: Value) -> Value:
    """The first columns of the product of reflections that are stored as LAPACK's `geqrf` does."""
    return _reflected(x, tau, _identity_like(x), False)


@operation
def ormqr(x: Value, tau: Value, y: Value, left: bool = True, transpose: bool = False) -> Value:
    """Multiplies `y` by the whole square matrix of `householder_product`, or by its transpose."""
    require_matrices(y)
    return _reflected(x, tau, y, transpose) if left else _reflected(x, tau, y.mT, not transpose).mT


@operation
def svd_lowrank(x: Value, q: int | None = None, niter: int = 2, M: Any = None) -> tuple[Value, ...]:
    """`U`, `S` and `V` for about the `q` largest singular values of `x - M`, by random projection.

    `q` is 6 if the matrix is large enough. Each of `niter` rounds sharpens the estimate.
    """
    require_factorable(x)
    limit = short_side(x)
    keep_known(*x.shape[-2:])
    if niter < 0 or (q is not None and not 0 <= q <= (limit if isinstance(limit, int) else q)):
        raise ShapeError(f"needs niter >= 0 and q from 0 to the shorter side of {x.spec}")
    x = x if M is None else subtract(x, M)
    probes = randn([x.size(-1), smaller(limit, 6) if q is None else q], x.dtype)
    basis = qr(matmul(x, probes))[0]
    for _ in range(niter):
        basis = qr(x @ qr(x.mT @ basis)[0])[0]
    u, s, vh = svd(basis.mT @ x)
    return basis @ u, s, vh.mT


@operation
def pca_lowrank(
    x: Value, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Value, ...]:
    """`svd_lowrank` of rows of samples, less their mean. The columns of `V` are the components."""
    return svd_lowrank(x, q, niter, mean(x, -2, True) if center else None)
