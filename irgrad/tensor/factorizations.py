"""Factorizations of stacks of matrices. Each gradient can be differentiated in turn.

A function of a symmetric matrix reads one triangle, and gives a symmetric gradient.
"""

from typing import Any

from irgrad.dialects.core import GatherOp
from irgrad.dialects.routines import lapack
from irgrad.dialects.specs import INT32, INT64, require_kind
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import multiply, subtract
from irgrad.tensor.creation import full
from irgrad.tensor.diagonals import diag_embed, diagonal, offsets_of, tril, triu
from irgrad.tensor.manipulation import concat, narrow
from irgrad.tensor.ordering import argsort
from irgrad.tensor.reductions import any as any_of
from irgrad.tensor.reductions import argmax
from irgrad.tensor.sizes import smaller
from irgrad.tensor.solving import (
    from_triangle,
    inv,
    require_factorable,
    triangular_solve,
    with_gradient,
    with_one_batch,
)

__all__ = [
    "cholesky",
    "eigh",
    "eigvalsh",
    "lu",
    "lu_solve",
    "lu_unpack",
    "qr",
    "svd",
    "svdvals",
]


def short_side(x: Value) -> Any:
    return smaller(x.size(-2), x.size(-1))


def _rows(x: Value, start: Any, stop: Any) -> Value:
    return narrow(x, x.rank - 2, start, stop - start)


def _columns(x: Value, start: Any, stop: Any) -> Value:
    return narrow(x, x.rank - 1, start, stop - start)


def as_row(vectors: Value) -> Value:
    """Multiplying a matrix by this scales its columns."""
    return vectors.unsqueeze((vectors.rank - 1,))


def _symmetric(x: Value) -> Value:
    return (x + x.mT) * 0.5


def _reciprocal(x: Value) -> Value:
    """0 for 0. Where values repeat, what does not depend on the choice of vectors stays finite."""
    return x.equal(0).where(0, 1 / x.equal(0).where(1, x))


@operation
def cholesky(x: Value, upper: bool = False) -> Value:
    """The lower triangle `L` with `L @ L.mT == x`, or its transpose. `x` is positive definite."""
    require_factorable(x, square=True)
    if upper:
        return cholesky(x.mT).mT

    def backward(a: Value, factor: Value, cotangent: Value) -> list[Value]:
        inverse = inv(factor)
        return [inverse.mT @ from_triangle(factor.mT @ cotangent, False) @ inverse * 0.5]

    return with_gradient(lambda a: lapack.cholesky([a], [(a.sizes, a.dtype)]), backward, x)[0]


@operation
def eigh(x: Value, UPLO: str = "L") -> tuple[Value, ...]:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    require_factorable(x, square=True)
    require_choice("UPLO", UPLO, ("L", "U"))

    def forward(a: Value) -> list[Value]:
        return lapack.eigh([a], [(a.sizes[:-1], a.dtype), (a.sizes, a.dtype)])

    def backward(a: Value, w: Value, v: Value, dw: Value, dv: Value) -> list[Value]:
        turns = _reciprocal(subtract(as_row(w), as_row(w).mT)) * (v.mT @ dv)
        return [v @ (_symmetric(turns) + diag_embed(dw)) @ v.mT]

    return tuple(with_gradient(forward, backward, x if UPLO == "L" else x.mT))


@operation
def eigvalsh(x: Value, UPLO: str = "L") -> Value:
    """The eigenvalues of `eigh`."""
    return eigh(x, UPLO)[0]


def _svd_gradient(
    a: Value, u: Value, s: Value, vh: Value, du: Value, ds: Value, dvh: Value
) -> list[Value]:
    count, row = s.size(-1), as_row(s)
    u, du, v, dv = (_columns(each, 0, count) for each in (u, du, vh.mT, dvh.mT))
    left, right = u.mT @ du, v.mT @ dv
    turns = multiply(left - left.mT, row) + multiply(row.mT, right - right.mT)
    inner = turns * _reciprocal(subtract(row * row, (row * row).mT)) + diag_embed(ds)
    beyond_u = multiply(du - u @ left, _reciprocal(row))
    beyond_v = multiply(dv - v @ right, _reciprocal(row))
    return [(u @ inner + beyond_u) @ v.mT + u @ beyond_v.mT]


@operation
def svd(x: Value, full_matrices: bool = False) -> tuple[Value, ...]:
    """`U`, the falling singular values `S`, and `VH`, with `U @ diag(S) @ VH == x`.

    The vectors that `full_matrices` adds are arbitrary, and pass no gradient.
    """
    require_factorable(x)

    def forward(a: Value) -> list[Value]:
        *batch, rows, columns = a.sizes
        count = short_side(a)
        left, right = (rows, columns) if full_matrices else (count, count)
        shapes = (*batch, rows, left), (*batch, count), (*batch, right, columns)
        return lapack.svd([a], [(shape, a.dtype) for shape in shapes], full=bool(full_matrices))

    return tuple(with_gradient(forward, _svd_gradient, x))


@operation
def svdvals(x: Value) -> Value:
    """The singular values, the largest first."""
    return svd(x)[1]


