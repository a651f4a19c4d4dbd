"""The bits of a float by arithmetic, for the opsets before `BitCast`. A NaN loses its payload."""

import math

import ml_dtypes
import numpy as np

from irgrad.dialects.specs import FLOAT64, INT64
from irgrad.dialects.value import Value


def to_bits(x: Value) -> Value:
    """As int64, with the sign extended."""
    info, wide = ml_dtypes.finfo(x.dtype), x.astype(FLOAT64)
    size, one = abs(wide), 2**info.nmant
    nearest = (size.log() / math.log(2)).round()
    exponent = (size < 2.0**nearest).where(nearest - 1, nearest).maximum(info.minexp)
    # The leading 1 of a normal number adds the one that its field of exponents lacks here.
    mantissa = (size / 2.0**exponent * one).astype(INT64)
    finite = (exponent - info.minexp).astype(INT64) * one + mantissa
    infinite = finite.full_like((2**info.nexp - 1) * one)
    word = (size < math.inf).where(finite, size.isnan().where(infinite + one // 2, infinite))
    return ((wide < 0) | (1 / wide < 0)).where(word + -(2 ** (info.bits - 1)), word)


def from_bits(word: Value, dtype: np.dtype) -> Value:
    """The inverse of `to_bits`."""
    info = ml_dtypes.finfo(dtype)
    is_negative, one = word < 0, 2**info.nmant
    word = is_negative.where(word - -(2 ** (info.bits - 1)), word)
    field, fraction = word // one, word % one
    mantissa = (field > 0).where(fraction + one, fraction).astype(FLOAT64) / one
    finite = mantissa * 2.0 ** (field.maximum(1) + (info.minexp - 1)).astype(FLOAT64)
    special = fraction.equal(0).where(finite.full_like(math.inf), math.nan)
    size = field.equal(2**info.nexp - 1).where(special, finite)
    return (size * is_negative.where(size.full_like(-1), 1)).astype(dtype)
