"""Two bfloat16 numbers in one int32, the first in its low bits, as a processor multiplies them."""

import numpy as np

from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import BFLOAT16, FLOAT32, INT32, TensorSpec, widened
from irgrad.dialects.value import NumpyEmitter, Value

_HIGH = -(1 << 16)


class PairsOp(TensorOp):
    """The memory of a vector of bfloat16 as pairs. A kernel reads it so, with no copy."""

    name = "kernel.pairs"
    takes_halves = True

    @staticmethod
    def infer(x: TensorSpec) -> TensorSpec:
        if x.dtype != BFLOAT16 or x.rank != 1 or x.count % 2 != 0:
            raise ShapeError(f"needs a vector of bfloat16 of an even length, but gets {x}")
        return TensorSpec((x.count // 2,), INT32)

    @staticmethod
    def evaluate(x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(x).view(INT32)


def holds_pairs_of(pairs: TensorSpec, x: TensorSpec) -> bool:
    return (pairs.dtype, x.dtype) == (INT32, BFLOAT16) and 2 * pairs.count == x.count


def dtype_of_sums(term: TensorSpec, is_pair: bool) -> np.dtype:
    if is_pair and term.dtype != INT32:
        raise DTypeError(f"needs pairs as int32, but gets {term}")
    return FLOAT32 if is_pair else widened(term.dtype)


def join(first: Value, second: Value) -> Value:
    low, high = (x.astype(FLOAT32).bitcast(INT32) for x in (first, second))
    return low >> 16 | high


def split(pair: Value) -> tuple[Value, Value]:
    """Both numbers, as float32."""
    return (pair << 16).bitcast(FLOAT32), (pair & _HIGH).bitcast(FLOAT32)


def split_arrays(*pairs: np.ndarray) -> list[list[np.ndarray]]:
    """The first numbers of each array, and then the second ones."""
    numbers = (split(NumpyEmitter().wrap(array)) for array in pairs)
    return [[value.ref for value in side] for side in zip(*numbers, strict=True)]