def _qr_gradient(a: Value, q: Value, r: Value, dq: Value, dr: Value) -> list[Value]:
    """The columns past the leading square of a wide matrix only add `q.mT @ rest` to `r`."""
    count, columns = short_side(a), a.size(-1)
    q, dq, r, dr = (
        _columns(q, 0, count),
        _columns(dq, 0, count),
        _rows(r, 0, count),
        _rows(dr, 0, count),
    )
    of_rest = _columns(dr, count, columns)
    dq += _columns(a, count, columns) @ of_rest.mT
    r, dr = _columns(r, 0, count), _columns(dr, 0, count)
    of_square = (dq + q @ from_triangle(r @ dr.mT - dq.mT @ q, False)) @ inv(r).mT
    return [concat([of_square, q @ of_rest], -1).reshape(a.sizes)]


@operation
def qr(x: Value, mode: str = "reduced") -> Any:
    """Orthonormal columns `Q` and an upper triangle `R`, with `Q @ R == x`. Mode "r" gives `R`.

    The columns that "complete" adds to make `Q` square are arbitrary, and pass no gradient.
    """
    require_factorable(x)
    require_choice("mode", mode, ("reduced", "complete", "r"))

    def forward(a: Value) -> list[Value]:
        *batch, rows, columns = a.sizes
        count = rows if mode == "complete" else short_side(a)
        results = [((*batch, rows, count), a.dtype), ((*batch, count, columns), a.dtype)]
        return lapack.qr([a], results, full=mode == "complete")

    q, r = with_gradient(forward, _qr_gradient, x)
    return r if mode == "r" else (q, r)


def _row_order(packed: Value, pivots: Value) -> Value:
    """Row `i` of `L @ U` is this row of the matrix."""
    require_kind(pivots.spec, "iu")
    rows = full([], packed.size(-2), INT64)
    return lapack.pivoted_rows([pivots, rows], [(packed.sizes[:-1], INT64)])[0]


def _reordered(x: Value, order: Value) -> Value:
    return x.emitter.emit(GatherOp, x, order.broadcast(x.sizes[:-1]), batch=x.rank - 2)


def _triangles(packed: Value) -> tuple[Value, Value]:
    count = short_side(packed)
    lower = tril(_columns(packed, 0, count))
    return offsets_of(lower).equal(0).where(1, lower), triu(_rows(packed, 0, count))


def _lu_gradient(a: Value, packed: Value, pivots: Value, cotangent: Value) -> list[Value]:
    """What lies below or beside the leading square is a solve with that square's factors."""
    (*_, rows, columns), count = a.sizes, short_side(a)
    lower, upper = _triangles(packed)
    l_square, u_square = _rows(lower, 0, count).mT, _columns(upper, 0, count).mT
    l_inverse, u_inverse = inv(l_square), inv(u_square)
    top, left = _rows(cotangent, 0, count), _columns(cotangent, 0, count)
    beside = l_inverse @ _columns(top, count, columns)
    below = _rows(left, count, rows) @ u_inverse
    dl = _columns(top, 0, count) - beside @ _columns(upper, count, columns).mT
    du = _columns(top, 0, count) - _rows(lower, count, rows).mT @ below
    square = l_inverse @ (tril(l_square @ dl, -1) + triu(du @ u_square)) @ u_inverse
    below = below.pad((0,) * a.rank, (*[0] * (a.rank - 1), columns - count))
    swapped = concat([concat([square, beside], -1), below], -2).reshape(a.sizes)
    return [_reordered(swapped, argsort(_row_order(packed, pivots)))]


@operation
def lu(x: Value, pivot: bool = True, get_infos: bool = False) -> tuple[Value, ...]:
    """`L` and `U` in one matrix, and the row, counted from 1, that each row was swapped with.

    `get_infos` adds the number of the first zero on the diagonal of `U`, or else 0.
    """
    require_factorable(x)
    if not pivot:
        raise NotImplementedError("irgrad does not support lu with pivot=False")

    def forward(a: Value) -> list[Value]:
        return lapack.lu([a], [(a.sizes, a.dtype), ((*a.sizes[:-2], short_side(a)), INT32)])

    packed, pivots = with_gradient(forward, _lu_gradient, x)
    if not get_infos:
        return packed, pivots
    zeros = diagonal(packed, 0, -2, -1).equal(0)
    return (
        packed,
        pivots,
        any_of(zeros, -1).where(argmax(zeros.astype(INT32), -1, False, INT32) + 1, 0),
    )


@operation
def lu_unpack(
    x: Value, y: Value, unpack_ludata: bool = True, unpack_pivots: bool = True
) -> tuple[Value, ...]:
    """`P`, `L` and `U` from what `lu` gives. Those that are not asked for are empty."""
    require_factorable(x)
    permutation = lower = upper = x.emitter.full((0,), 0, x.dtype)
    if unpack_pivots:
        order = as_row(_row_order(x, y)).broadcast((*x.sizes[:-1], x.size(-2)))
        permutation = order.equal(order.positions(x.rank - 2)).astype(x.dtype)
    if unpack_ludata:
        lower, upper = _triangles(x)
    return permutation, lower, upper


@operation
def lu_solve(b: Value, lu: Value, pivots: Value, trans: str = "N") -> Value:
    """`solve`, given what `lu` made of the matrix. With "T" or "C" it is for the transpose."""
    require_factorable(lu, square=True)
    require_choice("trans", trans, ("N", "T", "C"))
    order, b = _row_order(lu, pivots), with_one_batch(lu, b)[1]
    if trans == "N":
        return triangular_solve(lu, triangular_solve(lu, _reordered(b, order), False, False, True))
    halfway = triangular_solve(lu, b, transpose=True)
    return _reordered(triangular_solve(lu, halfway, False, True, True), argsort(order))
