"""Brings the operands of a pointwise function to one dtype and one shape."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from irgrad.dialects.core import DenseOp
from irgrad.dialects.errors import DTypeError
from irgrad.dialects.specs import BFLOAT16, BOOL, INT64, kind_of, widened
from irgrad.dialects.value import Value, broadcast_together
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import current_recorder
from irgrad.frontend.varying import Varying

_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2}


def constant(array: np.ndarray) -> Value:
    """A constant that holds its own copy of `array`."""
    to_dtype(array.dtype)
    if array.ndim == 0:
        return current_recorder().full((), array.item(), array.dtype)
    return current_recorder().emit(DenseOp, value=np.array(array, order="C"))


def number_dtype(number: Any) -> np.dtype:
    """The dtype that a Python or NumPy number has on its own."""
    if isinstance(number, Varying):
        return to_dtype(None) if number.value.spec.is_float else INT64
    if isinstance(number, bool | np.bool_):
        return BOOL
    if isinstance(number, int | np.integer):
        return INT64
    if isinstance(number, float | np.floating | BFLOAT16.type):
        return to_dtype(None)
    raise DTypeError(f"needs a Tensor or a number, but gets {type(number).__name__}")


def as_float(x: Value) -> Value:
    return x if x.spec.is_float else x.astype(to_dtype(None))


def _promote(left: np.dtype, right: np.dtype) -> np.dtype:
    return left if left == right else np.promote_types(widened(left), widened(right))


def _common_dtype(values: list[Value], numbers: list[Any]) -> np.dtype:
    """A 0-d tensor, and then a number, counts only if it is of a higher category."""
    shaped = [value for value in values if value.rank]
    for other in shaped[1:]:
        if other.dtype != shaped[0].dtype and not (other.spec.is_float and shaped[0].spec.is_float):
            raise DTypeError(f"cannot combine {shaped[0].spec} and {other.spec}: cast one of them")
    tiers = (
        [value.dtype for value in shaped],
        [value.dtype for value in values if not value.rank],
        list(map(number_dtype, numbers)),
    )
    dtypes = [dtype for tier in tiers for dtype in tier]
    highest = max(_CATEGORY[kind_of(dtype)] for dtype in dtypes)
    deciding = ([dtype for dtype in tier if _CATEGORY[kind_of(dtype)] == highest] for tier in tiers)
    return reduce(_promote, next(filter(None, deciding)))


def unify(*operands: Any, floats: bool = False) -> list[Value]:
    """Tensors, arrays and numbers as values that are alike, and of a float type if `floats`."""
    items = [constant(x) if isinstance(x, np.ndarray) else x for x in operands]
    values = [item for item in items if isinstance(item, Value)]
    dtype = _common_dtype(values, [item for item in items if not isinstance(item, Value)])
    if floats and kind_of(dtype) != "f":
        dtype = to_dtype(None)
    alike = broadcast_together(*(value.astype(dtype) for value in values)) if values else []
    sizes, pending = alike[0].sizes if alike else (), iter(alike)
    return [
        next(pending) if isinstance(item, Value) else current_recorder().full(sizes, item, dtype)
        for item in items
    ]


def in_floats(formula: Callable[..., Value], *operands: Any) -> Value:
    """A formula of several steps, on unified floats. Halves are rounded only at its end."""
    alike = unify(*operands, floats=True)
    return formula(*(x.astype(widened(x.dtype)) for x in alike)).astype(alike[0].dtype)
