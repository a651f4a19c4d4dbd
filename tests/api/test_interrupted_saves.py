"""A save that is killed, runs out of room or meets another leaves a whole checkpoint."""

import errno
import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from irgrad import static
from irgrad.engine import atomic

SIZES = {"small": 1, "large": 10_000}


@pytest.fixture(params=["one file", "a file each"])
def save(request, main, tmp_path, monkeypatch):
    """Saves tensors that are full of one number, so that `load_program_state("m")` finds them."""
    monkeypatch.chdir(tmp_path)
    for name, size in SIZES.items():
        static.create_global_var([size], 0, "int64", persistable=True, name=name)

    def call(number=None):
        if number is not None:
            static.set_program_state(main, {n: np.full(size, number) for n, size in SIZES.items()})
        static.save(main, "m") if request.param == "one file" else static.save_vars(None, "m")

    return call


def saved_number():
    state = static.load_program_state("m")
    assert state.keys() == SIZES.keys()
    (number,) = np.unique(np.concatenate(list(state.values())))
    return number


def listing():
    return sorted(Path().rglob("*"))


@contextmanager
def room_for(size):
    """Writing past this size fails part of the way, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def is_killed_at(step, action):
    """Runs `action` in a child, which kills itself at that line of `atomic`, counting from 0."""
    steps = count()

    def trace(frame, event, _):
        if event == "line" and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        is_watched = frame.f_code.co_name in ("_write_draft", "_publish", "replace_files")
        return trace if is_watched and frame.f_code.co_filename == atomic.__file__ else None

    if not (child := os.fork()):
        try:
            sys.settrace(trace)
            action()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_leaves_the_old_or_the_new_and_the_next_save_tidies_up(save):
    save(1)
    tidy, found = listing(), []
    while is_killed_at(len(found), lambda: save(2)):
        found.append(saved_number())
        with room_for(1000), pytest.raises(OSError):
            save(3)
        assert (saved_number(), listing()) == (found[-1], tidy)
        save(1)
    assert len(found) > 5 and found[0] == 1 and found == sorted(found)
    assert (saved_number(), listing()) == (2, tidy)


def test_running_out_of_room_names_the_path_and_keeps_the_old(save):
    save(1)
    before = listing()
    with room_for(1000), pytest.raises(OSError) as caught:
        save(2)
    assert caught.value.errno == errno.EFBIG
    assert caught.value.filename in ("m", "m.checkpoint.safetensors")
    assert (saved_number(), listing()) == (1, before)


def test_each_file_is_flushed_before_it_is_renamed_and_its_folder_after(save, monkeypatch):
    events, fsync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda fd: (events.append(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(os, "replace", lambda a, b: (events.append(Path(b).name), replace(a, b)))
    save(1)
    for path in filter(Path.is_file, listing()):
        renamed = events.index(path.name)
        assert path.stat().st_ino in events[:renamed]
        assert path.parent.stat().st_ino in events[renamed:]


def test_new_files_follow_the_umask_and_old_ones_keep_their_mode(save):
    def modes():
        return {path.stat().st_mode & 0o777 for path in listing() if path.is_file()}

    umask = os.umask(0o027)
    try:
        save(1)
    finally:
        os.umask(umask)
    assert modes() == {0o640}
    save(2)
    assert modes() == {0o640}


def test_saves_and_loads_at_the_same_time_do_not_disturb_each_other(save):
    save(1)
    tidy = listing()
    with ThreadPoolExecutor(4) as pool:
        numbers = list(pool.map(lambda _: save() or saved_number(), range(40)))
    assert (numbers, listing()) == ([1] * 40, tidy)
