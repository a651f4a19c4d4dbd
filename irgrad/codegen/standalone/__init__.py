"""A whole model as one LLVM module that needs only the C library: code, weights and C functions."""

import json
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template

import numpy as np

from irgrad.codegen.cpu.partition import SHARED_LINES
from irgrad.codegen.llvm import Function
from irgrad.codegen.standalone.header import write_header
from irgrad.codegen.standalone.processors import write_processor_check
from irgrad.codegen.standalone.variants import AttemptWriter, Constants, Variant
from irgrad.dialects.errors import IRError
from irgrad.passes.targets import Target
from irgrad_runtime import abi, model, pool
from irgrad_runtime.model import Port, Status, Workspace

MAX_EMBEDDED_BYTES = 2**30
"""Code reaches its data by offsets of 32 bits, and the program that it joins needs some too."""
STACK_MARGIN = 2**15
"""For spilled registers and the C library."""

_STACK = re.compile(r"alloca (\w+), i64 (\d+)")


def write_model(
    name: str,
    variants: Sequence[Variant],
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    weights: Mapping[str, np.ndarray],
    target: Target,
) -> tuple[str, str]:
    """The module, and its C header. A call takes the first variant that serves its shapes.

    Only the variants' own code is marked as being for `target`. The rest must be compiled for any
    processor of its kind, so that it can refuse one.
    """
    constants, attempt = Constants(), Function(declarations := dict[str, None]())
    AttemptWriter(attempt, constants, inputs, weights).write(variants, target.name)
    if sum(map(len, constants)) > MAX_EMBEDDED_BYTES:
        raise IRError(f"an object can hold at most {MAX_EMBEDDED_BYTES:,} bytes of weights")
    constants.text(_describe(name, inputs, outputs, target))
    parts = [
        *(_numbered(variant.source, number, target) for number, variant in enumerate(variants)),
        _internal(pool.source_for(target.triple)),
        _entry(name),
        write_processor_check(target),
        *declarations,
        "define internal i32 @attempt(ptr %work, ptr %inputs, ptr %outputs) "
        + attempt.finish("unreachable"),
    ]
    code = "\n".join(parts)
    shared = dict.fromkeys(SHARED_LINES.findall(code))
    source = "\n".join([*shared, SHARED_LINES.sub("", code), *constants.definitions()])
    return source, write_header(name, target.name, inputs, outputs, _count_stack(code))


def _internal(source: str) -> str:
    return re.sub(r"(?m)^define (?!internal)", "define internal ", source)


def _numbered(source: str, number: int, target: Target) -> str:
    marks = f'#0 = {{ "target-cpu"="{target.cpu}" "target-features"="{target.features}"'
    renamed = re.sub(rf"@(kernel\d+|{abi.ENTRY})\b", rf"@\1.{number}", source)
    return _internal(renamed).replace("#0 = {", marks)


def _entry(name: str) -> str:
    return Template(files(__package__).joinpath("entry.ll").read_text()).substitute(
        pool.LAYOUT | {field: getattr(Workspace, field).offset for field, *_ in Workspace._fields_},
        name=name,
        line=pool.LINE,
        max_threads=pool.MAX_THREADS,
        poll=abi.POLL,
        first_reserve=abi.FIRST_RESERVE,
        frame_bytes=abi.FRAME_BYTES,
        no_memory=int(Status.NO_MEMORY),
    )


def _describe(name: str, inputs: Sequence[Port], outputs: Sequence[Port], target: Target) -> str:
    """What `irgrad_runtime.model` looks for in the file."""
    ports = {
        side: [(port.name, port.dtype.name, port.shape) for port in each]
        for side, each in (("inputs", inputs), ("outputs", outputs))
    }
    return json.dumps(
        {"irgrad_object": model.VERSION, "name": name, "triple": target.triple, **ports}
    )


def _count_stack(code: str) -> int:
    """The scratch of the largest kernel, and of all that may call one."""
    largest, callers = 0, STACK_MARGIN
    for function in code.split("\ndefine "):
        size = sum(int(n) * (4 if kind == "float" else 8) for kind, n in _STACK.findall(function))
        if function.startswith("internal void @kernel"):
            largest = max(largest, size)
        else:
            callers += size
    return largest + callers
