"""Pointwise ops as LLVM instructions, on scalars or vectors, for every target.

An op with a `scalar` rule is written through it, so only the few primitives are listed here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from irgrad.codegen.llvm import Function, Ref, constant, element_of, overload
from irgrad.dialects.core import FullOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.families import PointwiseOp
from irgrad.dialects.op import TensorOp, needs_widening
from irgrad.dialects.specs import FLOAT16, FLOAT32, HALVES, INT32, ScalarSpec
from irgrad.dialects.value import Emitter, Value

# The opcode for floats, for signed integers, and for unsigned integers and booleans.
_OPCODES = {
    "core.add": ("fadd", "add", "add"),
    "core.subtract": ("fsub", "sub", "sub"),
    "core.multiply": ("fmul", "mul", "mul"),
    "core.divide": ("fdiv", "", ""),
    "core.equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "core.less": ("fcmp olt", "icmp slt", "icmp ult"),
    "core.less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "core.and": ("", "and", "and"),
    "core.or": ("", "or", "or"),
    "core.xor": ("", "xor", "xor"),
}
_INTRINSICS = {
    "core.multiply_add": "fma",
    "core.floor": "floor",
    "core.round": "rint",
    "core.sqrt": "sqrt",
}


class Instructions(Emitter):
    """A value's `ref` is a `Ref`, and its spec that of one lane."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def wrap(self, ref: Ref, dtype: np.dtype) -> Value:
        return Value(self, ref, ScalarSpec((), dtype))

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        if op is FullOp:
            return self.wrap(_number(attrs["value"], attrs["dtype"]), attrs["dtype"])
        assert issubclass(op, PointwiseOp)
        if needs_widening(op, operands):
            raise IRError("computes in half precision: run decompose first")
        if op.scalar is not None:
            return op.scalar(*operands, **attrs)
        spec = op.infer(*(operand.spec for operand in operands), **attrs)
        assert spec is not None
        refs, dtype = [operand.ref for operand in operands], operands[-1].dtype
        if op.name in _OPCODES:
            result = self.function.binary(_OPCODES[op.name]["fi".find(dtype.kind)], *refs)
        elif op.name in _INTRINSICS:
            result = self.function.intrinsic(_INTRINSICS[op.name], *refs)
        elif op.name in _WRITERS:
            result = _WRITERS[op.name](self.function, dtype, *refs, *attrs.values())
        else:
            raise IRError(f"{op.name} needs a scalar rule to be compiled")
        return Value(self, result, spec)

    def combine(self, how: str, total: Value, *terms: Value) -> Value:
        """One step of a fold."""
        if how == "dot":
            return (
                terms[0].multiply_add(terms[1], total)
                if total.spec.is_float
                else total + terms[0] * terms[1]
            )
        (term,) = terms
        if how == "sum":
            return total + term
        # These test their first operand for NaN, which so stays off the chain of totals.
        return term.maximum(total) if how == "max" else term.minimum(total)


def _number(number: float, dtype: np.dtype) -> Ref:
    bits = np.array(number, dtype).view(np.int16).item() if dtype in HALVES else number
    return constant(bits, element_of(dtype))


def _negate(function: Function, dtype: np.dtype, x: Ref) -> Ref:
    if dtype.kind == "f":
        return function.pure(f"fneg {x}", x.element, x.lanes, x)
    return function.binary("sub", constant(0, x.element), x)


def _abs(function: Function, dtype: np.dtype, x: Ref) -> Ref:
    if dtype.kind == "f":
        return function.intrinsic("fabs", x)
    return x if dtype.kind == "u" else function.intrinsic("smax", x, _negate(function, dtype, x))


