"""What the three tools share: their input, their output, and how they fail."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from irgrad import ir
from irgrad.dialects.errors import IRError
from irgrad.dialects.text import read_text
from irgrad.engine.pipeline_text import parse_pipeline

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
        self.add_argument("file", nargs="?", default="-", help="the module (default: stdin)")
        self.add_argument("-o", dest="output", default="-", metavar="FILE", help="default: stdout")
        self.add_argument("--version", action="version", version=f"{prog} {version('irgrad')}")

    def add_pipeline_argument(self, help: str) -> None:
        self.add_argument("-p", "--pass-pipeline", default="", metavar="PIPELINE", help=help)

    def add_function_arguments(self) -> None:
        """The arguments of a tool that compiles one function."""
        self.add_pipeline_argument("passes to run first; irgrad-opt --help lists them")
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
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            self.report(IRError(f"{error.filename or 'input or output'}: {error.strerror}"))
        except MemoryError as error:
            self.report(IRError(f"out of memory. {error}".strip()))
        except KeyboardInterrupt:
            return 130
        return 1


def read_input(file: str) -> tuple[str, str]:
    """The text of a file, or of stdin for `-`, and its name in messages."""
    if file == "-":
        return read_text(sys.stdin.buffer, STDIN), STDIN
    with open(file, "rb") as stream:
        return read_text(stream, file), file


def load_module(options: argparse.Namespace) -> ir.Module:
    """The input, after the pipeline."""
    passes = parse_pipeline(options.pass_pipeline)
    return ir.parse(*read_input(options.file)).apply(passes)


def write_output(file: str, text: str) -> None:
    """Writes to stdout for `-`. A file is replaced whole, or not at all."""
    if file == "-":
        print(text, end="", flush=True)
        return
    if os.path.exists(file) and not os.path.isfile(file):  # such as /dev/null, or a pipe
        Path(file).write_text(text, "utf-8")
        return
    path = Path(file).resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text, "utf-8")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise IRError(f"cannot write {file}: {error.strerror}") from None
    finally:
        if draft.exists():
            draft.unlink()
