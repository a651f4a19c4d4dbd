"""`irgrad-translate`: turns a function into code, an object file or a picture."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import find_function, parameters_of
from irgrad.dialects.text import to_text
from irgrad.engine.atomic import replace_files
from irgrad.engine.compiler import isolate
from irgrad.engine.drawing import to_dot
from irgrad.engine.objects import build_object
from irgrad.engine.translate import FORMATS, translate
from irgrad_tools.arrays import read_archive
from irgrad_tools.cli import ToolParser, load_module, write_output


def main(argv: Sequence[str] | None = None) -> int:
    parser = ToolParser(
        "irgrad-translate", "Turns a function into code, an object file or a picture."
    )
    parser.add_argument(
        "--to", choices=(*FORMATS, "object", "dot"), help="what to write (default with --from: IR)"
    )
    parser.add_function_arguments()
    parser.add_argument(
        "--sizes",
        type=_sizes,
        action="append",
        default=[],
        metavar="N,...",
        help="a value for each open size of the inputs, or ? to leave it to run time (the "
        "default). An object may take this several times, and has code for each",
    )
    parser.add_argument(
        "--parameters",
        action="append",
        default=[],
        metavar="FILE",
        help="an object's weights by name, from a .npz file or a saved one",
    )
    return parser.run(_translate, argv)


def _sizes(text: str) -> tuple[int, ...]:
    words = text.split(",")
    if not all(word.isdecimal() or word == "?" for word in words):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of sizes, such as 32,100")
    return tuple(-1 if word == "?" else int(word) for word in words)


def _translate(options: argparse.Namespace) -> int:
    if options.to is None and (
        options.sizes or options.target or options.func or not options.source
    ):
        raise IRError("--to is required, except to print the IR of a whole model with --from")
    if options.to == "object":
        _write_object(options)
        return 0
    if options.parameters or len(options.sizes) > 1:
        raise IRError("only --to object takes --parameters, or --sizes more than once")
    if options.to == "dot" and (options.sizes or options.target):
        raise IRError("--to dot draws the module as it is: for kernels, add -p 'lower{...}'")
    module = load_module(options)[0].op
    if options.to is None:
        text = to_text(module)
    elif options.to == "dot":
        text = to_dot(isolate(module, options.func) if options.func else module)
    else:
        sizes = options.sizes[0] if options.sizes else ()
        text = translate(module, options.to, options.func, sizes, options.target)
    write_output(options.output, text.rstrip("\n") + "\n")
    return 0


def _write_object(options: argparse.Namespace) -> None:
    if (path := Path(options.output)).suffix != ".o":
        raise IRError("--to object needs -o NAME.o, and also writes NAME.h")
    module, model = load_module(options)
    own = isolate(module.op, options.func)
    weights = model.tensors if model else {}
    for archive in options.parameters:
        weights |= read_archive(archive, set(parameters_of(find_function(own))))
    # A pipeline may have changed what the results are.
    names = model.require_program()[1].outputs if model and not options.pass_pipeline else ()
    code, header = build_object(
        own, path.stem, weights, options.sizes, options.target or "host", names
    )
    writers = {
        path.name: lambda draft: draft.write_bytes(code),
        f"{path.stem}.h": lambda draft: draft.write_text(header),
    }
    replace_files(path.parent, writers)
