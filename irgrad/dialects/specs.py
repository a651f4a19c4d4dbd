"""Shapes and element types as plain Python values, and their xDSL types."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self, TypeAlias

import ml_dtypes
import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.extents import OPEN, Extent, Size, is_nonnegative, product
from irgrad.dialects.extents_syntax import ExtentAttr

Number: TypeAlias = bool | int | float
Shape: TypeAlias = tuple[Size, ...]
Axes: TypeAlias = tuple[int, ...]

BOOL, INT32, INT64 = np.dtype("bool"), np.dtype("int32"), np.dtype("int64")
FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
FLOAT16, BFLOAT16 = np.dtype("float16"), np.dtype(ml_dtypes.bfloat16)
HALVES = frozenset([FLOAT16, BFLOAT16])
"""Types for storage. An op computes on them in float32, and rounds its result."""

ELEMENT_TYPES: dict[np.dtype, Attribute] = {
    BOOL: builtin.i1,
    np.dtype("uint8"): builtin.IntegerType(8, builtin.Signedness.UNSIGNED),
    np.dtype("int8"): builtin.i8,
    np.dtype("int16"): builtin.i16,
    INT32: builtin.i32,
    INT64: builtin.i64,
    FLOAT16: builtin.f16,
    BFLOAT16: builtin.bf16,
    FLOAT32: builtin.f32,
    FLOAT64: builtin.f64,
}
DTYPES = {element: dtype for dtype, element in ELEMENT_TYPES.items()}

MAX_RANK = 32
MAX_ELEMENTS = 2**56


def kind_of(dtype: np.dtype) -> str:
    """NumPy's letter for the kind of element. To NumPy itself, bfloat16 is not a float."""
    return "f" if dtype.type is ml_dtypes.bfloat16 else dtype.kind


def widened(dtype: np.dtype) -> np.dtype:
    """The type in which arithmetic on `dtype` is done."""
    return FLOAT32 if dtype in HALVES else dtype


