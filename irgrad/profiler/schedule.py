"""Which steps a profiler records."""

from collections.abc import Callable, Sequence
from enum import Enum


class ProfilerState(Enum):
    """`READY` records nothing, as `CLOSED`. `RECORD_AND_RETURN` ends a trace after its step."""

    CLOSED = 0
    READY = 1
    RECORD = 2
    RECORD_AND_RETURN = 3


Scheduler = Callable[[int], ProfilerState]


def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> Scheduler:
    """After `skip_first` steps, goes through the three phases `repeat` times, or for ever if 0."""
    if min(closed, ready, record - 1, repeat, skip_first) < 0:
        raise ValueError("a scheduler needs record of at least 1, and no negative count")
    period = closed + ready + record

    def state_at(step: int) -> ProfilerState:
        cycle, at = divmod(step - skip_first, period)
        if cycle < 0 or 0 < repeat <= cycle or at < closed:
            return ProfilerState.CLOSED
        if at < closed + ready:
            return ProfilerState.READY
        return ProfilerState.RECORD_AND_RETURN if at == period - 1 else ProfilerState.RECORD

    return state_at


def to_scheduler(given: Scheduler | Sequence[int] | None) -> Scheduler:
    if given is None:
        return lambda step: ProfilerState.RECORD
    if callable(given):
        return given
    match given:
        case [int(first), int(end)] if 0 <= first < end:
            return make_scheduler(closed=first, ready=0, record=end - first, repeat=1)
    raise ValueError(f"scheduler must be a function or a range (first, end), but is {given!r}")
