"""Queues of work on a GPU, and marks in them."""

from __future__ import annotations

from ctypes import c_float
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from irgrad_runtime.cuda.driver import Device

_NON_BLOCKING = 1
_BLOCKING_SYNC, _DISABLE_TIMING = 1, 2


class Stream:
    def __init__(self, device: Device, is_urgent: bool = False) -> None:
        self.device = device
        priority = -1 if is_urgent else 0
        self.handle = device.enter().make("cuStreamCreateWithPriority", _NON_BLOCKING, priority)
        device.release_with(self, "cuStreamDestroy_v2", self.handle, waits=False)

    def is_idle(self) -> bool:
        return self.device.enter().poll("cuStreamQuery", self.handle)

    def synchronize(self) -> None:
        self.device.enter().call("cuStreamSynchronize", self.handle)

    def wait(self, event: Event) -> None:
        """Later work starts only once the event, as it is recorded now, has happened."""
        self.device.enter().call("cuStreamWaitEvent", self.handle, event.handle, 0)

    def mark(self) -> Event:
        """An event that happens when the work so far is done."""
        event = Event(self.device)
        event.record(self)
        return event


class Event:
    def __init__(self, device: Device, is_timed: bool = False, sleeps: bool = False) -> None:
        """With `sleeps`, a thread that waits for it does not spin."""
        self.device = device
        flags = _DISABLE_TIMING * (not is_timed) | _BLOCKING_SYNC * sleeps
        self.handle = device.enter().make("cuEventCreate", flags)
        device.release_with(self, "cuEventDestroy_v2", self.handle, waits=False)

    def record(self, stream: Stream) -> None:
        self.device.enter().call("cuEventRecord", self.handle, stream.handle)

    def has_happened(self) -> bool:
        return self.device.enter().poll("cuEventQuery", self.handle)

    def synchronize(self) -> None:
        self.device.enter().call("cuEventSynchronize", self.handle)

    def milliseconds_until(self, later: Event) -> float:
        """Both must be timed, and must have happened."""
        driver = self.device.enter()
        return driver.make("cuEventElapsedTime", self.handle, later.handle, kind=c_float)
