"""Constant arrays in MLIR's `dense<...>` syntax, exact to the bit.

xDSL's own attribute reads a hexadecimal float as an integer, and takes -0.0 for 0.0.
"""

import math
import re
from typing import Any

import numpy as np
from xdsl.ir import BuiltinAttribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from irgrad.dialects.errors import IRError
from irgrad.dialects.specs import BOOL, ScalarSpec, TensorSpec, kind_of, spec_of, type_of

_MOST_LISTED = 100
"""A larger array prints as one string of hexadecimal bytes, as in MLIR."""


@irdl_attr_definition
class DenseAttr(Data[tuple[TensorSpec, bytes]], BuiltinAttribute):
    name = "core.dense"

    @staticmethod
    def of(array: np.ndarray) -> "DenseAttr":
        return DenseAttr((TensorSpec.of(array), array.tobytes()))

    @property
    def array(self) -> np.ndarray:
        spec, data = self.data
        shape: Any = spec.shape
        return np.frombuffer(data, spec.dtype).reshape(shape)

    def print_builtin(self, printer: Printer) -> None:
        array = self.array
        bits = array.view(f"u{array.itemsize}")
        if array.size == 0:
            elements = ""
        elif (bits == bits.flat[0]).all():
            elements = _format(array.flat[0])
        elif array.size > _MOST_LISTED and array.dtype != BOOL:
            elements = f'"0x{self.data[1].hex().upper()}"'
        else:
            elements = _format(array)
        printer.print_string(f"dense<{elements}> : {type_of(self.data[0])}")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[TensorSpec, bytes]:
        raise IRError("write an array as dense<...> : tensor<...>")

    def print_parameter(self, printer: Printer) -> None:
        self.print_builtin(printer)


def format_float(number: float | np.floating) -> str:
    """The shortest digits that read back as `number`."""
    text = str(number)
    if math.isnan(number):
        return "-nan" if math.copysign(1, number) < 0 else "nan"
    # MLIR's lexer wants a point before the exponent.
    return text if "." in text else re.sub(r"(?<=\d)(?=e|$)", ".0", text, count=1)


def _format(item: Any) -> str:
    if item.ndim:
        return f"[{', '.join(map(_format, item))}]"
    if kind_of(item.dtype) != "f":
        return str(item).lower()
    # Digits are read by way of float64, whose rounding can tip a float32 to its neighbour.
    if math.isfinite(item) and item.dtype.type(float(text := format_float(item))) == item:
        return text
    return f"0x{item.view(f'u{item.itemsize}'):0{2 * item.itemsize}X}"


def parse_dense(parser: AttrParser) -> np.ndarray:
    """Reads what follows `dense`. One element that stands for all is a view, not a copy."""
    parser.parse_punctuation("<")
    digits = parser.parse_optional_str_literal()
    elements: list[Any] = []
    shape = None
    if digits is None and parser._current_token.text != ">":
        elements, shape = parser._parse_tensor_literal()
    parser.parse_punctuation(">")
    parser.parse_punctuation(":")
    spec = spec_of(declared := parser.parse_type())
    if isinstance(spec, ScalarSpec) or not spec.is_static:
        raise IRError(f"a dense array needs a tensor type with no open size, not {declared}")
    if digits is None:
        flat = np.array([_read_element(each, spec.dtype) for each in elements], spec.dtype)
    else:
        flat = _read_hexadecimal(digits, spec.dtype)
    wanted: Any = spec.shape
    if flat.size == 1 and not shape:
        return np.broadcast_to(flat[0], wanted)
    if flat.size != spec.count or (flat.size and shape and tuple(shape) != wanted):
        raise IRError(f"elements of shape {shape or [flat.size]} do not fill {declared}")
    return flat.reshape(wanted)


def _read_hexadecimal(digits: str, dtype: np.dtype) -> np.ndarray:
    try:
        if digits.startswith("0x") and dtype != BOOL:
            return np.frombuffer(bytes.fromhex(digits[2:]), dtype)
    except ValueError:
        pass
    raise IRError(f"the string does not hold {dtype} elements in hexadecimal")


def _read_element(element: Any, dtype: np.dtype) -> Any:
    number, text = element.value, element.span.text
    try:
        with np.errstate(over="raise"):
            if kind_of(dtype) == "f" and text.startswith("0x"):
                return np.array(number, f"u{dtype.itemsize}").view(dtype)
            if kind_of(dtype) == "f" and type(number) in (int, float) and "x" not in text:
                rounded = dtype.type(math.copysign(number, -1 if text[0] == "-" else 1))
                if math.isfinite(rounded):
                    return rounded
            elif (
                type(number) is int and kind_of(dtype) in "iu" or dtype == BOOL and number in (0, 1)
            ):
                return dtype.type(number)
    except (OverflowError, FloatingPointError):
        pass
    raise IRError(f"{dtype} cannot hold {text}")
