"""The rules for pointwise ops. One that has none here is exported through its `scalar` body."""

import numpy as np

from irgrad.dialects.specs import BOOL, FLOAT32, HALVES, INT64, TensorSpec
from irgrad.dialects.translation import Rule, safely_divided
from irgrad.dialects.value import Value
from irgrad.onnx.exporting import bits
from irgrad.onnx.exporting.graph import element_type
from irgrad.onnx.exporting.writer import Writer, unspread

_SAME_IN_ONNX = {
    "core.add": "Add",
    "core.subtract": "Sub",
    "core.multiply": "Mul",
    "core.divide": "Div",
    "core.negate": "Neg",
    "core.abs": "Abs",
    "core.floor": "Floor",
    "core.round": "Round",
    "core.sqrt": "Sqrt",
    "core.pow": "Pow",
    "core.exp": "Exp",
    "core.log": "Log",
    "core.sin": "Sin",
    "core.cos": "Cos",
    "core.tanh": "Tanh",
    "core.where": "Where",
    "nn.relu": "Relu",
    "nn.sigmoid": "Sigmoid",
}


def _as(op_type: str, dtype: np.dtype | None = None) -> Rule:
    return lambda writer, _, *operands: writer.pointwise(op_type, *operands, dtype=dtype)


def _extreme(op_type: str) -> Rule:
    def write(writer: Writer, result: TensorSpec, x: Value, y: Value) -> Value | None:
        takes_it = result.is_float or writer.graph.opset >= 12
        return writer.pointwise(op_type, x, y) if takes_it else None

    return write


def _less_equal(writer: Writer, _: TensorSpec, x: Value, y: Value) -> Value:
    if writer.graph.opset < 12:
        return (x < y) | x.equal(y)
    return writer.pointwise("LessOrEqual", x, y, dtype=BOOL)


def _bitwise(op_type: str) -> Rule:
    def write(writer: Writer, result: TensorSpec, x: Value, y: Value) -> Value:
        if result.dtype != BOOL:
            return writer.pointwise(f"Bitwise{op_type}", x, y)
        if op_type == "Xor" and y.splat:
            return writer.pointwise("Not", x)
        return writer.pointwise(op_type, x, y)

    return write


def _shift(direction: str) -> Rule:
    def write(writer: Writer, result: TensorSpec, x: Value, distance: Value) -> Value:
        width, unsigned = 8 * x.dtype.itemsize, np.dtype(f"u{x.dtype.itemsize}")
        distance = distance % width
        wires = (writer.cast(unspread(each).wire, unsigned) for each in (x, distance))
        shifted = writer.node("BitShift", *wires, direction=direction)
        return writer.spread_like(writer.cast(shifted, x.dtype), x, distance)

    return write


def _floor_divide(writer: Writer, _: TensorSpec, x: Value, y: Value) -> Value:
    def divide(x: Value, y: Value) -> Value:
        """`Div` rounds to zero, and `Mod` goes with rounding down."""
        quotient = writer.pointwise("Div", x, y)
        is_floor = writer.pointwise("Mod", x, y).equal(x - quotient * y)
        return is_floor.where(quotient, quotient - 1)

    return safely_divided(x, y, divide)


def _remainder(writer: Writer, _: TensorSpec, x: Value, y: Value) -> Value | None:
    return writer.pointwise("Mod", x, y) if isinstance(y.splat, int) and y.splat > 0 else None


def _expm1(writer: Writer, _: TensorSpec, x: Value) -> Value:
    """Kahan's way, in which the rounding of `exp` cancels. The `scalar` body needs bit casts."""
    grown = x.exp()
    near_zero = grown.equal(1).where(x, (grown - 1) * x / grown.log())
    return (abs(x) < 1).where(near_zero, grown - 1)


def _erf(writer: Writer, result: TensorSpec, x: Value) -> Value | None:
    return writer.pointwise("Erf", x) if result.dtype == FLOAT32 else None


def _leaky_relu(writer: Writer, result: TensorSpec, x: Value, *, slope: float) -> Value | None:
    is_single = result.dtype == FLOAT32
    return writer.pointwise("LeakyRelu", x, alpha=float(slope)) if is_single else None


def _cast(writer: Writer, _: TensorSpec, x: Value, *, dtype: np.dtype) -> Value:
    if FLOAT32 not in (x.dtype, dtype) and not HALVES.isdisjoint((x.dtype, dtype)):
        x = x.astype(FLOAT32)
    return writer.spread_like(writer.cast(unspread(x).wire, dtype), x)


def _bitcast(writer: Writer, result: TensorSpec, x: Value, *, dtype: np.dtype) -> Value:
    if dtype == x.dtype or not (x.spec.is_float or result.is_float):
        return x.astype(dtype)
    if writer.graph.opset >= 26:
        wire = writer.node("BitCast", unspread(x).wire, dtype=dtype, to=element_type(dtype))
        return writer.spread_like(wire, x)
    word = bits.to_bits(x) if x.spec.is_float else x.astype(INT64)
    return bits.from_bits(word, dtype) if result.is_float else word.astype(dtype)


def _check_index(writer: Writer, _: TensorSpec, index: Value, limit: Value) -> Value:
    return index + writer.zeros_unless((index < 0) | (index >= limit))


RULES: dict[str, Rule] = {name: _as(op_type) for name, op_type in _SAME_IN_ONNX.items()} | {
    "core.equal": _as("Equal", BOOL),
    "core.less": _as("Less", BOOL),
    "core.less_equal": _less_equal,
    "core.maximum": _extreme("Max"),
    "core.minimum": _extreme("Min"),
    "core.and": _bitwise("And"),
    "core.or": _bitwise("Or"),
    "core.xor": _bitwise("Xor"),
    "core.shift_left": _shift("LEFT"),
    "core.shift_right": _shift("RIGHT"),
    "core.multiply_add": lambda writer, _, x, y, z: x * y + z,
    "core.floor_divide": _floor_divide,
    "core.remainder": _remainder,
    "core.expm1": _expm1,
    "core.erf": _erf,
    "core.cast": _cast,
    "core.bitcast": _bitcast,
    "core.check_index": _check_index,
    "nn.leaky_relu": _leaky_relu,
}
