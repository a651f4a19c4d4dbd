"""Functions that make tensors, copy them and assign to them."""

import math
from typing import Any

import numpy as np

from irgrad.dialects.core import IdentityOp, IotaOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import BOOL, ELEMENT_TYPES, FLOAT64, INT64
from irgrad.dialects.value import Value
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.eager.devices import on_current_device
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.trace import admit
from irgrad.frontend.eager.writes import add_view, has_views, write
from irgrad.frontend.mode import in_dynamic_mode, process, thread
from irgrad.frontend.places import Place, to_place
from irgrad.frontend.recording import (
    composite,
    constant_operation,
    current_recorder,
    locating,
    operation,
    recording,
)
from irgrad.frontend.state import create_tensor
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.transfers import transfer
from irgrad.tensor.promotion import constant, number_dtype
from irgrad.tensor.sizes import larger, to_size, to_sizes

__all__ = [
    "arange",
    "assign",
    "cast",
    "clone",
    "create_tensor",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "increment",
    "linspace",
    "logspace",
    "ones",
    "ones_like",
    "to_tensor",
    "zeros",
    "zeros_like",
]


@constant_operation
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Value:
    """A tensor of `shape` that is full of a number, or of the one element of a tensor."""
    if isinstance(fill_value, Value):
        element = (fill_value.reshape(()) if fill_value.rank else fill_value).astype(
            to_dtype(dtype)
        )
        return element.broadcast(to_sizes(shape))
    default = BOOL if isinstance(fill_value, bool) else None
    return current_recorder().full(to_sizes(shape), fill_value, to_dtype(dtype, default))


@constant_operation
def zeros(shape: Any, dtype: Any = None) -> Value:
    """A tensor of zeros."""
    return full(shape, 0, dtype)


@constant_operation
def ones(shape: Any, dtype: Any = None) -> Value:
    """A tensor of ones."""
    return full(shape, 1, dtype)


@constant_operation
def full_like(x: Value, fill_value: Any, dtype: Any = None) -> Value:
    """A tensor like `x` that is full of `fill_value`."""
    return full(x.sizes, fill_value, to_dtype(dtype, x.dtype))


@constant_operation
def zeros_like(x: Value, dtype: Any = None) -> Value:
    """Zeros in the shape of `x`."""
    return full_like(x, 0, dtype)


@constant_operation
def ones_like(x: Value, dtype: Any = None) -> Value:
    """Ones in the shape of `x`."""
    return full_like(x, 1, dtype)


empty, empty_like = zeros, zeros_like


def counting(count: Any, dtype: np.dtype = INT64) -> Value:
    return current_recorder().emit(IotaOp, axis=0, shape=(count,), dtype=dtype)


