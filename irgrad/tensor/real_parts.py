"""The functions of complex numbers. No dtype is complex, so they see only real ones."""

import math

from irgrad.dialects.specs import BOOL
from irgrad.dialects.value import Value
from irgrad.frontend.recording import constant_operation, operation
from irgrad.tensor.promotion import as_float

__all__ = ["angle", "conj", "imag", "isreal", "real"]


@operation
def real(x: Value) -> Value:
    """The real part, which is `x`."""
    return x


@constant_operation
def imag(x: Value) -> Value:
    """The imaginary part, which is zero."""
    return x.full_like(0)


@operation
def conj(x: Value) -> Value:
    """The complex conjugate, which is `x`."""
    return x


@operation
def isreal(x: Value) -> Value:
    """Whether each element has no imaginary part, which is always so."""
    return x.full_like(True, BOOL)


@constant_operation
def angle(x: Value) -> Value:
    """The angle from the positive real axis: pi for a negative number, and otherwise 0."""
    x = as_float(x)
    return (x < 0).where(math.pi, x.isnan().where(x, 0))
