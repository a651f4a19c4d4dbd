"""Running sums and sorting, along the last axis. Both are defined on blocks, in parallel."""

import math
from typing import cast

import numpy as np

from irgrad.dialects.batching import with_batch_axis
from irgrad.dialects.builder import Builder
from irgrad.dialects.control import loop
from irgrad.dialects.core import ScatterAddOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import CompositeOp, LinearOp
from irgrad.dialects.kernel import ScanOp
from irgrad.dialects.kernel.scans import running_dtype
from irgrad.dialects.op import Precision
from irgrad.dialects.specs import INT32, INT64, TensorSpec, require_kind
from irgrad.dialects.value import Value

SUM_BLOCK = 16
SUM_LEVELS = 3
"""For an open size. What is left after these levels, n / 4096 totals, is added pair by pair."""
DIGIT_BITS = 4
DIGITS = 1 << DIGIT_BITS
SORT_BLOCK = DIGITS
"""As many as there are digits, so that the table of counts is as large as the data."""
LONGEST_PAIRED = 384
"""A row up to this long is sorted by comparing all its pairs, with no loop."""


def in_blocks(x: Value, block: int, fill: int = 0) -> Value:
    """The last axis as two, of which the second is `block` long."""
    *lead, count = x.sizes
    blocks = (count + (block - 1)) // block
    start, shape = (0,) * x.rank, (*lead, blocks * block)
    padded = x.emitter.call("core.pad", x, start=start, shape=shape, fill=x.dtype.type(fill).item())
    return padded.reshape((*lead, blocks, block))


def joined(blocks: Value) -> Value:
    *lead, count, block = blocks.sizes
    return blocks.reshape((*lead, count * block))


def _cut_like(padded: Value, x: Value) -> Value:
    return padded.slice((0,) * x.rank, x.sizes)


def _pairs(x: Value) -> tuple[Value, Value, Value]:
    """For each two elements of a row: the other, the own, and how far the other is behind."""
    last, shape = x.rank - 1, (*x.sizes, x.size(-1))
    other, own = (x.unsqueeze((axis,)).broadcast(shape) for axis in (last + 1, last))
    return other, own, own.positions(last + 1, INT32) - own.positions(last, INT32)


def _running_sum(x: Value, levels: int) -> Value:
    count, last = x.shape[-1], x.rank - 1
    if count <= SUM_BLOCK if isinstance(count, int) else levels == 0:
        other, _, distance = _pairs(x)
        return (distance >= 0).where(other, 0).sum([last])
    within = _running_sum(blocks := in_blocks(x, SUM_BLOCK), 0)
    totals = blocks.sum([last + 1]).astype(running_dtype(x.dtype))
    totals = _running_sum(totals, levels - 1).astype(x.dtype)
    before = _cut_like(totals.pad((0,) * last + (1,), (0,) * x.rank), totals)
    return _cut_like(joined(within + spread(before, (last + 1,), within)), x)


class _AlongLastAxisOp(CompositeOp):
    vectorize = classmethod(with_batch_axis)

    @staticmethod
    def require_axis(x: TensorSpec) -> None:
        if not x.rank:
            raise ShapeError(f"needs at least one axis, but gets {x}")


class CumsumOp(_AlongLastAxisOp, LinearOp):
    """Each element plus those before it, or with `reverse` those after it.

    A CPU takes one pass, in float64. In the definition, the totals of blocks add up in float64.
    """

    name = "core.cumsum"
    precision = Precision.FULL

    @classmethod
    def infer(cls, x: TensorSpec, *, reverse: bool = False) -> TensorSpec:
        require_kind(x, "fiu")
        cls.require_axis(x)
        return x

    @classmethod
    def evaluate(cls, x: np.ndarray, *, reverse: bool) -> np.ndarray:  # type: ignore[override]
        return ScanOp.evaluate(x, axis=x.ndim - 1, reverse=reverse)

    @staticmethod
    def definition(x: Value, *, reverse: bool) -> Value:
        def in_order(y: Value) -> Value:
            return y.emitter.call("core.flip", y, axes=(y.rank - 1,)) if reverse else y

        return in_order(_running_sum(in_order(x), SUM_LEVELS))

    @staticmethod
    def transpose(cotangent: Value, x: Value, *, reverse: bool) -> Value:
        return x.emitter.emit(CumsumOp, cotangent, reverse=not reverse)


