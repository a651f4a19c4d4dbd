"""A timeline's totals, and their tables."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from textwrap import shorten

from irgrad.frontend.timeline import Launch, Span, Timeline, rate

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class SortedKeys(Enum):
    """Rows come largest first, except by `CPUMin`."""

    CPUTotal = 0
    CPUAvg = 1
    CPUMax = 2
    CPUMin = 3


@dataclass
class Total:
    """All the launches of one kernel, or all the spans of one name."""

    name: str
    nanoseconds: list[int] = field(default_factory=list, repr=False)
    flops: int = 0
    bytes: int = 0
    place: str | None = None
    summary: str = ""
    ops: Sequence[str] = ()

    @property
    def calls(self) -> int:
        return len(self.nanoseconds)

    @property
    def seconds(self) -> float:
        return sum(self.nanoseconds) / 1e9

    def statistics(self) -> tuple[float, ...]:
        """In the order of `SortedKeys`."""
        times = self.nanoseconds
        return sum(times), sum(times) / len(times), max(times), min(times)


def totals_of(spans: Iterable[Span]) -> list[Total]:
    totals: dict[str, Total] = {}
    for span in spans:
        name = "ProfileStep" if span.category == "step" else span.name
        total = totals.get(name) or totals.setdefault(name, Total(name))
        total.nanoseconds.append(span.end - span.start)
        if isinstance(span, Launch):
            total.flops, total.bytes = total.flops + span.flops, total.bytes + span.bytes
            kernel = span.kernel
            total.place, total.summary, total.ops = kernel.place, kernel.summary, kernel.ops
    return list(totals.values())


def format_tables(timeline: Timeline, order: SortedKeys, op_detail: bool, unit: str) -> str:
    sign = 1 if order is SortedKeys.CPUMin else -1
    spans, kernels = (
        sorted(totals_of(each), key=lambda total: sign * total.statistics()[order.value])
        for each in (timeline.spans, timeline.launches())
    )
    timing = ["Calls", *(f"{name} {unit}" for name in ("Total", "Avg", "Max", "Min"))]

    def times(total: Total) -> list[str]:
        scaled = (f"{time / NANOSECONDS[unit]:.3f}" for time in total.statistics())
        return [total.name, str(total.calls), *scaled]

    whole = sum(sum(total.nanoseconds) for total in kernels)
    rows = [["Kernel", *timing, "Share", "GFLOP/s", "GB/s", "Source", "Loops", "Ops"]]
    for total in kernels:
        time = sum(total.nanoseconds)
        speeds = (f"{rate(amount, time):.2f}" for amount in (total.flops, total.bytes))
        names = dict.fromkeys(name.rpartition(".")[2] for name in total.ops)
        source = (total.place or "?").removeprefix(os.getcwd() + os.sep)
        details = [source, total.summary, shorten(" ".join(names), 60, placeholder=" ...")]
        rows.append([*times(total), f"{time / max(whole, 1):.1%}", *speeds, *details])
    tables = [["Span", *timing], *map(times, spans)], [r if op_detail else r[:-2] for r in rows]
    return "\n\n".join(aligned(table, numbers=range(1, 9)) for table in tables)


def aligned(rows: Sequence[Sequence[str]], numbers: range) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            cell.rjust(widths[at]) if at in numbers else cell.ljust(widths[at])
            for at, cell in enumerate(row)
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
