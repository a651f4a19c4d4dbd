"""Arithmetic, logic, casts and activations."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from irgrad import tensor
from irgrad.dialects.specs import BOOL, FLOAT64, INT64, widened
from irgrad.dialects.value import Value
from irgrad.nn import functional as F
from irgrad.onnx.importing.errors import chosen, require_among
from irgrad.onnx.importing.graph import dtype_of
from irgrad.onnx.importing.registry import convert_each, converts
from irgrad.tensor.promotion import in_floats, unify


def _of_floats(formula: Callable[[Value], Value], x: Value) -> Value:
    """Halves are rounded only at the end, and integers are cut toward zero."""
    return formula(x.astype(widened(x.dtype) if x.spec.is_float else FLOAT64)).astype(x.dtype)


_ELEMENTARY = (
    "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Expm1 Log1p Reciprocal Sigmoid Sin Sinh "
    "Sqrt Tan Tanh"
)
convert_each({op: partial(_of_floats, getattr(tensor, op.lower())) for op in _ELEMENTARY.split()})

convert_each(
    {
        "Abs": tensor.abs,
        "Add": tensor.add,
        "And": tensor.logical_and,
        "BitCast": lambda x, *, to: x.astype(
            np.dtype("uint8") if x.dtype == BOOL else x.dtype
        ).bitcast(dtype_of(to)),
        "BitwiseAnd": tensor.bitwise_and,
        "BitwiseNot": tensor.bitwise_not,
        "BitwiseOr": tensor.bitwise_or,
        "BitwiseXor": tensor.bitwise_xor,
        "Ceil": tensor.ceil,
        "Clip": lambda x, low=None, high=None: tensor.clip(x, low, high),
        "Equal": tensor.equal,
        "Exp": Value.exp,
        "Floor": tensor.floor,
        "Greater": tensor.greater_than,
        "GreaterOrEqual": tensor.greater_equal,
        "Identity": lambda x: x,
        "IsNaN": tensor.isnan,
        "Less": tensor.less_than,
        "LessOrEqual": tensor.less_equal,
        "Max": lambda *xs: reduce(tensor.maximum, xs),
        "Mean": lambda *xs: reduce(tensor.add, xs) / len(xs),
        "Min": lambda *xs: reduce(tensor.minimum, xs),
        "Mul": tensor.multiply,
        "Neg": lambda x: -x if x.spec.is_float else 0 - x,
        "Not": tensor.logical_not,
        "Or": tensor.logical_or,
        "Round": tensor.round,
        "Sign": lambda x: x.isnan().where(x, tensor.sign(x)),
        "Sub": tensor.subtract,
        "Sum": lambda *xs: reduce(tensor.add, xs),
        "Where": tensor.where,
        "Xor": tensor.logical_xor,
    }
)

convert_each(
    {
        "Celu": lambda x, *, alpha: F.celu(x, alpha),
        "Elu": lambda x, *, alpha: F.elu(x, alpha),
        "HardSigmoid": lambda x, *, alpha, beta: F.hardsigmoid(x, alpha, beta),
        "HardSwish": F.hardswish,
        "LeakyRelu": lambda x, *, alpha: F.leaky_relu(x, alpha),
        "Mish": F.mish,
        "PRelu": lambda x, slope: tensor.where(x < 0, tensor.multiply(x, slope), x),
        "Relu": lambda x: F.relu(x) if x.spec.is_float else x.maximum(0),
        "Selu": lambda x, *, alpha, gamma: F.selu(x, gamma, alpha),
        "Softplus": F.softplus,
        "Softsign": F.softsign,
        "ThresholdedRelu": lambda x, *, alpha: F.thresholded_relu(x, alpha),
    }
)


@converts("Gelu")
def gelu(x: Value, *, approximate: str) -> Value:
    is_tanh = chosen("approximate", approximate, {"none": False, "tanh": True})
    return in_floats(lambda x: F.gelu(x, is_tanh), x)


@converts("Cast")
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """The last two options act only on 8-bit floats, which are refused."""
    return x.astype(dtype_of(to))


@converts("CastLike")
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return x.astype(like.dtype)


@converts("Div")
def divide(x: Value, y: Value) -> Value:
    """Integers round toward zero. For sizes, the choice is known, and `x // y` is what is left."""
    x, y = unify(x, y)
    if x.spec.is_float:
        return x / y
    floor = x // y
    return ((x < 0) ^ (y < 0)).where((x % y).equal(0).where(floor, floor + 1), floor)


@converts("Mod")
def modulo(x: Value, y: Value, *, fmod: int) -> Value:
    require_among("fmod", fmod, 0, 1)
    x, y = unify(x, y)
    if not x.spec.is_float:
        return x - divide(x, y) * y if fmod else x % y
    a, b = x.astype(FLOAT64), y.astype(FLOAT64)  # in which a narrower remainder is exact
    rest = (abs(a) < abs(b)).where(a, a - tensor.trunc(a / b) * b)
    if not fmod:
        rest = (((rest < 0) ^ (b < 0)) & ~rest.equal(0)).where(rest + b, rest)
    return rest.equal(0).where(tensor.copysign(rest, a if fmod else b), rest).astype(x.dtype)


@converts("Pow")
def power(x: Value, y: Value) -> Value:
    if y.splat in (2, 3) and y.spec.count == 1 and y.rank <= x.rank:
        return x * x if y.splat == 2 else x * x * x
    if x.dtype == y.dtype:
        return tensor.pow(x, y)
    if not (x.spec.is_float or y.spec.is_float):
        return tensor.pow(x.astype(INT64), y.astype(INT64)).astype(x.dtype)
    result = tensor.pow(x.astype(FLOAT64), y.astype(FLOAT64))
    # A whole number may come out a hair too small, and must not be cut to the one below.
    return (result if x.spec.is_float else result * (1 + 1e-13)).astype(x.dtype)


@converts("BitShift")
def shift(x: Value, y: Value, *, direction: str) -> Value:
    shifts = {"LEFT": tensor.bitwise_left_shift, "RIGHT": tensor.bitwise_right_shift}
    return chosen("direction", direction, shifts)(x, y)


@converts("IsInf")
def is_infinite(x: Value, *, detect_negative: int, detect_positive: int) -> Any:
    signs = [-math.inf] * bool(detect_negative) + [math.inf] * bool(detect_positive)
    return reduce(operator.or_, map(x.equal, signs)) if signs else x < -math.inf
