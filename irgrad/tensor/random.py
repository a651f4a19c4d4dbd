"""Random tensors, each a function of draws of 64 random bits an element."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from irgrad.dialects.core import RandomBitsOp
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.specs import FLOAT64, INT64, kind_of, widened
from irgrad.dialects.value import Value
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.generator import state_array
from irgrad.frontend.recording import constant_operation, current_recorder
from irgrad.tensor.arithmetic import add, clip, multiply
from irgrad.tensor.ordering import argsort
from irgrad.tensor.promotion import constant, unify
from irgrad.tensor.sizes import to_sizes

__all__ = [
    "normal",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
    "standard_normal",
    "uniform",
]


def _unit_interval(bits: Value, dtype: np.dtype) -> Value:
    """As many of the high bits as the float type holds exactly, as a number in [0, 1)."""
    if kind_of(dtype) != "f":
        raise DTypeError(f"needs a float dtype, but gets {dtype}")
    digits = ml_dtypes.finfo(dtype).nmant + 1
    return (bits >> 64 - digits).astype(dtype) * 2.0**-digits


@constant_operation
def rand(shape: Any, dtype: Any = None) -> Value:
    """Uniform numbers in [0, 1)."""
    return _unit_interval(current_recorder().random_bits(to_sizes(shape)), to_dtype(dtype))


@constant_operation
def uniform(
    shape: Any, dtype: Any = None, min: float = 0.0, max: float = 1.0, seed: int = 0
) -> Value:
    """Uniform numbers from `min` to `max`. A `seed` other than 0 gives the same ones each run."""
    wide = widened(dtype := to_dtype(dtype))
    if seed:
        state = constant(state_array(seed))
        bits = state.emitter.emit(RandomBitsOp, state, draw=0, shape=to_sizes(shape))
        unit = _unit_interval(bits, wide)
    else:
        unit = rand(shape, wide)
    return add(multiply(unit, max - min), min).astype(dtype)


@constant_operation
def randn(shape: Any, dtype: Any = None) -> Value:
    """Standard normal numbers, by the Box-Muller transform."""
    wide = widened(dtype := to_dtype(dtype))
    radius = ((1 - rand(shape, wide)).log() * -2).sqrt()
    return (radius * (rand(shape, wide) * math.tau).cos()).astype(dtype)


standard_normal = randn


@constant_operation
def normal(mean: Any = 0.0, std: Any = 1.0, shape: Any = None) -> Value:
    """Normal numbers. If `mean` or `std` is a tensor, the result has their shape."""
    mean, std = unify(mean, std, floats=True)
    noise = randn(mean.sizes if mean.rank or shape is None else shape, mean.dtype)
    return add(multiply(noise, std), mean).stop_gradient()


@constant_operation
def randint(low: int = 0, high: int | None = None, shape: Any = (1,), dtype: Any = None) -> Value:
    """Uniform integers from `low` to `high - 1`, or from 0 to `low - 1`."""
    if high is None:
        low, high = 0, low
    if low >= high:
        raise ShapeError(f"needs low below high, but gets {low} and {high}")
    bits = current_recorder().random_bits(to_sizes(shape))
    return ((bits >> 1) % (high - low) + low).astype(to_dtype(dtype, INT64))


@constant_operation
def rand_like(input: Value, *, dtype: Any = None) -> Value:
    """`rand` in the shape and dtype of `input`."""
    return rand(input.sizes, to_dtype(dtype, input.dtype))


@constant_operation
def randn_like(x: Value, dtype: Any = None) -> Value:
    """`randn` in the shape and dtype of `x`."""
    return randn(x.sizes, to_dtype(dtype, x.dtype))


@constant_operation
def randint_like(x: Value, low: int = 0, high: int | None = None, dtype: Any = None) -> Value:
    """`randint` in the shape and dtype of `x`."""
    return randint(low, high, x.sizes, to_dtype(dtype, x.dtype))


@constant_operation
def randperm(n: Any, dtype: Any = "int64") -> Value:
    """The numbers from 0 to `n - 1`, in a random order."""
    return argsort(current_recorder().random_bits(to_sizes([n]))).astype(to_dtype(dtype, INT64))


def truncated_normal(shape: Any, dtype: np.dtype, low: float, high: float) -> Value:
    """Standard normal numbers between two bounds, by inverting the distribution function."""
    if low > 0:  # chances near 0 are far more precise than those near 1
        return -truncated_normal(shape, dtype, -high, -low)
    first, last = (math.erfc(-bound / math.sqrt(2)) / 2 for bound in (low, high))
    chance = uniform(shape, FLOAT64, first, last)
    tail = chance.minimum(1 - chance).maximum(np.finfo(FLOAT64).tiny)
    # Abramowitz and Stegun's formula 26.2.23, which is within 4.5e-4 of the quantile.
    t = (tail.log() * -2).sqrt()
    above = (t * 0.010328 + 0.802853) * t + 2.515517
    below = ((t * 0.001308 + 0.189269) * t + 1.432788) * t + 1
    distance = t - above / below
    return clip((chance < 0.5).where(-distance, distance), low, high).astype(dtype)