@constant_operation
def arange(start: Any = 0, end: Any = None, step: Any = 1, dtype: Any = None) -> Value:
    """The numbers from `start` up to `end`, `step` apart. Integer bounds may be tensors."""
    if end is None:
        start, end = 0, start
    if step == 0:
        raise ShapeError("the step must not be 0")
    if any(not isinstance(x, Value) and number_dtype(x).kind == "f" for x in (start, end, step)):
        count = max(math.ceil((end - start) / step), 0)
        return (counting(count, FLOAT64) * step + start).astype(to_dtype(dtype))
    start, end, step = map(to_size, (start, end, step))
    steps = counting(larger(-((start - end) // step), 0), INT64)
    step, start = (x.broadcast_like(steps) if isinstance(x, Value) else x for x in (step, start))
    return (steps * step + start).astype(to_dtype(dtype, INT64))


@constant_operation
def linspace(start: float, stop: float, num: int, dtype: Any = None) -> Value:
    """`num` evenly spaced numbers from `start` to `stop`, both included."""
    return constant(np.linspace(start, stop, num).astype(to_dtype(dtype)))


@constant_operation
def logspace(start: float, stop: float, num: int, base: float = 10.0, dtype: Any = None) -> Value:
    """`base` to the power of each number of `linspace`."""
    return constant(np.logspace(start, stop, num, base=base).astype(to_dtype(dtype)))


@constant_operation
def closed_range(
    start: float = 0, end: float | None = None, step: float = 1, dtype: Any = None
) -> Value:
    """As `arange`, but with `end` included, and in the default float type. It is `irgrad.range`."""
    if end is None:
        start, end = 0, start
    if step == 0:
        raise ShapeError("the step must not be 0")
    count = max(math.floor((end - start) / step) + 1, 0)
    return (counting(count, FLOAT64) * step + start).astype(to_dtype(dtype))


@constant_operation
def eye(num_rows: Any, num_columns: Any = None, dtype: Any = None) -> Value:
    """A matrix with ones on its diagonal."""
    grid = zeros([num_rows, num_rows if num_columns is None else num_columns])
    return grid.positions(0).equal(grid.positions(1)).astype(to_dtype(dtype))


@operation
def cast(x: Value, dtype: Any) -> Value:
    """`x` converted to `dtype`."""
    return x.astype(to_dtype(dtype))


@operation
def clone(x: Value) -> Value:
    """A copy of `x`, through which gradients pass."""
    return x.emitter.emit(IdentityOp, x)


_stopped = operation(Value.stop_gradient, "detach", differentiable=False)


def detach(x: Tensor) -> Tensor:
    """A view of `x`, through which no gradient passes."""
    view = tensor_of(x._slot) if in_dynamic_mode() and x.is_eager else _stopped(x)
    if has_views():
        add_view(x, view, None)
    return view


def _first_of(data: Any) -> Any:
    return _first_of(data[0]) if isinstance(data, list | tuple) and data else data


def to_array(data: Any, dtype: Any = None) -> np.ndarray:
    """A copy of an array, a number or nested lists. Python floats take the default dtype."""
    if isinstance(data, (np.ndarray, np.generic, Tensor)):
        if dtype is None and data.dtype in ELEMENT_TYPES:
            return np.array(data, order="C")
        return np.array(data, to_dtype(data.dtype.name if dtype is None else dtype), order="C")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError("the rows of a tensor must be equally long: pad them") from error
    first = _first_of(data)
    is_double = isinstance(first, Tensor) and first.dtype == FLOAT64
    is_untyped = array.dtype == FLOAT64 and not is_double
    return array.astype(to_dtype(array.dtype if dtype is None and not is_untyped else dtype), "C")


def to_tensor(
    data: Any, dtype: Any = None, place: Place | str | None = None, stop_gradient: bool = True
) -> Tensor:
    """A tensor that holds a copy of `data`. Python floats take the default dtype."""
    chosen = None if place is None else to_place(place)
    if isinstance(data, Tensor):
        tensor = cast(_stopped(data), to_dtype(dtype, data.dtype))
    elif thread.capture is None and not process.is_static:
        slot = admit(to_array(data, dtype))
        tensor = tensor_of(on_current_device(slot) if process.has_detours and not chosen else slot)
    else:
        with recording("to_tensor") as recorder:
            tensor = recorder.wrap(constant(to_array(data, dtype)), True, "to_tensor")
    if chosen is not None:
        tensor = transfer(tensor, chosen)
    tensor.stop_gradient = stop_gradient
    return tensor


def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor or an array. If given, `output` stands for the copy from now on."""
    if not isinstance(x, Tensor):
        x = to_tensor(np.atleast_1d(x) if np.isscalar(x) else np.asarray(x))
    if output is None:
        return clone(x)
    if not isinstance(output, Tensor):
        raise TypeError(f"assign needs a Tensor as 'output', but gets {type(output).__name__}")
    if has_views():
        with locating("assign"):
            write(output, x)
        return output
    with recording("assign") as recorder:
        recorder.rebind(output, recorder.read(x))
    if not output.persistable:
        output.stop_gradient = x.stop_gradient
    return output


@composite
def _increment(x: Tensor, value: float) -> None:
    with recording("increment") as recorder:
        if x.size != 1:
            raise ShapeError(f"needs a tensor of one element, but gets {x.spec}")
        recorder.rebind(x, recorder.read(x) + value)


def increment(x: Tensor, value: float = 1.0, name: str | None = None) -> Tensor:
    """Adds `value` to the one element of `x`, in place."""
    _increment(x, value)
    return x
