"""The text form of a module: MLIR's syntax, read and printed so that it round-trips exactly."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from difflib import get_close_matches
from io import StringIO
from typing import Any, BinaryIO

from xdsl.dialects.builtin import IntegerType, LocationAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.parser import Parser, ParserState, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind

from irgrad.dialects import make_context
from irgrad.dialects.dense import DenseAttr, parse_dense
from irgrad.dialects.errors import IRError, describe_location, source_location
from irgrad.dialects.names import set_name, unique_names
from irgrad.dialects.op import OPS
from irgrad.dialects.verifier import verify

MAX_TEXT_BYTES = 2**30
MAX_NESTING = 64
MAX_SPLAT_BYTES = 2**28
"""How much memory the constants that are written as one element may fill, all together."""

# xDSL's pattern backtracks, and takes exponential time on a string that is never closed.
_STRING = r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"'
_BRACKETS = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|//[^\r\n]*|->|([(\[{<])|([)\]}>])')


def read_capped(stream: BinaryIO) -> bytearray:
    """All of `stream`, or a little more than the limit. One read would allocate all of that."""
    data = bytearray()
    while len(data) <= MAX_TEXT_BYTES and (block := stream.read(1 << 16)):
        data += block
    return data


def read_text(stream: BinaryIO, file: str) -> str:
    """The UTF-8 text in `stream`, whose name in errors is `file`."""
    if len(data := read_capped(stream)) > MAX_TEXT_BYTES:
        raise IRError(f"the text is longer than {MAX_TEXT_BYTES:,} bytes", f"{file}:1:1")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].split(b"\n")
        raise IRError(
            "the text is not UTF-8", f"{file}:{len(lines)}:{len(lines[-1]) + 1}"
        ) from None


def parse(text: str, file: str = "<string>", first_line: int = 1) -> ModuleOp:
    """A verified module. An op with no `loc(...)` gets its own place in `file`."""
    parser = _Parser(text, file, first_line)
    try:
        module = parser.parse_text()
    except ParseError as error:
        fault = IRError(error.msg).at(parser.location_at(error.span.start))
    except IRError as error:
        fault = error.at(parser.location_at(parser.op_start))
    except Exception as error:  # noqa: BLE001 (on bad text, xDSL raises errors of many kinds)
        reason = str(error).partition("\n")[0] or type(error).__name__
        fault = IRError(f"cannot read this: {reason}").at(parser.location_at(parser.pos))
    else:
        verify(module, parser.places)
        return module
    raise fault


def to_text(op: Operation, generic: bool = False, locations: bool = False) -> str:
    """The text of a module or of one op, with no final newline."""
    stream = StringIO()
    printer = Printer(stream, print_generic_format=generic, print_debuginfo=locations)
    for function in op.ops if isinstance(op, ModuleOp) else [_function_around(op)]:
        printer._ssa_values.update(unique_names(function))
    printer.print_op(op)
    return stream.getvalue()


def _function_around(op: Operation) -> Operation:
    parent = op.parent_op()
    return op if parent is None or isinstance(op, FuncOp) else _function_around(parent)


class _Lexer(MLIRLexer):
    _unescaped_characters_regex = re.compile(_STRING)
    _whitespace_regex = re.compile(r"(?://[^\r\n]*+|\s++)*+", re.ASCII)

    def _lex_string_literal(self, start_pos: int) -> Any:
        # xDSL prints "é" with escapes, but then reads it as bytes.
        return Token(MLIRTokenKind.STRING_LIT, super()._lex_string_literal(start_pos).span)


class _Parser(Parser):
    def __init__(self, text: str, file: str, first_line: int) -> None:
        super().__init__(make_context(), "")
        self.text, self.file, self.first_line = text, file, first_line
        self.line_starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]
        self.places: dict[Operation, LocationAttr] = {}
        """Where each op stands in the text, if its own location does not say."""
        self.op_start = 0
        self.location_end = -1
        self.splat_bytes = 0

    def location_at(self, position: int) -> LocationAttr:
        line = bisect_right(self.line_starts, position) - 1
        column = position - self.line_starts[line] + 1
        return source_location(self.file, self.first_line + line, column)

    def parse_text(self) -> ModuleOp:
        depths = [0]
        for match in _BRACKETS.finditer(self.text):
            if match[1]:  # the generic form opens a region with `({`, which counts as one
                depths.append(depths[-1] + (not self.text.startswith("({", match.start())))
            elif match[2] and len(depths) > 1:
                depths.pop()
            if depths[-1] > MAX_NESTING:
                self.raise_error(f"brackets may nest at most {MAX_NESTING} deep", match.start())
        self._parser_state = ParserState(_Lexer(Input(self.text, self.file)))
        ops = []
        while self._current_token.kind != MLIRTokenKind.EOF:
            if self._current_token.text[0] in "#!":
                self._parse_alias_def()
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected a function"))
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location = self.location_at(0)
        return module

    def parse_operation(self) -> Operation:
        outer, self.op_start = self.op_start, self.pos
        op = super().parse_operation()
        place, self.op_start = self.location_at(self.op_start), outer
        if self.location_end != self.pos:
            op.location = place
        elif describe_location(op.location) is None:
            self.places[op] = place
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        try:
            return super()._get_op_by_name(name)
        except ParseError as error:
            longer = [known for known in OPS if known.startswith(name)]
            guesses = (longer + get_close_matches(name, OPS.keys() - longer, cutoff=0.4))[:3]
            error.msg += f"; the nearest are {', '.join(guesses)}" if guesses else ""
            raise

    def parse_optional_location(self) -> LocationAttr | None:
        if (location := super().parse_optional_location()) is not None:
            self.location_end = self.pos
        return location

    def parse_optional_type(self) -> Any:
        parsed = super().parse_optional_type()
        if isinstance(parsed, IntegerType) and parsed.bitwidth > 64:  # xDSL would compute 2**width
            raise IRError("an integer type has at most 64 bits")
        return parsed

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> Any:
        if operand.operand_name not in self.ssa_values:
            self.raise_error("SSA value used before assignment", operand.span)
        return super().resolve_operand(operand, type)

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span) -> None:
        super()._register_ssa_definition(name, values, span)
        for value in () if name.isdigit() else values:
            set_name(value, name)

    def _parse_builtin_dense_attr(self) -> Any:
        array = parse_dense(self)
        if not array.flags.writeable and not any(array.strides):
            self.splat_bytes += array.nbytes
        if self.splat_bytes > MAX_SPLAT_BYTES:
            raise IRError(
                f"constants that are written as one element may fill at most {MAX_SPLAT_BYTES:,} "
                "bytes in all; use core.full"
            )
        return DenseAttr.of(array)

    def _parse_alias_def(self) -> None:
        # If one alias could use another, a few lines could double in size again and again.
        known, self.attribute_aliases = self.attribute_aliases, {}
        self.op_start = self.pos
        try:
            super()._parse_alias_def()
        except ParseError as error:
            if error.msg.startswith("undefined symbol alias"):
                error.msg = "an alias cannot use another alias"
            raise
        if not known.keys().isdisjoint(self.attribute_aliases):
            raise IRError("the alias is defined twice")
        known.update(self.attribute_aliases)
        self.attribute_aliases = known
