"""The text form of an extent: `n0*4 + floordiv(n1 - 1, 2)`, or `?`."""

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from irgrad.dialects.extents import FUNCTIONS, OPEN, Size, symbol, terms_of

MAX_TERMS = 1000
MAX_FACTORS = 64


@irdl_attr_definition
class ExtentAttr(Data[Size]):
    """A size or an index that is not a constant."""

    name = "core.extent"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Size:
        with parser.in_angle_brackets():
            return parse_extent(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def parse_extent(parser: AttrParser) -> Size:
    if parser.parse_optional_punctuation("?"):
        return OPEN
    total = _parse_term(parser)
    while True:
        if len(terms_of(total)) > MAX_TERMS:
            parser.raise_error(f"a sum may have at most {MAX_TERMS:,} terms")
        if parser.parse_optional_punctuation("+"):
            total = total + _parse_term(parser)
        elif parser.parse_optional_punctuation("-"):
            total = total - _parse_term(parser)
        else:
            return total


def _parse_term(parser: AttrParser) -> Size:
    start = parser.pos
    term: Size = -1 if parser.parse_optional_punctuation("-") else 1
    while True:
        factor = _parse_factor(parser)
        if len(terms_of(term)) * len(terms_of(factor)) > MAX_TERMS:
            parser.raise_error(f"a product may come to at most {MAX_TERMS:,} terms")
        term = term * factor
        if any(len(factors) > MAX_FACTORS for factors in terms_of(term)):
            parser.raise_error(f"a product may have at most {MAX_FACTORS} factors")
        if any(not -(2**63) <= number < 2**63 for number in terms_of(term).values()):
            parser.raise_error("an integer must fit in 64 bits", start)
        if not parser.parse_optional_punctuation("*"):
            return term


def _parse_factor(parser: AttrParser) -> Size:
    number = parser.parse_optional_integer(allow_boolean=False, allow_negative=False)
    if number is not None:
        return number
    name = parser.expect(parser.parse_optional_identifier, "expected a literal or an extent")
    if name not in FUNCTIONS:
        return symbol(name)
    with parser.in_parens():
        left = parse_extent(parser)
        parser.parse_punctuation(",")
        right = parse_extent(parser)
    if name == "floordiv" and isinstance(right, int) and right < 1:
        parser.raise_error("floordiv needs a positive divisor")
    return FUNCTIONS[name](left, right)
