"""Op attributes as plain Python values: their xDSL attributes, and their short text form.

A literal is a bool, int, float, str, extent or array, or a tuple of literals.
"""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from irgrad.dialects.dense import DenseAttr, format_float
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import Extent
from irgrad.dialects.extents_syntax import ExtentAttr, parse_extent


def to_attribute(literal: Any) -> Attribute:
    match literal:
        case bool():
            return builtin.BoolAttr.from_bool(literal)
        case int():
            return builtin.IntegerAttr(literal, builtin.i64)
        case float():
            return builtin.FloatAttr(literal, builtin.f64)
        case str():
            return builtin.StringAttr(literal)
        case Extent():
            return ExtentAttr(literal)
        case np.ndarray():
            return DenseAttr.of(literal)
    return builtin.ArrayAttr(map(to_attribute, literal))


def from_attribute(attribute: Attribute) -> Any:
    match attribute:
        case builtin.IntegerAttr():
            number = attribute.value.data
            return bool(number) if attribute.type == builtin.i1 else number
        case builtin.FloatAttr():
            return attribute.value.data
        case builtin.StringAttr() | ExtentAttr():
            return attribute.data
        case builtin.ArrayAttr():
            return tuple(map(from_attribute, attribute))
        case DenseAttr():
            return attribute.array
    raise IRError(f"{attribute} is not a number, string, extent, dense array or list")


def literal_key(literal: Any) -> Hashable:
    """Equal only for identical literals: it tells 0.0 from -0.0, and 1 from 1.0."""
    if isinstance(literal, float):
        return ("float", literal.hex())
    if isinstance(literal, np.ndarray):
        return (literal.shape, literal.dtype, literal.tobytes())
    return literal


def is_plus_zero(number: Any) -> bool:
    """Whether all its bits are clear, as those of -0.0 are not."""
    return literal_key(number) in (0, literal_key(0.0))


def print_literal(printer: Printer, literal: Any) -> None:
    match literal:
        case bool():
            printer.print_string(str(literal).lower())
        case int() | Extent():
            printer.print_string(str(literal))
        case float():
            printer.print_string(format_float(literal))
        case tuple():
            with printer.in_square_brackets():
                printer.print_list(literal, lambda item: print_literal(printer, item))
        case _:
            printer.print_attribute(to_attribute(literal))


def parse_literal(parser: AttrParser) -> Any:
    items = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parse_literal(parser)
    )
    if items is not None:
        return tuple(items)
    if (flag := parser.parse_optional_boolean()) is not None:
        return flag
    if (text := parser.parse_optional_str_literal()) is not None:
        return text
    start = parser.pos
    sign = -1.0 if parser.parse_optional_punctuation("-") else 1.0
    if word := parser.parse_optional_keyword_in(("inf", "nan")):
        return math.copysign(float(word), sign)
    if (number := parser.parse_optional_float(allow_negative=False)) is not None:
        return sign * number
    parser._resume_from(start)
    if parser.lexer.input.content.startswith(("dense<", "#"), start):
        return from_attribute(parser.parse_attribute())
    return parse_extent(parser)
