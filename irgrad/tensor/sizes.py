"""Reads the axes and shapes that users pass, and computes with sizes that may be open."""

import math
import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from irgrad.dialects.core import BroadcastOp, DenseOp, ReshapeOp
from irgrad.dialects.core.shaping import SliceOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import INT64, Axes, require_kind
from irgrad.dialects.value import Sizes, Value
from irgrad.frontend.arguments import as_list
from irgrad.frontend.varying import Varying


def to_axis(axis: Any, x: Value, added: int = 0) -> int:
    """An axis of `x`, which has `added` more axes, counted from the front."""
    rank = max(x.rank + added, 1)
    if not -rank <= operator.index(axis) < rank:
        raise ShapeError(f"axis {axis} is out of range for shape {list(x.shape)}")
    return operator.index(axis) % rank


def to_axes(axes: Any, x: Value) -> Axes:
    """Distinct axes of `x` in rising order. None or an empty list means all of them."""
    chosen = sorted(to_axis(axis, x) for axis in as_list(axes))
    if len(set(chosen)) != len(chosen):
        raise ShapeError(f"the axes {axes} repeat one")
    return tuple(chosen if chosen and x.rank else range(x.rank))


def _copied_from(size: Value) -> Value | None:
    """Looks through the ops of `shape(x)[0]`, so that a known size stays known."""
    if made := size.made_by(SliceOp):
        return SliceOp.fold(*made[0], **made[1])
    made = size.made_by(ReshapeOp) or size.made_by(BroadcastOp)
    return made[0][0] if made else None


def to_size(size: Any) -> Any:
    """An int, or a tensor of one integer, as an entry of `Sizes`."""
    if not isinstance(size, Value):
        return size.size if isinstance(size, Varying) else operator.index(size)
    require_kind(size.spec, "iu")
    if size.spec.count != 1:
        raise ShapeError(f"a size must be one number, but is {size.spec}")
    if (source := _copied_from(size)) is not None:
        return to_size(source)
    if size.splat is not None:
        return size.splat
    return (size.reshape(()) if size.rank else size).astype(INT64)


def to_sizes(shape: Any) -> Sizes:
    """A list of sizes, or a tensor that holds them."""
    if not isinstance(shape, Value):
        return tuple(map(to_size, shape if isinstance(shape, np.ndarray) else as_list(shape)))
    if made := shape.made_by(DenseOp):
        return to_sizes(made[1]["value"].ravel())
    if shape.rank == 0:
        return (to_size(shape),)
    if shape.rank != 1 or not isinstance(count := shape.shape[0], int):
        raise ShapeError(f"a shape needs one axis of a known size, but is {shape.spec}")
    return tuple(to_size(shape.slice((at,), (1,))) for at in range(count))


def replaced(sizes: Iterable[Any], axis: int, *new: Any) -> Sizes:
    """`sizes` with any number of entries in the place of one."""
    old = tuple(sizes)
    return (*old[:axis], *new, *old[axis + 1 :])


def product(sizes: Iterable[Any]) -> Any:
    """The product of some sizes. It emits no op for a factor of 1."""
    factors = list(sizes)
    known = math.prod(size for size in factors if not isinstance(size, Value))
    values = [size for size in factors if isinstance(size, Value)]
    return reduce(operator.mul, values if values and known == 1 else [*values, known])


def quotient(dividends: Sizes, divisors: Sizes) -> Any:
    """One product of sizes over another. Open sizes that they share cancel."""
    above = [size for size in dividends if isinstance(size, Value)]
    below = []
    for size in divisors:
        if isinstance(size, Value):
            twin = next((each for each in above if each.ref is size.ref), None)
            below.append(size) if twin is None else above.remove(twin)
    top, bottom = (
        product(s for s in sizes if isinstance(s, int)) for sizes in (dividends, divisors)
    )
    if bottom == 0:
        raise ShapeError("cannot work out a size of -1 beside a size of 0")
    common = math.gcd(top, bottom)
    dividend, divisor = product([*above, top // common]), product([*below, bottom // common])
    return dividend if divisor == 1 else dividend // divisor


def larger(a: Any, b: Any) -> Any:
    if isinstance(a, Value):
        return a.maximum(b)
    return b.maximum(a) if isinstance(b, Value) else max(a, b)


def smaller(a: Any, b: Any) -> Any:
    if isinstance(a, Value):
        return a.minimum(b)
    return b.minimum(a) if isinstance(b, Value) else min(a, b)


def count_up_to(counts: Value) -> Value:
    """The largest of some integers as a size, which is 0 if none is positive."""
    return counts.astype(INT64).reshape([product(counts.sizes)]).pad((1,), (0,)).max()
