"""Norms. At zero, where a norm has a kink, its gradient is zero."""

import math
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import require_kind
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import as_list, reject
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.tensor.sizes import to_axes, to_axis

__all__ = ["norm"]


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
def norm(
    x: Value,
    p: Any = None,
    axis: Any = None,
    keepdim: bool = False,
    out: Any = None,
    dtype: Any = None,
) -> Value:
    """`vector_norm` over one axis or all, or a matrix norm over two: "fro", ±1 or ±inf."""
    reject(out=out)
    x, axes = x.astype(to_dtype(dtype, x.dtype)), as_list(axis)
    if len(axes) > 2:
        raise ShapeError(f"needs at most two axes, but gets {axes}: use linalg.vector_norm")
    if p == "fro" or (len(axes) < 2 and not isinstance(p, str)):
        return vector_norm(x, 2 if p in (None, "fro") else p, axes, keepdim)
    if p not in (1, -1, math.inf, -math.inf):
        raise NotImplementedError(
            f"irgrad does not support the matrix norm p={2 if p is None else p!r}: "
            "p='fro' gives the root of the sum of squares"
        )
    summed = to_axis(axes[0 if abs(p) == 1 else 1], x)
    return (Value.max if p > 0 else Value.min)(
        abs(x).sum([summed], True), to_axes(axes, x), keepdim
    )
