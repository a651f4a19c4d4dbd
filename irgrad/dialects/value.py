"""The operator-overloading wrapper in which every rule is written.

A `Value` belongs to an `Emitter`, which decides what an operator does: add an op to a block,
compute with NumPy, or write an LLVM instruction. Operators never broadcast; a Python number
stands for a tensor full of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeAlias, cast

import numpy as np

from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.extents import OPEN, Extent, Size
from irgrad.dialects.op import OPS, Attrs, TensorOp, evaluate_quietly
from irgrad.dialects.specs import BOOL, INT64, Axes, Number, Shape, TensorSpec, may_equal

Operand: TypeAlias = "Value | Number | Extent"
Sizes: TypeAlias = tuple[Any, ...]
"""Sizes as rules see them: each an int, an `Extent`, or a `Value` that holds an open size."""


class Emitter:
    """Gives ops their meaning."""

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        raise NotImplementedError

    def call(self, name: str, /, *operands: Value, **attrs: Any) -> Value:
        """Emits the op that is registered under `name`."""
        return self.emit(cast(type[TensorOp], OPS[name]), *operands, **attrs)

    def full(self, shape: Sizes, number: Number | Extent, dtype: np.dtype) -> Value:
        if not isinstance(number, Extent):
            try:
                with np.errstate(over="ignore"):
                    number = dtype.type(number).item()
            except OverflowError:
                raise DTypeError(f"{dtype} cannot hold {number}") from None
        return self.call("core.full", value=number, shape=tuple(shape), dtype=dtype)

    def open_size(self, value: Value, axis: int) -> Value:
        """The run-time size of an open axis."""
        return self.call("core.dim", value, axis=axis)

    def producer(
        self, value: Value, kind: type = object
    ) -> tuple[type[TensorOp], Sequence[Value], Attrs] | None:
        """The op that made `value`, with its operands and attributes, if it is a known `kind`."""
        return None


def _unary(name: str) -> Callable[[Value], Value]:
    return lambda x: x.emitter.call(name, x)


def _binary(name: str, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    if swapped:
        return lambda x, other: x.emitter.call(name, x.like(other), x)
    return lambda x, other: x.emitter.call(name, x, x.like(other))


def _reduction(name: str) -> Callable[..., Value]:
    def apply(x: Value, axes: Iterable[int] | None = None, keepdims: bool = False) -> Value:
        chosen = tuple(range(x.rank) if axes is None else sorted(axes))
        result = x.emitter.call(name, x, axes=chosen)
        return result.unsqueeze(chosen) if keepdims else result

    return apply


class Value:
    """A tensor of some emitter. `ref` is that emitter's own handle on it."""

    __slots__ = ("emitter", "ref", "spec")
    __array_ufunc__ = None  # makes a NumPy scalar on the left defer to the operators below

    def __init__(self, emitter: Emitter, ref: Any, spec: TensorSpec) -> None:
        self.emitter, self.ref, self.spec = emitter, ref, spec

    def __repr__(self) -> str:
        return f"Value({self.spec})"

    def __bool__(self) -> bool:
        raise TypeError("a Value has no truth value while a program is being built")

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> np.dtype:
        return self.spec.dtype

    @property
    def rank(self) -> int:
        return len(self.spec.shape)

    def size(self, axis: int) -> Any:
        """One entry of `sizes`."""
        size = self.shape[axis]
        return self.emitter.open_size(self, axis % self.rank) if size is OPEN else size

    @property
    def sizes(self) -> Sizes:
        return tuple(self.size(axis) for axis in range(self.rank))

    def made_by(self, op: type[TensorOp]) -> tuple[Sequence[Value], Attrs] | None:
        """The operands and attributes of the op that made this value, if it is an `op`."""
        producer = self.emitter.producer(self, op)
        return producer and producer[1:]

    @property
    def splat(self) -> Any:
        """The number that every element is known to be, or None."""
        made = self.made_by(cast(type[TensorOp], OPS["core.full"]))
        return made[1]["value"] if made else None

    def like(self, other: Operand) -> Value:
        """`other` as an operand to go with this value."""
        return other if isinstance(other, Value) else self.full_like(other)

    def full_like(self, number: Number | Extent, dtype: np.dtype | None = None) -> Value:
        return self.emitter.full(self.sizes, number, self.dtype if dtype is None else dtype)

    def positions(self, axis: int, dtype: np.dtype = INT64) -> Value:
        """Each element's index along `axis`."""
        return self.emitter.call("core.iota", axis=axis, shape=self.sizes, dtype=dtype)

    __add__, __radd__ = _binary("core.add"), _binary("core.add", True)
    __sub__, __rsub__ = _binary("core.subtract"), _binary("core.subtract", True)
    __mul__, __rmul__ = _binary("core.multiply"), _binary("core.multiply", True)
    __truediv__, __rtruediv__ = _binary("core.divide"), _binary("core.divide", True)
    __floordiv__, __rfloordiv__ = _binary("core.floor_divide"), _binary("core.floor_divide", True)
    __mod__, __rmod__ = _binary("core.remainder"), _binary("core.remainder", True)
    __pow__, __rpow__ = _binary("core.pow"), _binary("core.pow", True)
    __lt__, __gt__ = _binary("core.less"), _binary("core.less", True)
    __le__, __ge__ = _binary("core.less_equal"), _binary("core.less_equal", True)
    __and__, __or__, __xor__ = _binary("core.and"), _binary("core.or"), _binary("core.xor")
    __lshift__, __rshift__ = _binary("core.shift_left"), _binary("core.shift_right")
    equal = _binary("core.equal")
    maximum, minimum = _binary("core.maximum"), _binary("core.minimum")

    __neg__, __abs__ = _unary("core.negate"), _unary("core.abs")
    floor, round, sqrt = _unary("core.floor"), _unary("core.round"), _unary("core.sqrt")
    exp, expm1 = _unary("core.exp"), _unary("core.expm1")
    log, log1p = _unary("core.log"), _unary("core.log1p")
    sin, cos = _unary("core.sin"), _unary("core.cos")
    tanh, erf = _unary("core.tanh"), _unary("core.erf")
    stop_gradient = _unary("core.stop_gradient")

    sum = _reduction("core.reduce_sum")
    max, min = _reduction("core.reduce_max"), _reduction("core.reduce_min")

    def __invert__(self) -> Value:
        return self ^ self.full_like(self.dtype == BOOL or (~self.dtype.type(0)).item())

    def __matmul__(self, other: Value) -> Value:
        return self.emitter.call("core.matmul", self, other)

    def isnan(self) -> Value:
        return ~self.equal(self)

    def multiply_add(self, factor: Operand, term: Operand) -> Value:
        return self.emitter.call("core.multiply_add", self, self.like(factor), self.like(term))

    def where(self, if_true: Operand, if_false: Operand) -> Value:
        """Chooses by this boolean value. At least one choice must be a `Value`."""
        model = cast(Value, if_true if isinstance(if_true, Value) else if_false)
        return self.emitter.call("core.where", self, model.like(if_true), model.like(if_false))

    def astype(self, dtype: np.dtype) -> Value:
        return self if dtype == self.dtype else self.emitter.call("core.cast", self, dtype=dtype)

    def bitcast(self, dtype: np.dtype) -> Value:
        return self.emitter.call("core.bitcast", self, dtype=dtype)

    def reshape(self, shape: Iterable[Any]) -> Value:
        return self.emitter.call("core.reshape", self, shape=tuple(shape))

    def unsqueeze(self, axes: Axes) -> Value:
        """Adds axes of size 1, which become the result's `axes`."""
        sizes = iter(self.sizes)
        rank = self.rank + len(axes)
        return self.reshape([1 if axis in axes else next(sizes) for axis in range(rank)])

    def transpose(self, perm: Iterable[int]) -> Value:
        return self.emitter.call("core.transpose", self, perm=tuple(perm))

    @property
    def mT(self) -> Value:
        """The transpose of each matrix in the last two axes."""
        return self.transpose([*range(self.rank - 2), self.rank - 1, self.rank - 2])

    def broadcast(self, shape: Iterable[Any]) -> Value:
        shape = tuple(shape)
        if same_sizes(shape, self.sizes):
            return self
        return self.emitter.call("core.broadcast", self, shape=shape)

    def broadcast_like(self, other: Value) -> Value:
        return self.broadcast(other.sizes)

    def sum_to(self, shape: Iterable[Any]) -> Value:
        return self.emitter.call("core.sum_to", self, shape=tuple(shape))

    def slice(self, start: Sizes, shape: Sizes, step: Axes = ()) -> Value:
        step = step if any(each != 1 for each in step) else ()
        return self.emitter.call("core.slice", self, start=start, shape=shape, step=step)

    def pad(self, low: Sizes, high: Sizes, fill: Number = 0) -> Value:
        """Adds `low` elements before each axis and `high` after it."""
        if same_sizes((*low, *high), (0,) * 2 * self.rank):
            return self
        shape = tuple(
            add_sizes(size, before, after)
            for size, before, after in zip(self.sizes, low, high, strict=True)
        )
        fill = self.dtype.type(fill).item()
        return self.emitter.call("core.pad", self, start=low, shape=shape, fill=fill)


