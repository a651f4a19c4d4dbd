"""Generated code, kept beside the function that it was made from."""

from xdsl.printer import Printer

from irgrad.dialects.errors import IRError
from irgrad.dialects.op import Op


class CodeOp(Op):
    """Its function as an LLVM module, for reading and for FileCheck. Running it does nothing."""

    name = "kernel.code"

    def check(self, *, lines: tuple[str, ...]) -> None:
        if self.results:
            raise IRError("must give nothing")

    def print(self, printer: Printer) -> None:
        printer.print_string(" {lines = [")
        with printer.indented():
            for number, line in enumerate(self.attrs["lines"]):
                printer.print_string(",\n" if number else "\n")
                printer.print_string_literal(line)
        printer.print_string("\n]}")
