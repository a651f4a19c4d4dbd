"""Carries out collectives, each exactly once, though the code around one may run twice.

A compiled step that meets a bad index, or sizes that it does not serve, is run again in the
interpreter. The other ranks know nothing of that. So the exchanges of a run are kept until it ends,
and a second attempt is given those of the first.
"""

import atexit
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from irgrad.dialects.control import HOST_FUNCTIONS
from irgrad.dialects.dist import BeginOp, FinishOp
from irgrad.dialects.errors import IRError
from irgrad_runtime.mpi import Exchange, Job, end_job
from irgrad_runtime.ranks import world_size

catch_up: list[Callable[[], None]] = []
"""Each runs the collectives that were asked for earlier, and have been put off."""


class _Journal(threading.local):
    def __init__(self) -> None:
        self.exchanges: list[Exchange | np.ndarray] = []
        """In a job of one process, just their results."""
        self.position = 0
        self.starts: list[int] = []
        """Where each of the runs that are under way began, outermost first."""


_journal = _Journal()


@cache
def join() -> Job:
    """This process's job, which it leaves when it exits."""
    atexit.register((job := Job()).leave)
    return job


def rewind() -> None:
    """Readies the innermost run for another attempt."""
    if _journal.starts:
        _journal.position = _journal.starts[-1]


@contextmanager
def one_run(catches_up: bool = True) -> Iterator[None]:
    """Spans all attempts at some code. If it fails, a run around it may attempt it again."""
    if catches_up and not _journal.starts:
        for run_pending in catch_up:
            run_pending()
    _journal.starts.append(_journal.position)
    try:
        yield
    except BaseException as error:
        rewind()
        if len(_journal.starts) == 1 and _journal.exchanges:
            abandon(error)
        raise
    finally:
        _journal.starts.pop()
        if not _journal.starts:
            _journal.exchanges, _journal.position = [], 0


def abandon(error: BaseException) -> None:
    """For an error after which this rank cannot stay in step with the others."""
    if world_size() > 1:
        end_job(f"a step that the other ranks take part in failed\n{type(error).__name__}: {error}")


def _begin(
    array: np.ndarray, place: str | None, kind: str, group: int, root: int = 0, label: str = ""
) -> int:
    if _journal.position == len(_journal.exchanges):
        if world_size() == 1:
            _journal.exchanges.append(array[None] if kind == "gather" else array)
        elif (channel := join().channels.get(group)) is None:
            raise IRError(f"this rank is in no group with the number {group}", place)
        elif not 0 <= root < len(channel.ranks):
            raise IRError(f"group {group} has no member at the position {root}", place)
        else:
            _journal.exchanges.append(channel.begin(kind, array, root, label, place or ""))
    _journal.position += 1
    return _journal.position - 1


def _finish(ticket: int) -> np.ndarray:
    exchange = _journal.exchanges[ticket]
    return exchange.finish() if isinstance(exchange, Exchange) else exchange


def exchange(array: np.ndarray, place: str | None, **attrs: Any) -> np.ndarray:
    """One whole collective. It takes the attributes of `dist.begin`."""
    with one_run():
        return _finish(_begin(np.array(array, order="C"), place, **attrs))


HOST_FUNCTIONS[BeginOp.name] = lambda options, array: [
    np.int64(_begin(np.asarray(array, order="C"), **json.loads(options)))
]
HOST_FUNCTIONS[FinishOp.name] = lambda _, ticket: [_finish(int(ticket))]
