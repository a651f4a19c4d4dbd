"""The page that `irgrad-opt --report` writes. `page.js` builds it from the data made here."""

import base64
import gzip
import html
import json
import traceback
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import functions_of
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.text import to_text
from irgrad.engine.drawing import COLOURS, to_svgs
from irgrad.engine.pipelines import without_collecting
from irgrad_runtime.extras import import_extra
from irgrad_tools.report.differences import compare
from irgrad_tools.report.memory import describe_plans

MAX_LINE = 2000
"""A longer line, such as one with a large constant, is cut."""


class Report:
    """Is given the module as it was read, and then after each pass that succeeds."""

    def __init__(self, file: str, passes: Sequence[ModulePass]) -> None:
        for package in ("pygraphviz", "rapidfuzz"):  # before any pass has taken time
            import_extra(package, "pictures")
        self._file = file
        self._stages: list[dict[str, Any]] = [{"name": "input", "options": ""}]
        self._stages += [{"name": each.name, "options": str(each)} for each in passes]
        self._done, self._text = 0, ""
        self._graphs: list[dict[str, Any]] = []
        self._plans: list[dict[str, Any]] = []

    @without_collecting()
    def record(self, module: ModuleOp, seconds: float) -> None:
        stage, text = self._stages[self._done], to_text(module)
        ops = [op for function in functions_of(module).values() for op in function.body.walk()]
        stage |= {
            "seconds": seconds,
            "ops": len(ops),
            "kernels": sum(isinstance(op, LaunchOp) for op in ops),
        }
        if text != self._text:
            lines = compare(self._text or text, text)
            shown = (line if len(line) <= MAX_LINE else line[:MAX_LINE] + " …" for line in lines)
            stage["lines"] = _pack("\n".join(shown))
            stage["added"], stage["removed"] = (sum(x[0] == mark for x in lines) for mark in "+-")
        self._done, self._text = self._done + 1, text
        if self._done in (1, len(self._stages)):
            parts = to_svgs(module)
            self._graphs.append({"stage": self._done - 1, "parts": _pack(json.dumps(parts))})
        if self._done == len(self._stages):
            self._plans = describe_plans(module)

    def page(self, error: BaseException | None) -> str:
        if error is not None:
            is_expected = isinstance(error, IRError)
            message = str(error) if is_expected else "".join(traceback.format_exception(error))
            self._stages[min(self._done, len(self._stages) - 1)]["error"] = message
        data = {
            "stages": self._stages,
            "graphs": self._graphs,
            "plans": self._plans,
            "colours": COLOURS,
        }
        read = files(__package__).joinpath
        return Template(read("page.html").read_text("utf-8")).substitute(
            title=html.escape(self._file.encode(errors="replace").decode()),
            style=read("page.css").read_text("utf-8"),
            script=read("page.js").read_text("utf-8"),
            data=json.dumps(data).replace("<", "\\u003c"),  # so that no name can end the element
        )


def _pack(text: str) -> str:
    """The page unpacks only what is looked at."""
    return base64.b64encode(gzip.compress(text.encode(), 5, mtime=0)).decode()
