"""Large random tensors, which the interpreter computes a block at a time.

An initializer is a chain of pointwise ops on 64 random bits an element. Op by op, it would take
several times the memory of the parameter, and never be in cache. The numbers are the same.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import numpy as np

from irgrad.dialects.core import RandomBitsOp
from irgrad.dialects.families import PointwiseOp
from irgrad.dialects.op import TensorOp, evaluate_quietly
from irgrad.dialects.specs import Axes
from irgrad_runtime.forks import cached_property

BLOCK = 16000
LONGEST_CHAIN = 100


@dataclass
class Deferred:
    """An array that is not computed until NumPy asks for it."""

    shape: Axes
    dtype: np.dtype
    block: Callable[[int, int], np.ndarray]
    """The elements from one row-major position up to another."""
    depth: int = 0

    @cached_property
    def whole(self) -> np.ndarray:
        flat = np.empty(math.prod(self.shape), self.dtype)
        for start in range(0, flat.size, BLOCK):
            flat[start : start + BLOCK] = self.block(start, min(start + BLOCK, flat.size))
        return flat.reshape(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.whole, dtype, copy=copy)


def defer(op: TensorOp, operands: Sequence[Any]) -> Deferred | None:
    """The result of `op`, if it is many random bits, or pointwise on such tensors and numbers."""
    if isinstance(op, RandomBitsOp):
        return _defer_bits(op, np.asarray(operands[0]))
    chained = [x for x in operands if isinstance(x, Deferred)]
    if not chained or not isinstance(op, PointwiseOp) or op.can_fail:
        return None
    shape, depth = chained[0].shape, 1 + max(x.depth for x in chained)
    fits = (x.shape == shape and (isinstance(x, Deferred) or not any(x.strides)) for x in operands)
    if depth > LONGEST_CHAIN or not all(fits):
        return None
    readers = [x.block if isinstance(x, Deferred) else _repeated(x) for x in operands]

    @lru_cache(1)  # several users may ask for the same block in turn
    def block(start: int, stop: int) -> np.ndarray:
        return evaluate_quietly(type(op), [read(start, stop) for read in readers], op.attrs)

    return Deferred(shape, op.spec.dtype, block, depth)


def _defer_bits(op: RandomBitsOp, state: np.ndarray) -> Deferred | None:
    if not isinstance(count := op.spec.count, int) or count <= BLOCK:
        return None
    draw = op.attrs["draw"]
    return Deferred(
        cast(Axes, op.spec.shape),
        op.spec.dtype,
        lambda start, stop: op.run_of(state, draw, start, stop),
    )


def _repeated(number: np.ndarray) -> Callable[[int, int], np.ndarray]:
    flat = number.reshape(-1)
    return lambda start, stop: flat[start:stop]
