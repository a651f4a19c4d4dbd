"""Weights that are scaled to a given length, or by their largest singular value."""

from irgrad.dialects.core.reductions import spread
from irgrad.dialects.specs import Axes
from irgrad.dialects.training import all_but
from irgrad.dialects.value import Value
from irgrad.frontend.recording import composite, constant_operation, operation
from irgrad.frontend.tensor import Tensor
from irgrad.nn.functional.normalization import normalize
from irgrad.nn.functional.wrappers import until_evaluated
from irgrad.tensor.creation import assign
from irgrad.tensor.linalg import matmul
from irgrad.tensor.manipulation import moveaxis
from irgrad.tensor.sizes import product, to_axis


def _summed_axes(weight: Value, dim: int | None) -> Axes:
    """As in Paddle, -1 stands for no axis, and not for the last."""
    return tuple(range(weight.rank)) if dim in (None, -1) else all_but(to_axis(dim, weight), weight)


@operation
def lengths_of(weight: Value, dim: int | None) -> Value:
    """The L2 norm of each slice along `dim`, or of the whole."""
    return ((weight * weight).sum(_summed_axes(weight, dim)) + 1e-12).sqrt()


@operation
def with_lengths(direction: Value, lengths: Value, dim: int | None) -> Value:
    factors = lengths / lengths_of(direction, dim)
    return direction * spread(factors, _summed_axes(direction, dim), direction)


def _as_matrix(weight: Value, dim: int) -> Value:
    rows, *others = (moved := moveaxis(weight, dim, 0)).sizes
    return moved.reshape([rows, product(others)])


@constant_operation
def power_iteration(
    weight: Value, u: Value, v: Value, dim: int, steps: int, eps: float
) -> tuple[Value, Value]:
    """Better guesses at the first singular vectors of the matrix whose rows lie along `dim`."""
    matrix = _as_matrix(weight, dim)
    for _ in range(steps):
        v = normalize(matmul(u, matrix), epsilon=eps)
        u = normalize(matmul(matrix, v), epsilon=eps)
    return u.stop_gradient(), v.stop_gradient()


@composite
def refine_in_place(weight: Tensor, u: Tensor, v: Tensor, dim: int, steps: int, eps: float) -> None:
    for old, new in zip((u, v), power_iteration(weight, u, v, dim, steps, eps), strict=True):
        assign(until_evaluated(new, old), old)


@operation
def over_singular_value(weight: Value, u: Value, v: Value, dim: int) -> Value:
    return weight / (u * matmul(_as_matrix(weight, dim), v)).sum().broadcast_like(weight)
