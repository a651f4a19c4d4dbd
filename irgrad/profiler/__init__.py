"""Times the kernels of real runs."""

from irgrad.profiler.profiler import Profiler, ProfilerTarget, RecordEvent, export_chrome_tracing
from irgrad.profiler.schedule import ProfilerState, make_scheduler
from irgrad.profiler.tables import SortedKeys

__all__ = [
    "Profiler",
    "ProfilerState",
    "ProfilerTarget",
    "RecordEvent",
    "SortedKeys",
    "export_chrome_tracing",
    "make_scheduler",
]
