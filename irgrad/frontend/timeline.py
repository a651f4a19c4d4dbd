"""A record of runs and their kernels, and of the spans that users mark."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from irgrad.engine.kernel_info import KernelInfo, LaunchLog
from irgrad.frontend.watching import Run, watchers
from irgrad_runtime.timing import now


@dataclass(frozen=True)
class Span:
    """Times are in nanoseconds."""

    name: str
    category: str
    thread: int
    start: int
    end: int


@dataclass(frozen=True)
class Launch(Span):
    kernel: KernelInfo
    flops: int
    bytes: int


def rate(amount: int, nanoseconds: int) -> float:
    """In billions a second."""
    return amount / max(nanoseconds, 1)


class Timeline:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._logs: list[tuple[int, LaunchLog]] = []

    def open(self) -> None:
        """From now on it gets the runs of every thread."""
        watchers.append(self._watch)

    def close(self) -> None:
        watchers.remove(self._watch)

    def end_span(self, name: str, category: str, start: int) -> None:
        self.spans.append(Span(name, category, threading.get_native_id(), start, now()))

    def _watch(self, name: str, run: Run, log: list[LaunchLog] | None) -> Any:
        log, start = [] if log is None else log, now()
        try:
            return run(log)
        finally:
            self.end_span(name, "run", start)
            self._logs += [(threading.get_native_id(), each) for each in log]

    def launches(self) -> Iterator[Launch]:
        """`step1.kernel0` is the first kernel of the second piece of compiled code that ran."""
        steps: dict[int, int] = {}
        works: dict[tuple[int, ...], tuple[int, int]] = {}
        for thread, log in self._logs:
            step = steps.setdefault(id(log.kernels), len(steps))
            for start, end, number, *sizes in log.rows.tolist():
                kernel, name = log.kernels[number], f"step{step}.kernel{number}"
                if (key := (step, number, *sizes)) not in works:
                    works[key] = kernel.work(dict(zip(log.symbols, sizes, strict=True)))
                yield Launch(name, "kernel", thread, start, end, kernel, *works[key])
