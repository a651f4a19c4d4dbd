"""A cache that a kill, a full disk or other processes disturb still gives the right code."""

import itertools
import multiprocessing
import os
import resource
import signal
import sys

import numpy as np
import pytest
from differential import build

from irgrad.engine import cache

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
X = np.arange(6, dtype="float32")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IRGRAD_CACHE_DIR", str(tmp_path))
    return tmp_path


def check_scaled(factor):
    np.testing.assert_array_equal(build(lambda x: x * factor, X).compile()(X)[0], X * factor)


def exit_codes(*actions):
    children = [multiprocessing.get_context("fork").Process(target=each) for each in actions]
    for child in children:
        child.start()
    return [child.join() or child.exitcode for child in children]


def test_a_kill_at_any_line_of_a_write_leaves_the_entry_whole_or_absent():
    def write():
        lines = itertools.count()

        def trace(frame, event, _):
            if event == "line" and next(lines) == line:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace if frame.f_code is cache.write.__code__ else None

        sys.settrace(trace)
        cache.write(str(line), payload)

    payload, found = bytes(range(256)) * 1000, set()
    for line in itertools.count():
        if exit_codes(write) == [0]:
            break
        found.add(cache.read(str(line)))
    assert found == {None, payload}


def test_a_full_disk_only_costs_time_and_leaves_no_draft(folder):
    def compile_without_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        check_scaled(2)

    assert exit_codes(compile_without_room) == [0]
    assert not list(folder.iterdir())


def test_processes_share_a_cache_that_is_too_small(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 6000)
    assert exit_codes(*[lambda: [check_scaled(at % 6) for at in range(18)]] * 4) == [0] * 4
    assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= 6000