def _floor_divide(function: Function, dtype: np.dtype, x: Ref, y: Ref) -> Ref:
    """Division by 0, and of the least integer by -1, would be undefined and can trap."""
    zero, one = constant(0, x.element), constant(1, x.element)
    by_zero = function.binary("icmp eq", y, zero)
    if dtype.kind == "u":
        return function.select(
            by_zero, zero, function.binary("udiv", x, function.select(by_zero, one, y))
        )
    by_minus_one = function.binary("icmp eq", y, constant(-1, x.element))
    safe = function.select(function.binary("or", by_zero, by_minus_one), one, y)
    quotient = function.binary("sdiv", x, safe)
    rest = function.binary("sub", x, function.binary("mul", quotient, safe))
    signs_differ = function.binary("icmp slt", function.binary("xor", rest, safe), zero)
    was_rounded_up = function.binary("and", function.binary("icmp ne", rest, zero), signs_differ)
    quotient = function.binary("sub", quotient, function.convert("zext", was_rounded_up, x.element))
    return function.select(
        by_zero, zero, function.select(by_minus_one, _negate(function, dtype, x), quotient)
    )


def _shift(opcode: str) -> Callable[..., Ref]:
    def write(function: Function, dtype: np.dtype, x: Ref, distance: Ref) -> Ref:
        # A distance past the width would be poison.
        distance = function.binary("and", distance, constant(8 * dtype.itemsize - 1, x.element))
        return function.binary(opcode, x, distance)

    return write


def _widen_half(function: Function, source: np.dtype, bits: Ref) -> Ref:
    if source == FLOAT16:
        return function.convert("fpext", function.convert("bitcast", bits, "half"), "float")
    word = function.binary("shl", function.convert("zext", bits, "i32"), constant(16, "i32"))
    return function.convert("bitcast", word, "float")


def _round_to_half(function: Function, x: Ref, target: np.dtype) -> Ref:
    """LLVM's own rounding to bfloat16 is a library call, or an instruction that loses denormals."""
    if target == FLOAT16:
        return function.convert("bitcast", function.convert("fptrunc", x, "half"), "i16")
    number = Instructions(function).wrap(x, FLOAT32)
    word = number.bitcast(INT32)
    rounded = word + ((word >> 16) & 1) + 0x7FFF  # a tie goes to the even neighbour
    upper = number.equal(number).where(rounded, word | 1 << 22) >> 16
    return function.convert("trunc", upper.ref, "i16")


def _cast(function: Function, source: np.dtype, x: Ref, target: np.dtype) -> Ref:
    if source in HALVES:
        return _cast(function, FLOAT32, _widen_half(function, source, x), target)
    if target in HALVES:
        return _round_to_half(function, _cast(function, source, x, FLOAT32), target)
    element = element_of(target)
    if element == x.element:
        return x
    if target.kind == "b":
        return function.binary(
            "fcmp une" if source.kind == "f" else "icmp ne", x, constant(0, x.element)
        )
    if source.kind == target.kind == "f":
        return function.convert(
            "fpext" if target.itemsize > source.itemsize else "fptrunc", x, element
        )
    if source.kind == "f":
        # Out of range, the result is poison. Freezing makes it some fixed value instead.
        whole = function.convert("fptosi", x, "i64" if target.itemsize == 8 else "i32")
        whole = function.pure(f"freeze {whole}", whole.element, whole.lanes, whole)
        return whole if whole.element == element else function.convert("trunc", whole, element)
    if target.kind == "f":
        return function.convert("sitofp" if source.kind == "i" else "uitofp", x, element)
    if target.itemsize < source.itemsize:
        return function.convert("trunc", x, element)
    return function.convert("sext" if source.kind == "i" else "zext", x, element)


_WRITERS: dict[str, Callable[..., Ref]] = {
    "core.negate": _negate,
    "core.abs": _abs,
    "core.floor_divide": _floor_divide,
    "core.shift_left": _shift("shl"),
    "core.shift_right": _shift("lshr"),
    "core.where": lambda function, _, *operands: function.select(*operands),
    "core.cast": _cast,
    "core.bitcast": lambda function, _, x, target: function.convert(
        "bitcast", x, element_of(target)
    ),
}


def any_lane(function: Function, flags: Ref) -> Ref:
    if flags.lanes == 1:
        return flags
    text = function.call(f"llvm.vector.reduce.or.{overload('i1', flags.lanes)}", "i1", flags)
    return function.pure(text, "i1", 1, flags)
