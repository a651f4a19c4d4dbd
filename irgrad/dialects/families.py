"""Families of ops. Each supplies most of its members' rules, and names their kind of derivative.

One rule serves both modes of differentiation:

- a `PointwiseOp` gives its `partials`;
- a `LinearOp` gives its `transpose`;
- a `TangentOp` gives its `tangent`, built from linear ops, which reverse mode transposes;
- a `CompositeOp` may give nothing, and is then differentiated through its `definition`;
- a `ConstantOp` has no derivative by any operand.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from irgrad.dialects.batching import AXIS_ATTRIBUTES, lift, with_batch_axis
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.extents import Extent, Size
from irgrad.dialects.op import Attrs, TensorOp, evaluate_quietly, needs_widening
from irgrad.dialects.specs import (
    Shape,
    TensorSpec,
    common_shape,
    require_kind,
    require_same_dtype,
    widened,
)
from irgrad.dialects.value import NumpyEmitter, Value, with_known_sizes

Partial: TypeAlias = Value | float | Callable[[Value], Value] | None
"""A factor, a linear function that applies one (such as a mask), or None for zero."""

Index: TypeAlias = tuple[Size, ...]
Bounds: TypeAlias = tuple[tuple[Size, Size], ...]
"""Pairs `(index, extent)`, each of which asks that `0 <= index < extent`."""


class ConstantOp(TensorOp):
    """An op through which no gradient flows."""

    takes_halves = True


class PointwiseOp(TensorOp):
    """Computes each element of the result from the same element of each operand."""

    takes_scalars = True
    kinds: ClassVar[str] = "fiu"
    """NumPy's letters for the kinds of element that the op takes."""
    cost: ClassVar[int] = 1
    """Roughly how many vector instructions an element takes."""
    can_fail: ClassVar[bool] = False
    on_sizes: ClassVar[Callable[..., Size] | None] = None
    """The op's meaning on symbolic sizes."""
    scalar: ClassVar[Callable[..., Value] | None] = None
    """The op in terms of simpler ones, for every target. None if it is one instruction."""

    @staticmethod
    def partials(*operands: Any, **attrs: Any) -> tuple[Partial, ...]:
        """The derivative by each operand. It also gets the op's `result`, by keyword."""
        raise NotImplementedError

    @classmethod
    def vectorize(cls, size: Any, /, *operands: Value, **attrs: Any) -> Value:
        return operands[0].emitter.emit(cls, *(lift(x, size) for x in operands), **attrs)

    @classmethod
    def agree(cls, *specs: TensorSpec) -> TensorSpec:
        """The one spec of operands that must be alike."""
        require_same_dtype(*specs)
        require_kind(specs[0], cls.kinds)
        return same_shape(*specs)

    @classmethod
    def fold_splats(cls, operands: Sequence[Value], attrs: Attrs) -> Value | None:
        """The result as a constant, if each operand is one number throughout."""
        numbers = [operand.splat for operand in operands]
        if cls.can_fail or any(number is None for number in numbers):
            return None
        if any(isinstance(number, Extent) for number in numbers):
            if cls.on_sizes is None or operands[0].dtype != np.int64:
                return None
            return operands[0].full_like(cls.on_sizes(*numbers))
        arrays = [np.array(n, operand.dtype) for n, operand in zip(numbers, operands, strict=True)]
        result = evaluate_quietly(cls, arrays, attrs)
        return operands[0].full_like(result.item(), result.dtype)


def same_shape(first: TensorSpec, *others: TensorSpec) -> TensorSpec:
    """`first`, with what the others tell of its open sizes."""
    shape = first.shape
    for other in others:
        common = common_shape(shape, other.shape)
        if common is None:
            raise ShapeError(
                f"needs operands of one shape, but gets {first} and {other}: "
                "broadcast or reshape one of them"
            )
        shape = common
    return first if shape is first.shape else first.with_shape(shape)


class UnaryOp(PointwiseOp):
    @classmethod
    def infer(cls, x: TensorSpec) -> TensorSpec:
        return cls.agree(x)


class BinaryOp(PointwiseOp):
    @classmethod
    def infer(cls, x: TensorSpec, y: TensorSpec) -> TensorSpec:
        return cls.agree(x, y)


class LinearOp(TensorOp):
    """Linear in each float operand while the others stay fixed."""

    @staticmethod
    def transpose(cotangent: Value, *operands: Any, **attrs: Any) -> Any:
        """The cotangent of the operand, or a tuple with that of each operand."""
        raise NotImplementedError

    @classmethod
    def push_forward(
        cls, tangents: Sequence[Value | None], operands: Sequence[Value], attrs: Attrs
    ) -> Value:
        terms = [
            tangent.emitter.emit(cls, *operands[:at], tangent, *operands[at + 1 :], **attrs)
            for at, tangent in enumerate(tangents)
            if tangent is not None
        ]
        return sum(terms[1:], terms[0])


class ViewOp(TensorOp):
    """Moves elements without computing on them, so it can become an index map."""

    takes_halves = True

    @staticmethod
    def locate(index: Index, x: TensorSpec, /, *arguments: Any, **attrs: Any) -> Index:
        """The element of `x` that the result holds at `index`."""
        raise NotImplementedError

    @staticmethod
    def bounds(index: Index, x: TensorSpec, /, *arguments: Any, **attrs: Any) -> Bounds:
        """Where `locate` holds. Elsewhere the result is the attribute `fill`."""
        return ()

    @classmethod
    def vectorize(cls, size: Any, /, *operands: Any, **attrs: Any) -> Value | None:
        """It holds for a view that names the axes that it changes, in the usual attributes."""
        is_understood = attrs.keys() <= {*AXIS_ATTRIBUTES, "fill"}
        return with_batch_axis(cls, size, *operands, **attrs) if is_understood else None


class TangentOp(TensorOp):
    """Neither pointwise nor linear."""

    tangent: ClassVar[Callable[..., Value] | None] = None
    """Takes a tangent of the first operand, the operands, the attributes and the `result`."""


class CompositeOp(TangentOp):
    """Defined by a function of other ops, which `decompose` puts in its place."""

    @staticmethod
    def definition(*operands: Any, **attrs: Any) -> Value:
        raise NotImplementedError

    @classmethod
    def expand(cls, *operands: Value, **attrs: Any) -> Value:
        """Its definition, which on half-precision operands works in float32."""
        if not needs_widening(cls, operands):
            return cls.definition(*operands, **attrs)
        spec = cls.infer(*(x.spec for x in operands), **with_known_sizes(attrs))
        assert spec is not None
        wide = (x.astype(widened(x.dtype)) for x in operands)
        return cls.definition(*wide, **attrs).astype(spec.dtype)

    @classmethod
    def evaluate(cls, *operands: np.ndarray, **attrs: Any) -> np.ndarray:
        return cls.definition(*map(NumpyEmitter().wrap, operands), **attrs).ref


def drop_axes(shape: Sequence[Any], axes: Sequence[int]) -> Shape:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def inverse(perm: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))
