"""Joining a job, and the exchanges that happen at once and not as ops."""

import atexit
import io
import os
import pickle
from functools import cache
from typing import Any

import numpy as np

from irgrad.dialects.callers import caller_location
from irgrad.dialects.dist import IN_REGION, CollectiveOp
from irgrad.dialects.errors import IRError, describe_location
from irgrad.dialects.value import Value
from irgrad.engine import collectives, pickles
from irgrad.frontend.eager.interpreting import interpret_calls
from irgrad.frontend.eager.trace import current, flush
from irgrad.frontend.mode import process
from irgrad_runtime.mpi import Job
from irgrad_runtime.ranks import world_size


def emit_collective(op: type[CollectiveOp], x: Value, **attrs: Any) -> Value:
    if getattr(x.emitter, "nesting", 0):
        raise IRError(IN_REGION)
    return x.emitter.emit(op, x, **attrs)


def _has_pending() -> bool:
    return any(call[0].communicates for call in current.trace.calls)


def run_pending() -> None:
    """Runs this thread's trace if it holds a collective, which other ranks may be waiting in."""
    if _has_pending():
        flush()


def _run_pending_at_exit() -> None:
    """It is interpreted, since the compiler can start no thread any more."""
    if _has_pending():
        trace = current.trace
        with collectives.one_run(catches_up=False):
            interpret_calls(trace.calls, trace.arrays, [slot() for slot in trace.slots])


@cache
def join() -> Job | None:
    """Waits for every rank, the first time. A single process has no job, and needs no MPI."""
    if world_size() == 1:
        return None
    job = collectives.join()
    process.has_peers = True
    collectives.catch_up.append(run_pending)
    atexit.register(_run_pending_at_exit)
    os.register_at_fork(before=run_pending)  # or else the child would run them too
    return job


def user_place() -> str:
    return describe_location(caller_location()) or ""


def exchange(
    array: np.ndarray, kind: str, group: int, root: int = 0, label: str = ""
) -> np.ndarray:
    """One collective on the host, after all that were asked for earlier."""
    return collectives.exchange(array, user_place(), kind=kind, group=group, root=root, label=label)


def gather_objects(item: Any, group: int, label: str = "Python objects") -> list[Any]:
    """A copy of each member's `item`. Nothing that arrives is imported or called."""
    try:
        pickles.read(io.BytesIO(encoded := pickle.dumps(item)))
    except (IRError, pickle.PicklingError, AttributeError) as error:
        raise TypeError(f"only NumPy arrays and plain data can be sent: {error}") from None
    sizes = exchange(np.array(len(encoded)), "gather", group, label=f"the sizes of {label}")
    padded = np.frombuffer(encoded.ljust(sizes.max(), b"\0"), np.uint8)
    rows = exchange(padded, "gather", group, label=label)
    return [pickles.read(io.BytesIO(row[:size])) for row, size in zip(rows, sizes, strict=True)]
