"""`irgrad-translate`: shows the code that a function compiles to."""

import argparse
from collections.abc import Sequence

from irgrad.engine.translate import FORMATS, translate
from irgrad_tools.cli import ToolParser, load_module, write_output


def main(argv: Sequence[str] | None = None) -> int:
    parser = ToolParser("irgrad-translate", "Compiles a function, and prints its code.")
    parser.add_argument("--to", required=True, choices=FORMATS, help="what to print")
    parser.add_function_arguments()
    parser.add_argument(
        "--sizes",
        type=_sizes,
        default=(),
        metavar="N,...",
        help="a value for each open size of the inputs (default: leave them to run time)",
    )
    return parser.run(_translate, argv)


def _sizes(text: str) -> tuple[int, ...]:
    if not all(word.isdecimal() for word in text.split(",")):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of sizes, such as 32,100")
    return tuple(map(int, text.split(",")))


def _translate(options: argparse.Namespace) -> int:
    module = load_module(options)[0].op
    code = translate(module, options.to, options.func, options.sizes, options.target)
    write_output(options.output, code.rstrip("\n") + "\n")
    return 0
