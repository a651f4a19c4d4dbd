"""Ops that make a tensor from sizes and attributes alone."""

import math
from typing import Any, NoReturn

import numpy as np

from irgrad.dialects.batching import batched_size_error
from irgrad.dialects.core.logic import CastOp
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.extents import OPEN, Extent, Size
from irgrad.dialects.families import CompositeOp, ConstantOp
from irgrad.dialects.specs import (
    INT64,
    SIZE_SPEC,
    Number,
    Shape,
    TensorSpec,
    kind_of,
    may_equal,
    require_axes,
    require_kind,
)
from irgrad.dialects.value import Sizes, Value


def require_number_fits(number: Number | Extent, dtype: np.dtype) -> None:
    if isinstance(number, Extent):
        fits = dtype == INT64 and number is not OPEN
    elif kind_of(dtype) == "f":
        fits = True
    elif kind_of(dtype) == "b":
        fits = number in (0, 1)
    else:
        fits = isinstance(number, int) and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
    if not fits:
        raise DTypeError(f"{dtype} cannot hold {number}")


class FullOp(ConstantOp):
    """Every element is `value`, which may be a symbolic size."""

    name = "core.full"

    @staticmethod
    def infer(*, value: Number | Extent, shape: Shape, dtype: np.dtype) -> TensorSpec:
        require_number_fits(value, dtype)
        return TensorSpec(shape, dtype)

    @staticmethod
    def evaluate(*, value: float, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return np.broadcast_to(np.array(value, dtype), shape)


class DenseOp(ConstantOp):
    """A constant array."""

    name = "core.constant"

    @staticmethod
    def infer(*, value: np.ndarray) -> TensorSpec:
        return TensorSpec.of(value)

    @staticmethod
    def evaluate(*, value: np.ndarray) -> np.ndarray:
        return value


class IotaOp(ConstantOp):
    """Each element is its own index along `axis`."""

    name = "core.iota"

    @staticmethod
    def infer(*, axis: int, shape: Shape, dtype: np.dtype) -> TensorSpec:
        require_axes((axis,), spec := TensorSpec(shape, dtype))
        require_kind(spec, "fiu")
        return spec

    @staticmethod
    def evaluate(*, axis: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return np.broadcast_to(
            CastOp.evaluate(np.indices(shape, sparse=True)[axis], dtype=dtype), shape
        )


class DimOp(ConstantOp):
    """The size of one axis of `x`."""

    name = "core.dim"

    @staticmethod
    def infer(x: TensorSpec, *, axis: int) -> TensorSpec:
        require_axes((axis,), x)
        return SIZE_SPEC

    @staticmethod
    def evaluate(x: np.ndarray, *, axis: int) -> np.ndarray:
        return np.array(x.shape[axis], INT64)

    @staticmethod
    def fold(x: Value, *, axis: int) -> Value | None:
        return None if x.shape[axis] is OPEN else x.emitter.full((), x.shape[axis], INT64)

    @staticmethod
    def vectorize(size: Any, x: Value, *, axis: int) -> Value:
        known = x.size(axis + 1)
        return known if isinstance(known, Value) else x.emitter.full((), known, INT64)


def _broadcast_size(left: Size, right: Size) -> Size:
    if left != 1 and right != 1 and not may_equal(left, right):
        raise ShapeError(f"sizes {left} and {right} do not broadcast together")
    return right if left == 1 else left


class BroadcastSizeOp(ConstantOp):
    """The size that two open axes take when they broadcast together."""

    name = "core.broadcast_size"

    @staticmethod
    def infer(left: TensorSpec, right: TensorSpec) -> TensorSpec:
        if not left == right == SIZE_SPEC:
            raise ShapeError(f"needs two sizes of type {SIZE_SPEC}, but gets {left} and {right}")
        return SIZE_SPEC

    @staticmethod
    def evaluate(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.array(_broadcast_size(int(left), int(right)), INT64)

    @staticmethod
    def fold(left: Value, right: Value) -> Value | None:
        if left.splat is None or right.splat is None:
            return None
        return left.full_like(_broadcast_size(left.splat, right.splat))

    @staticmethod
    def vectorize(size: Any, left: Value, right: Value) -> NoReturn:
        raise batched_size_error()


_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def _like(word: Any, number: int) -> int:
    """64 bits as an operand for an int64 value, or for NumPy's uint64."""
    return number - (number >> 63 << 64) if isinstance(word, Value) else number


def _scramble(word: Any) -> Any:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    word = (word ^ word >> 30) * _like(word, 0xBF58476D1CE4E5B9)
    word = (word ^ word >> 27) * _like(word, 0x94D049BB133111EB)
    return word ^ word >> 31


def _stream(seed: Any, count: Any) -> Any:
    return _bits_at(_scramble(seed + _like(seed, _GOLDEN_RATIO)), count)


def _bits_at(stream: Any, position: Any) -> Any:
    return _scramble(stream + position * _like(position, _GOLDEN_RATIO))


class RandomBitsOp(CompositeOp):
    """64 random bits an element, from `state`, which holds a seed and a count of draws.

    They are a pure function of the seed, the count plus `draw`, and the element's row-major index.
    """

    name = "core.random_bits"

    @staticmethod
    def infer(state: TensorSpec, *, draw: int, shape: Shape) -> TensorSpec:
        if state != TensorSpec((2,), INT64):
            raise ShapeError(f"needs a state of type int64[2], but gets {state}")
        return TensorSpec(shape, INT64)

    @staticmethod
    def definition(state: Value, *, draw: int, shape: Sizes) -> Value:
        seed, count = (state.slice((at,), (1,)).reshape(()) for at in range(2))
        total = 1
        for size in shape:
            total = size * total
        streams = _stream(seed, count + draw).broadcast((total,))
        return _bits_at(streams, streams.positions(0)).reshape(shape)

    @classmethod
    def evaluate(cls, state: np.ndarray, *, draw: int, shape: tuple[int, ...]) -> np.ndarray:  # type: ignore[override]
        return cls.run_of(state, draw, 0, math.prod(shape)).reshape(shape)

    @staticmethod
    def run_of(state: np.ndarray, draw: int, start: int, stop: int) -> np.ndarray:
        """The elements from one row-major position up to another."""
        stream = _stream(state[:1].view(np.uint64), (state[1:] + draw).view(np.uint64))
        return _bits_at(stream, np.arange(start, stop, dtype=np.uint64)).view(INT64)
