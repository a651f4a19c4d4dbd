"""Norms. At zero, where a norm has a kink, its gradient is zero."""

import math
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import require_kind
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import as_list, reject, require_choice
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import multiply
from irgrad.tensor.factorizations import svdvals
from irgrad.tensor.manipulation import moveaxis
from irgrad.tensor.sizes import to_axes, to_axis
from irgrad.tensor.solving import inv

__all__ = ["cond", "matrix_norm", "norm", "renorm", "vector_norm"]


def safe_power(x: Value, exponent: float) -> Value:
    """A positive power of `x >= 0`. Zeros bypass it, since its slope there may be infinite."""
    is_zero = x.equal(0)
    base = is_zero.where(1, x)
    return is_zero.where(0, base.sqrt() if exponent == 0.5 else base**exponent)


@operation
def vector_norm(x: Value, p: float = 2.0, axis: Any = None, keepdim: bool = False) -> Value:
    """The `p`-norm of the elements along some axes. `p=0` counts those that are not zero."""
    require_kind(x.spec, "f")
    axes = to_axes(axis, x)
    if math.isinf(p):
        return (Value.max if p > 0 else Value.min)(abs(x), axes, keepdim)
    if p == 0:
        return (~x.equal(0)).astype(x.dtype).sum(axes, keepdim)
    if p == 1:
        return abs(x).sum(axes, keepdim)
    if p < 0:
        return (abs(x) ** p).sum(axes, keepdim) ** (1 / p)
    return safe_power((x * x if p == 2 else safe_power(abs(x), p)).sum(axes, keepdim), 1 / p)


@operation
def matrix_norm(x: Value, p: Any = "fro", axis: Any = (-2, -1), keepdim: bool = False) -> Value:
    """ "fro", "nuc", or the largest column sum (1), singular value (2) or row sum (inf).

    A negative `p` takes the least instead.
    """
    require_choice("p", p, ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf))
    if len(pair := as_list(axis)) != 2 or len(axes := to_axes(pair, x)) != 2:
        raise ShapeError(f"needs two axes of {x.spec}, but gets {pair}")
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    matrices = moveaxis(x, pair, [-2, -1])
    if p in ("nuc", 2, -2):
        values = svdvals(matrices)
    else:
        values = abs(matrices).sum([x.rank - (2 if abs(p) == 1 else 1)])
    result = (Value.sum if p == "nuc" else Value.max if p > 0 else Value.min)(values, [x.rank - 2])
    return result.unsqueeze(axes) if keepdim else result


@operation
def norm(
    x: Value,
    p: Any = None,
    axis: Any = None,
    keepdim: bool = False,
    out: Any = None,
    dtype: Any = None,
) -> Value:
    """`vector_norm` over one axis or all, or `matrix_norm` over two. `p` is 2 by default."""
    reject(out=out)
    x, axes = x.astype(to_dtype(dtype, x.dtype)), as_list(axis)
    if len(axes) > 2:
        raise ShapeError(f"needs at most two axes, but gets {axes}: use linalg.vector_norm")
    if p == "fro" or (len(axes) < 2 and p != "nuc"):
        return vector_norm(x, 2 if p in (None, "fro") else p, axes, keepdim)
    return matrix_norm(x, 2 if p is None else p, axes or range(x.rank), keepdim)


@operation
def cond(x: Value, p: Any = None) -> Value:
    """The `matrix_norm` of `x` times that of its inverse. `p` is 2 by default."""
    if p not in (None, 2, -2):
        return matrix_norm(x, p) * matrix_norm(inv(x), p)
    values = svdvals(x)
    largest, least = values.max([x.rank - 2]), values.min([x.rank - 2])
    return least / largest if p == -2 else largest / least


@operation
def renorm(x: Value, p: float, axis: int, max_norm: float) -> Value:
    """Scales down each entry of an axis whose `p`-norm is above `max_norm`, to that norm."""
    others = [at for at in range(x.rank) if at != to_axis(axis, x)]
    norms = vector_norm(x, p, others, True) if others else abs(x)
    is_large = norms > max_norm
    return multiply(x, is_large.where(max_norm / is_large.where(norms, 1), 1))
