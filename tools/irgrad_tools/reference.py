"""Writes the manual's pages on the ops and the passes, from their definitions.

python -m irgrad_tools.reference docs
"""

import inspect
import sys
from collections.abc import Iterator
from dataclasses import fields
from itertools import groupby
from pathlib import Path
from typing import Any

from irgrad.dialects import families
from irgrad.dialects.op import OPS, Op, TensorOp
from irgrad.engine.pipelines import PASSES, PIPELINES

_NOTE = "`make docs` writes this page from the definitions in `{}`."
_ELEMENTS = {"f": "floats", "i": "integers", "b": "bool"}
_RULES = {
    families.PointwiseOp: "partials",
    families.LinearOp: "transpose",
    families.TangentOp: "tangent",
    families.CompositeOp: "definition",
    families.ConstantOp: "none",
}


def pages() -> dict[str, str]:
    return {"ops.md": "\n".join(_ops()), "passes.md": "\n".join(_passes())}


def _ops() -> Iterator[str]:
    yield "# The ops\n"
    yield _NOTE.format("irgrad/dialects")
    yield "[The IR](ir.md) has the syntax. Attributes are in braces, and the result type gives any"
    yield "`shape` or `dtype`. The last column names the [rule](extending.md#an-op) for gradients."
    own = (op for op in OPS.values() if op.__module__.startswith("irgrad."))
    ordered = sorted(own, key=lambda op: ("kernel" in op.__module__, op.__module__))
    for module, ops in groupby(ordered, lambda op: op.__module__):
        yield f"\n## {module.removeprefix('irgrad.dialects.')}\n"
        yield f"{inspect.getdoc(sys.modules[module])}\n"
        yield "| Op | Takes | Meaning | Rule |\n| --- | --- | --- | --- |"
        for op in ops:
            meaning = " ".join(vars(op)["__doc__"].split()).replace("|", "\\|")
            rules = (rule for family, rule in _RULES.items() if issubclass(op, family))
            rule = next(rules, "its own" if "control" in module else "none")
            yield f"| `{op.name}` | {_signature(op)} | {meaning} | {rule} |"
    yield ""


def _signature(op: type[Op]) -> str:
    given = inspect.signature(op.type_rule()).parameters.values()
    operands = [
        each.name + "..." * (each.kind is each.VAR_POSITIONAL)
        for each in given
        if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD) and each.name != "self"
    ]
    attributes = [
        name if value is inspect.Parameter.empty else f"{name}={_literal(value)}"
        for name, value in op.defaults.items()
        if name not in ("shape", "dtype") or not issubclass(op, TensorOp)
    ]
    text = f"{', '.join(operands)} {{{', '.join(attributes)}}}".removesuffix("{}").strip()
    kinds = getattr(op, "kinds", "") if op.type_rule().__module__ == families.__name__ else ""
    words = [word for kind, word in _ELEMENTS.items() if kind in kinds]
    return (text and f"`{text}`") + (f" of {' or '.join(words)}" if 0 < len(words) < 3 else "")


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    return str(list(value) if isinstance(value, tuple) else value).lower()


def _passes() -> Iterator[str]:
    yield "# The passes\n"
    yield _NOTE.format("irgrad/passes")
    yield "[The tools](tools.md#pipelines) run them, and [the compiler](compiler.md) orders them."
    for name, step in (PASSES | PIPELINES).items():
        yield f"\n## {name}\n"
        text = inspect.getdoc(step) or ""
        for field in fields(step):
            option = field.name.replace("_", "-")
            default = "" if field.default in (None, ()) else f" ({_literal(field.default)})"
            text = text.replace(f"\n{field.name}: ", f"\n- `{option}`{default}: ")
        yield text
    yield ""


if __name__ == "__main__":
    for page_name, page in pages().items():
        Path(sys.argv[1], page_name).write_text(page, encoding="utf-8")
