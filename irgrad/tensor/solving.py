"""Inverses, determinants and linear systems, for stacks of matrices. LAPACK runs on the host.

Each gradient is written with these same functions, so it can be differentiated in turn.
"""

from collections.abc import Callable, Sequence
from typing import cast

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import custom_gradient
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.routines import lapack
from irgrad.dialects.specs import FLOAT32, FLOAT64, may_equal, require_same_dtype
from irgrad.dialects.value import Value, broadcast_sizes
from irgrad.frontend.recording import operation
from irgrad.frontend.varying import keep_known
from irgrad.tensor.arithmetic import multiply
from irgrad.tensor.diagonals import offsets_of, require_matrices, tril, triu
from irgrad.tensor.manipulation import flip, stack

__all__ = [
    "cholesky_inverse",
    "cholesky_solve",
    "det",
    "inv",
    "pinv",
    "slogdet",
    "solve",
    "triangular_solve",
]


def require_factorable(x: Value, square: bool = False) -> None:
    require_matrices(x)
    if x.dtype not in (FLOAT32, FLOAT64):
        raise DTypeError(f"needs float32 or float64, but gets {x.spec}")
    if square and not may_equal(x.shape[-2], x.shape[-1]):
        raise ShapeError(f"needs square matrices, but gets {x.spec}")


def with_gradient(
    forward: Callable[..., Sequence[Value]],
    backward: Callable[..., Sequence[Value]],
    *inputs: Value,
) -> list[Value]:
    """`backward` takes the inputs, then the results, then a cotangent for each float result."""
    return custom_gradient(
        cast(Builder, inputs[0].emitter),
        forward,
        lambda given, results, cotangents: backward(*given, *results, *cotangents),
        inputs,
    )


def scaled(matrices: Value, factors: Value) -> Value:
    """Each matrix times its own number."""
    return multiply(matrices, factors.unsqueeze((factors.rank, factors.rank + 1)))


def from_triangle(x: Value, upper: bool) -> Value:
    """The symmetric matrices that have one triangle of `x`."""
    return ((offsets_of(x) >= 0) if upper else (offsets_of(x) <= 0)).where(x, x.mT)


@operation
def inv(x: Value) -> Value:
    """The inverse. A singular matrix fails the run."""
    require_factorable(x, square=True)
    return with_gradient(
        lambda a: lapack.inv([a], [(a.sizes, a.dtype)]), lambda a, y, dy: [-(y.mT @ dy @ y.mT)], x
    )[0]


@operation
def pinv(x: Value, rcond: float = 1e-15, hermitian: bool = False) -> Value:
    """The pseudo-inverse, which drops singular values up to `rcond` times the largest.

    With `hermitian`, only the lower triangle is read. The gradient takes the rank to be constant.
    """
    require_factorable(x, square=hermitian)

    def forward(a: Value) -> list[Value]:
        return lapack.pinv([a], [(a.mT.sizes, a.dtype)], rcond=float(rcond))

    def backward(a: Value, y: Value, dy: Value) -> list[Value]:
        left, right = dy.mT @ y @ y.mT, y.mT @ (y @ dy.mT)
        return [left - a @ (y @ left) + right - right @ y @ a - y.mT @ (dy @ y.mT)]

    return with_gradient(forward, backward, from_triangle(x, False) if hermitian else x)[0]


def _cofactors(x: Value) -> Value:
    def backward(a: Value, y: Value, dy: Value) -> list[Value]:
        inverse = inv(a).mT
        return [scaled(inverse, (dy * y).sum([a.rank - 2, a.rank - 1])) - inverse @ dy.mT @ y]

    return with_gradient(lambda a: lapack.cofactors([a], [(a.sizes, a.dtype)]), backward, x)[0]


@operation
def det(x: Value) -> Value:
    """The determinant. Its gradient is right for a singular matrix too."""
    require_factorable(x, square=True)
    return with_gradient(
        lambda a: lapack.det([a], [(a.sizes[:-2], a.dtype)]),
        lambda a, y, dy: [scaled(_cofactors(a), dy)],
        x,
    )[0]


@operation
def slogdet(x: Value) -> Value:
    """The sign of the determinant, stacked on the logarithm of its magnitude."""
    require_factorable(x, square=True)
    both = with_gradient(
        lambda a: lapack.slogdet([a], [(a.sizes[:-2], a.dtype)] * 2),
        lambda a, sign, y, dsign, dy: [scaled(inv(a).mT, dy)],
        x,
    )
    return stack(both)


def with_one_batch(a: Value, b: Value) -> tuple[Value, Value]:
    """Two stacks of matrices, with their leading axes broadcast together."""
    require_matrices(b)
    require_same_dtype(a.spec, b.spec)
    if (batch := broadcast_sizes(a.sizes[:-2], b.sizes[:-2])) is None:
        raise ShapeError(f"the batches of {a.spec} and {b.spec} do not broadcast together")
    return a.broadcast((*batch, *a.sizes[-2:])), b.broadcast((*batch, *b.sizes[-2:]))


@operation
def solve(x: Value, y: Value, left: bool = True) -> Value:
    """What gives `y` when `x` multiplies it from the left, or else from the right."""
    require_factorable(x, square=True)
    if 1 < y.rank == x.rank - 1:  # the sizes tell whether `y` holds vectors or matrices
        keep_known(*x.shape, *y.shape)
    if y.rank == 1 or (y.rank == x.rank - 1 and y.shape == x.shape[:-1]):
        columns = solve(x if left else x.mT, y.unsqueeze((y.rank,)))
        return columns.reshape(columns.sizes[:-1])
    x, y = with_one_batch(x, y)
    if not left:
        return solve(x.mT, y.mT).mT
    if not may_equal(x.shape[-1], y.shape[-2]):
        raise ShapeError(f"cannot solve {x.spec} for {y.spec}")

    def backward(a: Value, b: Value, solution: Value, cotangent: Value) -> list[Value]:
        db = inv(a).mT @ cotangent
        return [-(db @ solution.mT), db]

    return with_gradient(lambda a, b: lapack.solve([a, b], [(b.sizes, b.dtype)]), backward, x, y)[0]


@operation
def triangular_solve(
    x: Value, y: Value, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Value:
    """`solve` for one triangle of `x`, or its transpose, with ones on the diagonal if asked."""
    require_factorable(x, square=True)
    x, y = with_one_batch(x.mT if transpose else x, y)
    if unitriangular:
        x = offsets_of(x).equal(0).where(1, x)
    if upper != transpose:
        return solve(triu(x), y)
    # Reversed, it is an upper triangle, for which LAPACK swaps no rows.
    return flip(solve(flip(tril(x), [-2, -1]), flip(y, -2)), -2)


@operation
def cholesky_solve(x: Value, y: Value, upper: bool = False) -> Value:
    """Solves for the right side `x`, given the Cholesky factor `y` of the matrix."""
    return triangular_solve(y, triangular_solve(y, x, upper, upper), upper, not upper)


@operation
def cholesky_inverse(x: Value, upper: bool = False) -> Value:
    """The inverse of the matrix whose Cholesky factor is `x`."""
    return cholesky_solve(offsets_of(x).equal(0).astype(x.dtype), x, upper)
