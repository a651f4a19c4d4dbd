"""What the three tools share: their input, their output, and how they fail."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO, NoReturn

import irgrad
from irgrad import ir
from irgrad.dialects.errors import IRError
from irgrad.dialects.text import read_capped, read_text, to_text
from irgrad.engine import saved
from irgrad.engine.atomic import replace_file
from irgrad.engine.pipeline_text import parse_pipeline
from irgrad.jit.saving import pack_layer

STDIN = "<stdin>"


class ToolParser(argparse.ArgumentParser):
    """The arguments of a tool that reads one module."""

    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            prog,
            description=description,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self.add_argument(
            "file", nargs="?", default="-", help="IR text or a saved model (default: stdin)"
        )
        self.add_argument("-o", dest="output", default="-", metavar="FILE", help="default: stdout")
        self.add_argument("--version", action="version", version=f"{prog} {version('irgrad')}")

    def add_pipeline_argument(self, help: str) -> None:
        self.add_argument("-p", "--pass-pipeline", default="", metavar="PIPELINE", help=help)

    def add_function_arguments(self) -> None:
        """The arguments of a tool that compiles one function."""
        self.add_pipeline_argument("passes to run first; irgrad-opt --help lists them")
        self.add_argument("--from", dest="source", choices=["onnx"], help="read FILE as ONNX")
        self.add_argument("--func", metavar="NAME", help="default: the only one, or else main")
        self.add_argument(
            "--target", help="host (the default), avx512, avx2, sse2, neon, cuda or cuda-sm75"
        )

    def error(self, message: str) -> NoReturn:
        raise IRError(f"{message} (see {self.prog} --help)")

    def report(self, error: IRError) -> None:
        print(f"{error.place or self.prog}: error: {error.message}", file=sys.stderr)

    def run(self, tool: Callable[[argparse.Namespace], int], argv: Sequence[str] | None) -> int:
        """The exit status of `tool`. A fault that a user can cause gives no traceback."""
        try:
            return tool(self.parse_args(argv))
        except IRError as error:
            self.report(error)
        except ImportError as error:  # of an optional extra
            self.report(IRError(str(error)))
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            self.report(IRError(f"{error.filename or 'input or output'}: {error.strerror}"))
        except MemoryError as error:
            self.report(IRError(f"out of memory. {error}".strip()))
        except KeyboardInterrupt:
            return 130
        return 1


def read_input(file: str) -> tuple[str, str, saved.Saved | None]:
    """The IR text of a file, or of stdin for `-`, its name in messages, and any saved model."""
    if file == "-":
        return _read_stream(sys.stdin.buffer, STDIN)
    with open(file, "rb") as stream:
        return _read_stream(stream, file)


def _read_stream(stream: BinaryIO, file: str) -> tuple[str, str, saved.Saved | None]:
    if not saved.looks_saved(data := read_capped(stream)):
        return read_text(io.BytesIO(data), file), file, None
    model = saved.read(io.BytesIO(data + stream.read()), file)
    return to_text(model.require_program()[0], locations=True), file, model


def _read_onnx(file: str) -> tuple[str, str, saved.Saved]:
    if file == "-":
        raise IRError("--from onnx needs a file, beside which any external data lies")
    try:
        layer = irgrad.onnx.load(file)
        model = pack_layer(layer, layer.input_spec, "--from onnx")
    except IRError as error:  # its place would be a line of this tool
        raise IRError(error.message) from None
    return to_text(model.require_program()[0]), file, model


def load_module(options: argparse.Namespace) -> tuple[ir.Module, saved.Saved | None]:
    """The input after the pipeline, and the saved model if it is one."""
    passes = parse_pipeline(options.pass_pipeline)
    text, file, model = (_read_onnx if options.source else read_input)(options.file)
    return ir.parse(text, file).apply(passes), model


def write_output(file: str, text: str) -> None:
    """Writes to stdout for `-`. A file is replaced whole, or not at all."""
    if file == "-":
        print(text, end="", flush=True)
        return
    if os.path.exists(file) and not os.path.isfile(file):  # such as /dev/null, or a pipe
        Path(file).write_text(text, "utf-8")
        return
    try:
        replace_file(Path(file), lambda draft: draft.write_text(text, "utf-8"))
    except OSError as error:
        raise IRError(f"cannot write {file}: {error.strerror}") from None
