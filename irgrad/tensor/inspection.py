"""Questions about tensors, shapes and dtypes, and how tensors print."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.specs import INT32, kind_of
from irgrad.dialects.value import Value
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.frontend.shapes import Size
from irgrad.frontend.tensor import Tensor, print_options
from irgrad.tensor.manipulation import numel

__all__ = [
    "Size",
    "broadcast_shape",
    "broadcast_shapes",
    "check_shape",
    "finfo",
    "iinfo",
    "is_complex",
    "is_empty",
    "is_floating_point",
    "is_integer",
    "is_tensor",
    "rank",
    "set_printoptions",
    "tolist",
]


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor."""
    return isinstance(x, Tensor)


def _kind(x: Tensor) -> str:
    if not isinstance(x, Tensor):
        raise TypeError(f"expected a Tensor, but got {type(x).__name__}")
    return kind_of(x.dtype)


def is_floating_point(x: Tensor) -> bool:
    """Whether the elements are floats."""
    return _kind(x) == "f"


def is_integer(x: Tensor) -> bool:
    """Whether the elements are integers, which booleans are not."""
    return _kind(x) in "iu"


def is_complex(x: Tensor) -> bool:
    """Whether the elements are complex, which they never are."""
    return _kind(x) == "c"


def tolist(x: Tensor) -> Any:
    """The value as nested lists of Python numbers."""
    return x.tolist()


@operation
def is_empty(x: Value) -> Value:
    """Whether there is no element, as a 0-d tensor."""
    return numel(x).equal(0)


@operation
def rank(input: Value) -> Value:
    """The number of axes, as a 0-d int32 tensor."""
    return input.emitter.full((), input.rank, INT32)


def broadcast_shapes(*shapes: Sequence[int]) -> list[int]:
    """The shape that some shapes broadcast to. -1 is an open size."""
    result = []
    for back in range(max(map(len, shapes), default=0), 0, -1):
        sizes = {operator.index(shape[-back]) for shape in shapes if len(shape) >= back}
        if len(known := sizes - {1, -1}) > 1:
            raise ShapeError(f"the shapes {list(shapes)} do not broadcast together")
        result.append(known.pop() if known else min(sizes))
    return result


def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[int]:
    """`broadcast_shapes` for two."""
    return broadcast_shapes(x_shape, y_shape)


def check_shape(
    shape: Any,
    op_name: str,
    expected_shape_type: Any = (list, tuple, Tensor),
    expected_element_type: Any = (int, Tensor),
    expected_tensor_dtype: Sequence[Any] = ("int32", "int64"),
) -> None:
    """Raises unless a shape, its entries, and the dtypes of any tensors are as expected."""
    entries = list(shape) if isinstance(shape, list | tuple) else []
    dtypes = {x.dtype for x in (shape, *entries) if isinstance(x, Tensor)}
    if not (
        isinstance(shape, expected_shape_type)
        and all(isinstance(size, expected_element_type) for size in entries)
        and dtypes <= set(map(to_dtype, expected_tensor_dtype))
    ):
        raise DTypeError(f"{op_name} cannot take {shape!r} as a shape")


@dataclass(init=False)
class iinfo:
    """The limits of an integer dtype."""

    min: int
    max: int
    bits: int
    dtype: str

    def __init__(self, dtype: Any) -> None:
        limits = np.iinfo(chosen := to_dtype(dtype))
        self.min, self.max, self.bits, self.dtype = limits.min, limits.max, limits.bits, chosen.name


@dataclass(init=False)
class finfo:
    """The limits of a float dtype, as Python numbers."""

    min: float
    max: float
    eps: float
    resolution: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str

    def __init__(self, dtype: Any) -> None:
        limits = ml_dtypes.finfo(chosen := to_dtype(dtype))
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.smallest_normal = self.tiny = float(limits.smallest_normal)
        self.resolution, self.bits, self.dtype = 10.0**-limits.precision, limits.bits, chosen.name


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Chooses how tensors print. An option that is None stays, and NumPy's own are not touched.

    A tensor with more than `threshold` elements shows only `edgeitems` at each end of an axis.
    """
    counts = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "max_line_width": linewidth,
    }
    chosen = {name: operator.index(count) for name, count in counts.items() if count is not None}
    if any(count < 0 for count in chosen.values()):
        raise ValueError(f"print options cannot be negative, but are {chosen}")
    print_options.update(chosen)
    if sci_mode is not None:
        print_options["suppress_small"] = not sci_mode
        print_options["formatter"] = {"float_kind": _scientific} if sci_mode else None


def _scientific(number: float) -> str:
    return f"{number:.{print_options.get('precision', 8)}e}"
