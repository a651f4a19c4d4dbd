"""The C header of a model."""

import re
from collections.abc import Sequence
from importlib.resources import files
from itertools import count
from string import Template
from urllib.parse import quote

from irgrad_runtime import model, pool
from irgrad_runtime.model import Port

_C_TYPES = {"bool": "bool", "float32": "float", "float64": "double"}
_C_TYPES |= dict.fromkeys(("float16", "bfloat16"), "uint16_t")


def identifier(name: str, kind: str) -> str:
    """What is left of `name` in C. With a suffix, it is neither a keyword nor reserved."""
    words = re.findall("[A-Za-z0-9]+", name)
    return "_".join(words if words and words[0][0].isalpha() else [kind, *words])


def write_header(
    name: str, target: str, inputs: Sequence[Port], outputs: Sequence[Port], stack_bytes: int
) -> str:
    return Template(files(__package__).joinpath("header.h").read_text()).substitute(
        name=name,
        target=target,
        inputs=_fields(inputs, "input", "const "),
        outputs=_fields(outputs, "output", ""),
        stack_bytes=stack_bytes,
        version=model.VERSION,
        message_bytes=model.MESSAGE_BYTES,
        max_threads=pool.MAX_THREADS,
    )


def _fields(ports: Sequence[Port], kind: str, qualifier: str) -> str:
    lines, taken = [], set()
    for port in ports:
        field = stem = identifier(port.name, kind)
        numbers = count(2)
        while field in taken:
            field = f"{stem}_{next(numbers)}"
        taken.add(field)
        element = _C_TYPES.get(port.dtype.name, f"{port.dtype}_t")
        lines.append(f"  /* {quote(port.name, safe=' @:')}: {port} */")
        lines.append(f"  {qualifier}{element} *{field}_data;")
        lines += [f"  int64_t {field}_shape[{len(port.shape)}];"] if port.shape else []
    return "\n".join(lines) or "  char unused; /* C has no empty struct */"
