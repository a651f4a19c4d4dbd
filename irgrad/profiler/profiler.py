"""`Profiler`, and the spans that users mark for it."""

import os
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import ContextDecorator
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path
from typing import Any, Self

from irgrad.frontend.arguments import reject, require_callable, require_choice
from irgrad.frontend.chrome_trace import write_trace
from irgrad.frontend.eager.trace import flush
from irgrad.frontend.timeline import Timeline
from irgrad.profiler.schedule import ProfilerState, Scheduler, to_scheduler
from irgrad.profiler.tables import NANOSECONDS, SortedKeys, Total, format_tables, totals_of
from irgrad_runtime.timing import now

_RECORDING = (ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN)
_open: list[Timeline] = []


class ProfilerTarget(Enum):
    CPU = 0
    GPU = 1


class RecordEvent(ContextDecorator):
    """A named span, for each profiler that records all of it. It is a decorator too."""

    def __init__(self, name: str) -> None:
        self.name = str(name)
        self._starts: list[tuple[int, tuple[Timeline, ...]]] = []

    def begin(self) -> None:
        self._starts.append((now(), tuple(_open)))

    def end(self) -> None:
        start, timelines = self._starts.pop() if self._starts else (0, ())
        for timeline in timelines:
            if timeline in _open:
                timeline.end_span(self.name, "user", start)

    def _recreate_cm(self) -> Self:
        """Threads may call a decorated function at once, so each call gets its own."""
        return type(self)(self.name)

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, *_: object) -> None:
        self.end()


class Profiler:
    """Times each kernel of the runs between `start` and `stop`, in the steps that are scheduled.

    `on_trace_ready` gets the profiler at the end of each trace. By default it writes a Chrome trace
    into `profiler_log`. With `timer_only` nothing is recorded but the times for `step_info`.
    Operations are counted whatever `with_flops` is.
    """

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: Scheduler | Sequence[int] | None = None,
        on_trace_ready: Callable[["Profiler"], None] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        emit_nvtx: bool = False,
        custom_device_types: Sequence[str] = (),
        with_flops: bool = False,
    ) -> None:
        reject(record_shapes=record_shapes, profile_memory=profile_memory, emit_nvtx=emit_nvtx)
        reject(custom_device_types=custom_device_types or None)
        require_callable(optional=True, on_trace_ready=on_trace_ready)
        for target in targets or ():
            require_choice("a target", target, list(ProfilerTarget))
        self.scheduler, self.timer_only = to_scheduler(scheduler), timer_only
        self.on_trace_ready = on_trace_ready or export_chrome_tracing("profiler_log")
        self.step_num, self.current_state = 0, ProfilerState.CLOSED
        self._recording: Timeline | None = None
        self._finished: Timeline | None = None
        self._step_start: int | None = None
        self._steps = self._samples = self._nanoseconds = 0

    def start(self) -> None:
        if self._step_start is not None:
            raise RuntimeError("the profiler is already started")
        flush()
        self._begin_step()

    def step(self, num_samples: int | None = None) -> None:
        """Ends a step, in which `num_samples` examples were handled, and begins the next."""
        if self._step_start is None:
            raise RuntimeError("the profiler is not started: call start, or use it in a with block")
        flush()  # eager work belongs to the step that asked for it
        self._steps, self._samples = self._steps + 1, self._samples + (num_samples or 0)
        self._nanoseconds += now() - self._step_start
        self._end_step(self._step_start)
        self.step_num += 1
        if self.current_state is ProfilerState.RECORD_AND_RETURN:
            self._finish()
        self._begin_step()

    def stop(self) -> None:
        """Ends the trace that is being recorded, if there is one."""
        start, self._step_start = self._step_start, None
        if start is None:
            return
        try:
            flush()
        finally:
            self._end_step(start)
            self.current_state = ProfilerState.CLOSED
            self._finish()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _begin_step(self) -> None:
        state = ProfilerState.CLOSED if self.timer_only else self.scheduler(self.step_num)
        require_choice("the scheduler's result", state, list(ProfilerState))
        self.current_state = state
        if state not in _RECORDING:
            self._finish()
        elif self._recording is None:
            self._recording = Timeline()
            self._recording.open()
            _open.append(self._recording)
        self._step_start = now()

    def _end_step(self, start: int) -> None:
        if self._recording is not None:
            self._recording.end_span(f"ProfileStep#{self.step_num}", "step", start)

    def _finish(self) -> None:
        if self._recording is not None:
            self._finished, self._recording = self._recording, None
            self._finished.close()
            _open.remove(self._finished)
            self.on_trace_ready(self)

    def _trace(self) -> Timeline:
        if self._finished is None:
            raise RuntimeError(
                "the profiler has no trace yet: stop it after a step that it records"
            )
        return self._finished

    def step_info(self, unit: str | None = None) -> str:
        """The mean time and the throughput of the steps since the last call, or "" if none."""
        steps, samples, seconds = self._steps, self._samples, max(self._nanoseconds, 1) / 1e9
        self._steps = self._samples = self._nanoseconds = 0
        if not steps:
            return ""
        count, counted = (samples, unit or "samples") if samples else (steps, "steps")
        return f"batch_cost: {seconds / steps:.5f} s ips: {count / seconds:.3f} {counted}/s"

    def kernels(self) -> list[Total]:
        """The totals of each kernel in the last trace, in the order that they first ran."""
        return totals_of(self._trace().launches())

    def summary(
        self,
        sorted_by: SortedKeys = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: str = "ms",
        views: Any = None,
    ) -> None:
        """Prints the spans and the kernels of the last trace. `op_detail` adds loops and ops."""
        reject(thread_sep=thread_sep, views=views)
        require_choice("sorted_by", sorted_by, list(SortedKeys))
        require_choice("time_unit", time_unit, NANOSECONDS)
        print(format_tables(self._trace(), sorted_by, op_detail, time_unit))

    def export(self, path: str | os.PathLike[str], format: str = "json") -> None:
        """Writes the last trace in Chrome's format."""
        require_choice("format", format, ("json",))
        write_trace(self._trace(), Path(path))


def export_chrome_tracing(
    dir_name: str | os.PathLike[str], worker_name: str | None = None
) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that writes each trace to a new file in the folder `dir_name`."""
    worker = worker_name or f"host_{socket.gethostname()}_pid_{os.getpid()}"
    if Path(worker).name != worker:
        raise ValueError(f"worker_name must not hold a path, but is {worker!r}")
    folder = Path(dir_name).absolute()

    def export(profiler: Profiler) -> None:
        profiler.export(folder / f"{worker}_time_{datetime.now(UTC):%Y_%m_%d_%H_%M_%S_%f}.json")

    return export
