"""Pointwise functions of one tensor."""

import math
from collections.abc import Callable
from typing import Any

from irgrad.dialects.nn import SigmoidOp
from irgrad.dialects.specs import require_kind
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.tensor.promotion import as_float

__all__ = [
    "abs",
    "ceil",
    "cos",
    "cosh",
    "erf",
    "exp",
    "expm1",
    "floor",
    "frac",
    "log",
    "log1p",
    "log2",
    "log10",
    "neg",
    "positive",
    "reciprocal",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "stanh",
    "tan",
    "tanh",
    "trunc",
]


def _of_floats(name: str, formula: Callable[[Value], Value], meaning: str) -> Callable[..., Any]:
    def body(x: Value) -> Value:
        return formula(as_float(x))

    body.__doc__ = f"{meaning} of each element. Integers become floats."
    return operation(body, name)


def _sinh(x: Value) -> Value:
    return (x.expm1() - (-x).expm1()) * 0.5


exp = _of_floats("exp", Value.exp, "The exponential")
expm1 = _of_floats("expm1", Value.expm1, "`exp(x) - 1`, accurate near 0,")
log = _of_floats("log", Value.log, "The natural logarithm")
log1p = _of_floats("log1p", Value.log1p, "`log(1 + x)`, accurate near 0,")
log2 = _of_floats("log2", lambda x: x.log() / math.log(2), "The logarithm to base 2")
log10 = _of_floats("log10", lambda x: x.log() / math.log(10), "The logarithm to base 10")
sqrt = _of_floats("sqrt", Value.sqrt, "The square root")
rsqrt = _of_floats("rsqrt", lambda x: 1 / x.sqrt(), "One over the square root")
reciprocal = _of_floats("reciprocal", lambda x: 1 / x, "The reciprocal")
sin = _of_floats("sin", Value.sin, "The sine")
cos = _of_floats("cos", Value.cos, "The cosine")
tan = _of_floats("tan", lambda x: x.sin() / x.cos(), "The tangent")
sinh = _of_floats("sinh", _sinh, "The hyperbolic sine")
cosh = _of_floats("cosh", lambda x: (x.exp() + (-x).exp()) * 0.5, "The hyperbolic cosine")
tanh = _of_floats("tanh", Value.tanh, "The hyperbolic tangent")
sigmoid = _of_floats("sigmoid", lambda x: x.emitter.emit(SigmoidOp, x), "`1 / (1 + exp(-x))`")
erf = _of_floats("erf", Value.erf, "The error function")


@operation
def abs(x: Value) -> Value:
    """The magnitude of each element. Its gradient at 0 is 0."""
    return x.__abs__()


@operation
def neg(x: Value) -> Value:
    """`-x`."""
    return -x


@operation
def positive(x: Value) -> Value:
    """`+x`, which is `x`."""
    require_kind(x.spec, "fiu")
    return x


@operation
def stanh(x: Value, scale_a: float = 0.67, scale_b: float = 1.7159) -> Value:
    """`scale_b * tanh(scale_a * x)`."""
    return (as_float(x) * scale_a).tanh() * scale_b


@operation
def square(x: Value) -> Value:
    """`x * x`."""
    return x * x


@operation
def sign(x: Value) -> Value:
    """-1, 0 or 1. NaN gives 0."""
    zero = x.equal(0).where(floor(x), 0)  # through floor, the gradient is zero and not missing
    return (x > 0).where(1, (x < 0).where(-x.full_like(1), zero))


@operation
def floor(x: Value) -> Value:
    """Rounds down."""
    return x.floor() if x.spec.is_float else x


@operation
def ceil(x: Value) -> Value:
    """Rounds up."""
    return -(-x).floor() if x.spec.is_float else x


@operation
def trunc(input: Value) -> Value:
    """Rounds toward zero."""
    return (input < 0).where(ceil(input), floor(input))


@operation
def frac(x: Value) -> Value:
    """What `trunc` drops, which has the sign of `x`."""
    return x - trunc(x)


@operation
def round(x: Value, decimals: int = 0) -> Value:
    """Rounds to `decimals` places, and a half to the even neighbour."""
    if decimals:
        return ((as_float(x) * 10.0**decimals).round() / 10.0**decimals).astype(x.dtype)
    return x.round() if x.spec.is_float else x