def filled_with_size(x: Value, size: Any) -> Value:
    """A tensor like `x` that is full of one size."""
    if isinstance(size, Value):
        return size.astype(x.dtype).broadcast_like(x)
    return x.full_like(size)


def add_sizes(*sizes: Any) -> Any:
    """The sum of some sizes. It emits no op for a zero."""
    total = sum(size for size in sizes if not isinstance(size, Value))
    values = [size for size in sizes if isinstance(size, Value)]
    return reduce(lambda a, b: a + b, [*values, total] if total or not values else values)


def same_sizes(left: Sizes, right: Sizes) -> bool:
    """Whether two lists of sizes are certainly equal."""
    return len(left) == len(right) and all(
        a.ref is b.ref if isinstance(a, Value) and isinstance(b, Value) else a == b
        for a, b in zip(left, right, strict=True)
    )


def broadcast_sizes(*shapes: Sizes) -> Sizes | None:
    """The shape that NumPy's rules give, or None when the shapes surely clash."""
    rank = max(map(len, shapes))
    result: list[Any] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            known = result[axis]
            if size == 1 or same_sizes((known,), (size,)):
                continue
            if isinstance(known, Value) and isinstance(size, Value):
                result[axis] = known.emitter.call("core.broadcast_size", known, size)
            elif known == 1 or isinstance(known, Value):
                result[axis] = size
            elif not isinstance(size, Value) and not may_equal(known, size):
                return None
    return tuple(result)


def broadcast_together(*values: Value) -> list[Value]:
    """The values at one shape, by NumPy's rules."""
    shape = broadcast_sizes(*(value.sizes for value in values))
    if shape is None:
        shapes = " and ".join(str(list(value.shape)) for value in values)
        raise ShapeError(f"shapes {shapes} do not broadcast together")
    return [value.broadcast(shape) for value in values]


def known_size(size: Any) -> Size:
    """One entry of `Sizes` as type rules see it."""
    return OPEN if isinstance(size, Value) else size


def with_known_sizes(attrs: Attrs) -> Attrs:
    """Attributes as type rules see them."""
    return {n: tuple(map(known_size, a)) if isinstance(a, tuple) else a for n, a in attrs.items()}


class NumpyEmitter(Emitter):
    """Computes each op at once. A value's `ref` is its array."""

    def wrap(self, array: np.ndarray) -> Value:
        return Value(self, array, TensorSpec.of(array))

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        attrs = op.defaults | attrs
        op.infer(*(operand.spec for operand in operands), **attrs)
        return self.wrap(evaluate_quietly(op, [operand.ref for operand in operands], attrs))