def sort_keys(x: Value, descending: bool = False) -> Value:
    """Signed integers in the order of `x`, with both zeros equal and NaN the largest."""
    if descending:
        return ~sort_keys(x)
    dtype = INT64 if x.dtype.itemsize == 8 else INT32
    if not x.spec.is_float:
        return x.astype(dtype)
    magnitude = abs(x).bitcast(dtype)
    return x.isnan().where(np.iinfo(dtype).max, (x < 0).where(-magnitude, magnitude))


def _placed(x: Value, places: Value) -> Value:
    return x.emitter.emit(ScatterAddOp, x, places, batch=x.rank - 1, shape=x.sizes)


def _sum_before(x: Value) -> Value:
    return x.emitter.emit(CumsumOp, x) - x


def _places_by_digit(digits: Value) -> Value:
    """Where a stable sort puts each digit. The digits are in blocks, and the places are not."""
    last = digits.rank - 1
    # An int64 has a field for each digit, so one running sum counts them all within a block.
    field = digits.astype(INT64) * DIGIT_BITS
    among_equals = (_sum_before(field.full_like(1) << field) >> field).astype(INT32) & DIGITS - 1
    # Comparing with every digit is quicker than a scatter to count them and a gather to look up.
    shape = (*digits.sizes, DIGITS)
    each = digits.unsqueeze((last + 1,)).broadcast(shape)
    is_digit = each.equal(each.positions(last + 1, INT32))
    counts = is_digit.astype(INT32).sum([last])
    smaller = spread(_sum_before(counts.sum([last - 1])), (last - 1,), counts)
    starts = smaller + _sum_before(counts.mT).mT
    return joined(is_digit.where(spread(starts, (last,), each), 0).sum([last + 1]) + among_equals)


def _radix_order(keys: Value) -> Value:
    """Sorts by one digit after another, from the lowest."""
    limits, builder = np.iinfo(keys.dtype), cast(Builder, keys.emitter)
    blocks = in_blocks(keys, SORT_BLOCK, limits.max) ^ limits.min  # in unsigned order

    def step(unsorted: Value, order: Value, shift: Value) -> list[Value]:
        digits = (unsorted >> shift.broadcast_like(unsorted)) & DIGITS - 1
        places = _places_by_digit(digits.astype(INT32).reshape(blocks.sizes))
        return [_placed(unsorted, places), _placed(order, places)]

    passes = (math.ceil(limits.bits / DIGIT_BITS),)
    shifts = builder.full(passes, 0, keys.dtype).positions(0, keys.dtype) * DIGIT_BITS
    flat = joined(blocks)
    _, order = loop(builder, step, [flat, flat.positions(keys.rank - 1, INT32)], [shifts])
    return _cut_like(order, keys).astype(INT64)


class ArgsortOp(_AlongLastAxisOp):
    """The positions that sort each row. Equal elements keep their order, and NaN is the largest."""

    name = "core.argsort"

    @classmethod
    def infer(cls, x: TensorSpec, *, descending: bool = False) -> TensorSpec:
        cls.require_axis(x)
        return x.with_dtype(INT64)

    @classmethod
    def evaluate(cls, x: np.ndarray, *, descending: bool) -> np.ndarray:  # type: ignore[override]
        if descending:
            return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
        return np.argsort(x, kind="stable")

    @staticmethod
    def definition(x: Value, *, descending: bool) -> Value:
        keys, last = sort_keys(x, descending), x.rank - 1
        if not isinstance(count := x.shape[-1], int) or count > LONGEST_PAIRED:
            return _radix_order(keys)
        other, own, distance = _pairs(keys)
        is_ahead = (other < own) | (other.equal(own) & (distance > 0))
        return _placed(keys.positions(last), is_ahead.astype(INT32).sum([last]))
