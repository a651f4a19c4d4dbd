"""Runs code that may crash in a process of its own."""

import faulthandler
import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class Crash(Exception):
    """The process ended before its work did."""


def in_child(work: Callable[[], Iterable[T]]) -> Iterator[T]:
    """What `work` yields in a forked process, item by item."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def serve() -> None:
        faulthandler.disable()  # the parent tells of a crash
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        for item in work():
            sender.send(item)

    (child := context.Process(target=serve)).start()
    sender.close()
    try:
        with suppress(EOFError):
            while True:
                yield receiver.recv()
        child.join()
    finally:
        child.kill()
        child.join()
        receiver.close()
    if status := child.exitcode:
        how = signal.Signals(-status).name if status < 0 else f"status {status}"
        raise Crash(f"the process ends with {how}")
