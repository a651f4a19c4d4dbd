"""Streams, which are queues of work on a GPU, and events, which mark places in them.

Eager calls wait in a trace, so whatever marks or switches a stream first starts that trace.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

from irgrad.frontend.arguments import reject, require_choice
from irgrad.frontend.eager.trace import flush
from irgrad.frontend.places import Place, gpu_of, place_of, require_gpu, to_place
from irgrad_runtime.cuda import streams

T = TypeVar("T")
_Where: TypeAlias = Place | str | int | None


class Stream:
    """A new stream. A `priority` of 1 is high, and 2 is the usual one."""

    def __init__(self, device: _Where = None, priority: int = 2) -> None:
        require_choice("priority", priority, (1, 2))
        self._stream = streams.Stream(require_gpu(device), is_urgent=priority == 1)

    @property
    def device(self) -> Place:
        return place_of(self._stream.device)

    def wait_event(self, event: Event) -> None:
        """Makes later work on this stream wait until `event` has happened."""
        flush()
        if recorded := _require("event", event, Event)._event:
            self._stream.wait(recorded)

    def wait_stream(self, stream: Stream) -> None:
        """Makes later work on this stream wait for all that `stream` has now."""
        self.wait_event(_require("stream", stream, Stream).record_event())

    def record_event(self, event: Event | None = None) -> Event:
        """Records `event`, or a new one, at the end of this stream, and returns it."""
        event = Event() if event is None else _require("event", event, Event)
        event.record(self)
        return event

    def query(self) -> bool:
        """Whether all its work is done."""
        flush()
        return self._stream.is_idle()

    def synchronize(self) -> None:
        """Waits until all its work is done."""
        flush()
        self._stream.synchronize()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other._stream is self._stream

    def __hash__(self) -> int:
        return hash(self._stream)

    def __repr__(self) -> str:
        return f"<Stream {self._stream.handle:#x} of {self.device}>"


class Event:
    """It belongs to the GPU that first records it. With `blocking`, `synchronize` sleeps."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        reject(interprocess=interprocess)
        self.enable_timing, self._blocking = bool(enable_timing), bool(blocking)
        self._event: streams.Event | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Makes it stand for the work that `stream`, or the current one, has now."""
        queue = (current_stream() if stream is None else _require("stream", stream, Stream))._stream
        if self._event is None:
            self._event = streams.Event(queue.device, self.enable_timing, self._blocking)
        if (own := self._event.device) is not queue.device:
            raise ValueError(f"an event of {place_of(own)} needs a stream of that GPU")
        flush()
        self._event.record(queue)

    def query(self) -> bool:
        """Whether that work is done. It is, for an event that was never recorded."""
        return self._event is None or self._event.has_happened()

    def synchronize(self) -> None:
        """Waits until that work is done."""
        if self._event is not None:
            self._event.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to another. It waits for both."""
        start, end = self._event, _require("end_event", end_event, Event)._event
        if not (start and end and self.enable_timing and end_event.enable_timing):
            raise ValueError("elapsed_time needs two recorded events with enable_timing=True")
        start.synchronize()
        end.synchronize()
        return start.milliseconds_until(end)


def _require(name: str, given: T, kind: type) -> T:
    if not isinstance(given, kind):
        raise TypeError(f"'{name}' must be a device.{kind.__name__}, but is {given!r}")
    return given


def current_stream(device: _Where = None) -> Stream:
    """The stream that this thread's work on a GPU goes to."""
    stream = object.__new__(Stream)
    stream._stream = require_gpu(device).stream
    return stream


def set_stream(stream: Stream) -> Stream:
    """Makes `stream` the current one of its GPU, and returns the one that was."""
    previous = current_stream(_require("stream", stream, Stream).device)
    flush()
    stream._stream.device.use(stream._stream)
    return previous


@contextmanager
def stream_guard(stream: Stream | None = None) -> Iterator[None]:
    """Makes `stream` the current one inside the block. None changes nothing."""
    previous = None if stream is None else set_stream(stream)
    try:
        yield
    finally:
        if previous is not None:
            set_stream(previous)


def synchronize(device: _Where = None) -> None:
    """Runs this thread's pending eager calls, and waits until a device has finished all it has."""
    gpu = require_gpu(device) if isinstance(device, int) else gpu_of(to_place(device))
    flush()
    if gpu:
        gpu.synchronize()
