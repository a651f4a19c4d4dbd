"""The process's thread pool. Its native half is `pool.ll`."""

import ctypes
import math
import os
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from string import Template

import llvmlite.binding as llvm
import numpy as np

from irgrad_runtime import jit
from irgrad_runtime.forks import fork_safe_lock
from irgrad_runtime.memory import aligned_empty
from irgrad_runtime.ranks import local_size

MAX_THREADS = 1024
LINE = 128  # two cache lines, which some processors fetch as a pair

# Byte offsets. What different threads write lies on different lines.
LAYOUT = {
    "threads": 8,
    "workers": 16,
    "stops": 24,
    "busy": LINE,
    "epoch": 2 * LINE,
    "kernel": 2 * LINE + 8,
    "arguments": 2 * LINE + 16,
    "finished": 3 * LINE,
    "sleepers": 4 * LINE,
    "mutex": 5 * LINE,
    "condition": 6 * LINE,
    "slots": 7 * LINE,
}
_STEP_TYPES = (ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object)


def count_threads() -> int:
    """`IRGRAD_THREADS`, or else this rank's share of the cores that affinity and a quota allow."""
    if given := os.environ.get("IRGRAD_THREADS"):
        if not given.isdecimal() or not 1 <= int(given) <= MAX_THREADS:
            raise ValueError(f"IRGRAD_THREADS must be from 1 to {MAX_THREADS}, but is {given!r}")
        return int(given)
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    # Version 2 of cgroups keeps the quota and the period in one file, and version 1 in two.
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such file, or no quota
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names)
            quota, period = map(int, text.split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return min(max(cores // local_size(), 1), MAX_THREADS)


def source_for(triple: str) -> str:
    is_arm = not triple.startswith("x86_64")
    return Template(
        files(__package__).joinpath("pool.ll").read_text().replace("$names", "names")
    ).substitute(
        LAYOUT,
        line=LINE,
        patience=1 << (17 if is_arm else 14),  # about a third of a millisecond of spinning
        stack_bytes=8 << 20,
        pause="call void @llvm.aarch64.hint(i32 1)"
        if is_arm
        else "call void @llvm.x86.sse2.pause()",
        # A tuple's length and an array's data pointer each come first after the object's header.
        object_header=object.__basicsize__,
        tuple_header=tuple.__basicsize__,
    )


class Pool:
    """Workers start with the first kernel that has several tasks, and anew after a fork."""

    def __init__(self) -> None:
        threads = count_threads()
        library = jit.load_source(source_for(llvm.get_process_triple()), "call_step", "launch")
        self._words = aligned_empty(((LAYOUT["slots"] + threads * LINE) // 8,), np.dtype("int64"))
        self._words[:2] = library["launch"], threads
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        # Workers may be spinning in this code and memory until the very end of the process.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((library, self._words)))

        self.runtime = ctypes.c_void_p(self._words.ctypes.data)
        self.call_step = ctypes.CFUNCTYPE(*_STEP_TYPES)(library["call_step"])
        self.call_short_step = ctypes.PYFUNCTYPE(*_STEP_TYPES)(library["call_step"])
        """Keeps the GIL, since getting it back from a busy thread can take milliseconds."""

    def _reset(self) -> None:
        self._words[2:] = 0


_pools: list[Pool] = []
_lock = fork_safe_lock()


def use_one_thread() -> None:
    """For a process that has just been forked, and that shares the cores with its parent."""
    os.environ["IRGRAD_THREADS"] = "1"
    for pool in _pools:
        pool._words[LAYOUT["threads"] // 8] = 1


def get_pool() -> Pool:
    with _lock:
        if not _pools:
            _pools.append(Pool())
    return _pools[0]
