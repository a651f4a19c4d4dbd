"""Locks that `fork` waits for.

A child has only the thread that forked. It would wait for good for a lock that another one held,
and find half done whatever that lock guards.
"""

import concurrent.futures.thread  # noqa: F401 - its hook must follow ours, so it registers first
import functools
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from itertools import chain
from typing import Any, TypeVar
from weakref import WeakSet

T = TypeVar("T")

_locks: WeakSet[Any] = WeakSet()
_adding = threading.RLock()


class _Forking(threading.local):
    def __init__(self) -> None:
        self.held: list[Any] = []


_forking = _Forking()


def fork_safe_lock(lock: Any = None) -> Any:
    """A new reentrant lock, or the given one, that no other thread holds during a fork."""
    lock = lock or threading.RLock()
    with _adding:
        _locks.add(lock)
    return lock


class cached_property(functools.cached_property[T]):
    """Without the lock that Python 3.11 holds while it computes the value."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self.lock = nullcontext()


def _take_all() -> None:
    """A busy lock's holder may want one that is taken here. So all go back, and it comes first."""
    first, patience = [_adding], 0.01
    while True:
        for lock in chain(first, _locks):
            if not lock.acquire(timeout=patience):
                break
            _forking.held.append(lock)
        else:
            return
        _release_all()
        first, patience = [lock, *first], 2 * patience


def _release_all() -> None:
    while _forking.held:
        _forking.held.pop().release()


os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
