"""Python numbers that are known only when the program runs: open sizes, counters and the like.

Each is a 0-d tensor of Python's own precision, which yields to the dtype of any tensor it meets.
"""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from irgrad.dialects.specs import BOOL, FLOAT64, INT64
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import static_recording
from irgrad.frontend.shapes import Size
from irgrad.frontend.tensor import Tensor
from irgrad.jit.tracer import current, refuse
from irgrad.tensor.creation import full
from irgrad.tensor.manipulation import shape

DTYPES = {bool: BOOL, int: INT64, float: FLOAT64}
_KINDS = "bif"


def as_number(tensor: Tensor) -> Tensor:
    current().numbers.add(tensor)
    return tensor


def is_traced(value: Any) -> bool:
    return isinstance(value, Tensor) and value in current().numbers


def is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) or is_traced(value)


def rank_of(dtype: np.dtype) -> int:
    """Bools come before integers, and those before floats."""
    return _KINDS.find(dtype.kind) if dtype.kind in _KINDS else 1 if dtype.kind == "u" else 2


def python_type(value: Any) -> type:
    """`bool`, `int` or `float`, for a number or a tensor."""
    dtype = value.dtype if isinstance(value, Tensor) else np.asarray(value).dtype
    return list(DTYPES)[rank_of(dtype)]


def converted(value: Any, kind: type) -> Tensor:
    """As `kind(value)`, for a number or a tensor of one element."""
    if not isinstance(value, Tensor):
        return as_number(full([], value, DTYPES[kind]))
    if any(size not in (1, -1) for size in value.shape):
        refuse(f"a tensor of shape {value.shape} is not one {kind.__name__}")
    element = value.reshape([]) if value.ndim else value
    return as_number(element.astype(DTYPES[kind]).detach())


def sizes_of(tensor: Tensor) -> list[Any]:
    if tensor.spec.is_static:
        return tensor.shape
    return Size(n if n >= 0 else _open_size(tensor, at) for at, n in enumerate(tensor.shape))


def _open_size(tensor: Tensor, axis: int) -> Tensor:
    with static_recording("shape") as recorder:
        key = recorder.region, recorder.read(tensor).size(axis).ref
    if key not in (known := current().sizes):
        known[key] = as_number(shape(tensor)[axis])
    return known[key]


def beside(value: Any, others: list[Any]) -> Any:
    """`value`, in the dtype that it would take if it were a Python number among `others`."""
    if not is_traced(value):
        return value
    tensors = [x for x in others if isinstance(x, Tensor) and not is_traced(x)]
    if value.spec.is_float:
        return value.astype(next((x.dtype for x in tensors if x.spec.is_float), to_dtype(None)))
    is_alike = len(others) == 2 and tensors and tensors[0].dtype.kind == value.dtype.kind
    return value.astype(tensors[0].dtype) if is_alike else value


def apply(operator: Callable[..., Any], *operands: Any, least: type = bool) -> Any:
    """Applies an operator to operands of which some are traced numbers."""
    if not all(map(is_number, operands)):
        if any(isinstance(each, list | tuple | str) for each in operands):
            refuse("a Python sequence is repeated a number of times that depends on a tensor")
        return operator(*(beside(each, list(operands)) for each in operands))
    kind = max((least, *map(python_type, operands)), key=list(DTYPES).index)
    return as_number(operator(*(converted(each, kind) for each in operands)))
