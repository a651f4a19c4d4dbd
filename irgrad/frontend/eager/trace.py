"""Slots, which hold eager values, and each thread's trace of the calls that have not run yet."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from copy import copy
from itertools import count
from operator import call
from typing import Any
from weakref import ref

import numpy as np

from irgrad.dialects.specs import TensorSpec
from irgrad.engine.collectives import one_run
from irgrad.frontend.eager import running
from irgrad.frontend.eager.template import Callee, shared_spec
from irgrad.frontend.mode import process
from irgrad_runtime.forks import fork_safe_lock

MAX_CALLS = 8192
FEWEST_CALLS = 64
"""No shorter trace is cut, unless a step has ended."""
LONGEST_ROUND = 512
"""So many calls are waited for a trace's first one to come again."""
MAX_FRESH_BYTES = 1 << 28
"""A trace is cut once this much data has been made into tensors since it began."""


_new = object.__new__


class _Own(threading.local):
    def __init__(self) -> None:
        self.lock = fork_safe_lock()
        """All the traces that this thread makes share it."""


_own = _Own()


class Slot:
    """One immutable value: an `array`, or result `index` of a `trace`, or the `error` it met.

    A trace holds its slots weakly, and computes only those that something else still holds.
    """

    __slots__ = ("__weakref__", "array", "error", "index", "spec", "trace")

    index: int
    error: Exception

    def __init__(self, spec: TensorSpec, array: Any) -> None:
        self.spec = spec
        self.array = array
        self.trace: Trace | None = None

    def read(self) -> np.ndarray:
        """The array itself, which must be neither changed nor handed to the user."""
        if (trace := self.trace) is not None:
            trace.run()
        if self.array is None:
            raise copy(self.error) from None
        return self.array

    def read_copy(self) -> np.ndarray:
        return self.read().copy()

    def as_operand(self, trace: Trace | None) -> Slot:
        """An equal slot that `trace` can use."""
        if trace is None or self.trace is not trace:
            self.read()
        return self


def holding(array: np.ndarray) -> Slot:
    """A slot that takes over a contiguous array, which nothing else may change."""
    return Slot(shared_spec(array.shape, array.dtype), array)


class Loose(Slot):
    """An operand that the user did not give as a tensor. It goes to the device of its call."""

    __slots__ = ()


def loose(array: np.ndarray) -> Slot:
    """As `holding`."""
    return Loose(shared_spec(array.shape, array.dtype), array)


class Trace:
    """Calls in order. Each is a callee, and then where its operands come from.

    That is `index` for a result of the trace, and `~index` for one of `arrays`.
    """

    __slots__ = (
        "arrays",
        "calls",
        "fresh_bytes",
        "is_closed",
        "is_running",
        "limit",
        "lock",
        "number",
        "places",
        "slots",
        "step_calls",
    )
    _numbers = count()
    slot_type = Slot

    def __init__(self) -> None:
        self.calls: list[tuple] = []
        self.slots: list[ref[Slot]] = []
        self.arrays: list[np.ndarray] = []
        self.places: dict[int, int] = {}
        self.lock = _own.lock  # any thread that needs one of its values may run it
        self.number, self.fresh_bytes = next(self._numbers), 0
        self.limit = FEWEST_CALLS
        """From this many calls on, `ends_before` is asked about each."""
        self.step_calls = 0
        """How many calls it had when a step ended."""
        self.is_closed = self.is_running = False

    def ends_before(self, callee: Callee) -> bool:
        """Cuts come where a loop begins again, so that the pieces recur, and little is live."""
        count = len(self.calls)
        if count >= MAX_CALLS or (self.limit == 0 and callee.starts_step):
            return True
        if not callee.is_users:
            return False
        if self.limit == 0:  # what follows a step may make no graph, as an evaluation does
            return count >= 2 * self.step_calls + LONGEST_ROUND
        if callee is not self.calls[0][0] and count < self.limit + LONGEST_ROUND:
            return False
        self.limit = min(2 * count, max(count, MAX_CALLS // 2))
        live = sum(map(bool, map(call, self.slots)))
        return 4 * live <= len(self.slots) or count >= MAX_CALLS // 2

    def run(self) -> None:
        """Gives each live slot its array or its error. If interrupted, it can be run again."""
        with self.lock:
            if self.is_running:
                raise RuntimeError("a signal handler cannot read a tensor that is being computed")
            self.is_closed = self.is_running = True
            try:
                if self.calls and process.has_peers:
                    with one_run(catches_up=False):
                        self.settle([*map(call, self.slots)])
                elif self.calls:
                    self.settle([*map(call, self.slots)])
            finally:
                self.is_running = False

    def successor(self) -> Trace:
        return Trace()

    def settle(self, slots: list[Slot | None]) -> None:
        running.run(self.calls, self.arrays, slots)


class _Current(threading.local):
    def __init__(self) -> None:
        self.trace = Trace()


current = _Current()


def record(callee: Callee, operands: Sequence[Slot]) -> list[Slot]:
    """Adds a call to this thread's trace, and gives the slots of its results."""
    if (specs := callee.fixed_results) is None:
        specs = callee.results_for(operands)
    if specs is None or process.has_detours:
        at_once = specs is None or process.checks_finite
        if process.place_call and (placed := process.place_call(callee, operands, at_once)):
            return placed
        if at_once or specs is None:
            return list(map(holding, running.run_alone(callee, [x.read() for x in operands])))
    if (trace := current.trace).is_closed:
        trace = current.trace = trace.successor()
    with trace.lock:
        calls = trace.calls
        if trace.is_closed or (len(calls) >= trace.limit and trace.ends_before(callee)):
            current.trace = Trace()
            if not trace.is_closed:
                trace.run()
        else:
            entry: list = [callee]
            for slot in operands:
                if slot.trace is trace:
                    entry.append(slot.index)
                elif (array := slot.array) is None:
                    break
                elif (place := trace.places.get(id(array))) is not None:
                    entry.append(place)
                else:
                    entry.append(place := ~len(trace.arrays))
                    trace.arrays.append(array)
                    trace.places[id(array)] = place
            else:
                results, slots = [], trace.slots
                try:
                    for spec in specs:
                        slot = _new(trace.slot_type)  # `__init__` would take twice as long
                        slot.spec = spec
                        slot.array = None
                        slot.trace = trace
                        slot.index = len(slots)
                        slots.append(ref(slot))
                        results.append(slot)
                    calls.append(tuple(entry))
                except BaseException:  # Ctrl-C must leave no slot without its call
                    del slots[sum(each[0].result_count for each in calls) :]
                    raise
                return results
    return record(callee, [slot.as_operand(current.trace) for slot in operands])


def end_step() -> None:
    """Lets the trace end where the next graph begins. By then its gradients may be cleared."""
    if (trace := current.trace).calls:
        trace.limit, trace.step_calls = 0, len(trace.calls)


def flush() -> None:
    """Runs what this thread has pending."""
    trace, current.trace = current.trace, Trace()
    trace.run()


def admit(array: np.ndarray, slot_type: type[Slot] = Slot) -> Slot:
    """As `holding`, for new data from the user, which a pending trace would keep alive."""
    trace = current.trace
    trace.fresh_bytes += array.nbytes
    if trace.fresh_bytes > MAX_FRESH_BYTES:
        flush()
    return slot_type(shared_spec(array.shape, array.dtype), array)