@dataclass(frozen=True)
class TensorSpec:
    """The shape and element type of a value."""

    shape: Shape
    dtype: np.dtype

    @staticmethod
    def of(array: np.ndarray | np.generic) -> TensorSpec:
        return TensorSpec(array.shape, array.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> Size:
        return product(self.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    @property
    def is_float(self) -> bool:
        return kind_of(self.dtype) == "f"

    def with_shape(self, shape: Iterable[Size]) -> TensorSpec:
        return TensorSpec(tuple(shape), self.dtype)

    def with_dtype(self, dtype: np.dtype) -> Self:
        return type(self)(self.shape, dtype)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class ScalarSpec(TensorSpec):
    """One element inside a kernel. Pointwise ops take it as they take a tensor."""

    def __str__(self) -> str:
        return str(self.dtype)


SIZE_SPEC = TensorSpec((), INT64)
"""The type of an operand that gives an open size."""


@lru_cache(maxsize=4096)
def type_of(spec: TensorSpec) -> Attribute:
    """The xDSL type. Symbolic sizes show as `?`, and are spelled out in the encoding."""
    element = element_type(spec.dtype)
    if isinstance(spec, ScalarSpec):
        return element
    static = [size for size in spec.shape if isinstance(size, int)]
    if spec.rank > MAX_RANK or min(static, default=0) < 0 or math.prod(static) > MAX_ELEMENTS:
        raise ShapeError(
            f"a tensor has at most {MAX_RANK} axes, at most 2**56 elements and no negative size, "
            f"but this one is {spec}"
        )
    shape = [size if isinstance(size, int) else builtin.DYNAMIC_INDEX for size in spec.shape]
    named = [ExtentAttr(size) for size in spec.shape if isinstance(size, Extent)]
    if all(attribute.data is OPEN for attribute in named):
        return builtin.TensorType(element, shape)
    return builtin.TensorType(element, shape, builtin.ArrayAttr(named))


def element_type(dtype: np.dtype) -> Attribute:
    if dtype not in ELEMENT_TYPES:
        raise DTypeError(f"{dtype} is not supported; use {', '.join(map(str, ELEMENT_TYPES))}")
    return ELEMENT_TYPES[dtype]


def spec_of(xdsl_type: Attribute) -> TensorSpec:
    """The inverse of `type_of`. It is kept on the type, because hashing one is slow."""
    memo = xdsl_type.__dict__
    if "spec" not in memo:
        memo["spec"] = spec = _read_type(xdsl_type)
        type_of(spec)  # applies the limits on size
    return memo["spec"]


def _read_type(xdsl_type: Attribute) -> TensorSpec:
    if xdsl_type in DTYPES:
        return ScalarSpec((), DTYPES[xdsl_type])
    if not isinstance(xdsl_type, builtin.TensorType) or xdsl_type.element_type not in DTYPES:
        elements = ", ".join(map(str, DTYPES))
        raise DTypeError(f"{xdsl_type} is not a ranked tensor of one of {elements}")
    shape = xdsl_type.get_shape()
    named: list[Size] = [OPEN] * shape.count(builtin.DYNAMIC_INDEX)
    if not isinstance(encoding := xdsl_type.encoding, builtin.NoneAttr):
        items = list(encoding) if isinstance(encoding, builtin.ArrayAttr) else [encoding]
        if len(items) != len(named) or not all(isinstance(item, ExtentAttr) for item in items):
            raise ShapeError(f"the encoding of {xdsl_type} must list one #core.extent for each ?")
        named = [item.data for item in items if isinstance(item, ExtentAttr)]
    sizes = tuple(named.pop(0) if size == builtin.DYNAMIC_INDEX else size for size in shape)
    return TensorSpec(sizes, DTYPES[xdsl_type.element_type])


@dataclass
class Assumptions:
    """What type rules took for granted about symbolic sizes."""

    zero: list[Size] = field(default_factory=list)
    nonnegative: list[Size] = field(default_factory=list)


_assumptions: ContextVar[Assumptions | None] = ContextVar("assumptions", default=None)


@contextmanager
def recording_assumptions() -> Iterator[Assumptions]:
    token = _assumptions.set(recorded := Assumptions())
    try:
        yield recorded
    finally:
        _assumptions.reset(token)


def may_equal(left: Size, right: Size) -> bool:
    """False when two sizes surely differ. Otherwise they are assumed to be equal."""
    if left == right or left is OPEN or right is OPEN:
        return True
    difference = left - right
    if isinstance(difference, int):
        return False
    if recorded := _assumptions.get():
        recorded.zero.append(difference)
    return True


def may_reach(size: Size, least: Size) -> bool:
    """False when `size` is surely below `least`. Otherwise it is assumed not to be."""
    excess = size - least
    if isinstance(excess, int):
        return excess >= 0
    if excess is not OPEN and (recorded := _assumptions.get()) and not is_nonnegative(excess):
        recorded.nonnegative.append(excess)
    return True


def common_shape(left: Shape, right: Shape) -> Shape | None:
    """What is known of a shape that is both `left` and `right`, or None if there is none."""
    if left == right:
        return left
    if len(left) != len(right) or not all(map(may_equal, left, right)):
        return None
    return tuple(
        b if a is OPEN or isinstance(b, int) else a for a, b in zip(left, right, strict=True)
    )


def require_same_dtype(*specs: TensorSpec) -> None:
    for other in specs[1:]:
        if other.dtype != specs[0].dtype:
            raise DTypeError(
                f"needs operands of one dtype, but gets {specs[0]} and {other}: cast one of them"
            )


def require_kind(spec: TensorSpec, kinds: str) -> None:
    """`kinds` holds NumPy's letters for the kinds of element that are allowed."""
    if kind_of(spec.dtype) not in kinds:
        words = {"f": "floats", "i": "integers", "b": "booleans"}
        wanted = " or ".join(word for kind, word in words.items() if kind in kinds)
        raise DTypeError(f"needs {wanted}, but gets {spec}")


def require_axes(axes: Axes, spec: TensorSpec) -> None:
    if list(axes) != sorted(set(axes)) or not all(0 <= axis < spec.rank for axis in axes):
        raise ShapeError(f"needs rising axes of {spec}, but gets {list(axes)}")
