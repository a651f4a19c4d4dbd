"""Reads back what `plan-memory` has decided."""

from collections import Counter
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from irgrad.codegen.step import place_of, steps_of
from irgrad.dialects import extents
from irgrad.dialects.functions import functions_of
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.literals import from_attribute
from irgrad.dialects.specs import spec_of
from irgrad.passes.estimates import TYPICAL_SIZE, typical


def describe_plans(module: ModuleOp) -> list[dict[str, Any]]:
    """One for each planned function. Time counts the kernels of the whole module."""
    times: dict[Operation, int] = {}
    plans = []
    for function in functions_of(module).values():
        launches = [op for op in steps_of(function.body.block) if isinstance(op, LaunchOp)]
        times |= {op: at for at, op in enumerate(launches, len(times))}
        if "arena" in function.attributes and launches:
            plans.append(_describe(function, launches, times))
    return plans


def _describe(
    function: FuncOp, launches: list[LaunchOp], times: dict[Operation, int]
) -> dict[str, Any]:
    # A loop reads its operands until its last kernel, and another op just after the one before it.
    ends, now = {}, times[launches[0]]
    for op in function.walk(region_first=True):
        ends[op] = now = times.get(op, now)
    buffers, elsewhere = [], Counter[str]()
    for op in launches:
        for value in op.results:
            if isinstance(place := place_of(value), str):
                elsewhere[place.rstrip("0123456789")] += 1
                continue
            spec = spec_of(value.type)
            buffers.append(
                {
                    "type": str(spec),
                    "offset": typical(place),
                    "bytes": typical(spec.count * spec.dtype.itemsize),
                    "first": times[op],
                    "last": max((ends[use.operation] for use in value.uses), default=times[op]),
                }
            )
    arena = from_attribute(function.attributes["arena"])
    return {
        "name": function.sym_name.data,
        "first": times[launches[0]],
        "kernels": len(launches),
        "arena": typical(arena),
        "assumed": [f"{name} = {TYPICAL_SIZE}" for name in sorted(extents.symbols(arena))],
        "buffers": buffers,
        "elsewhere": elsewhere,
    }
