"""The thread pool: the same bits whatever runs the tasks, across threads and forks."""

import hashlib
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from differential import build, with_gradient

from irgrad_runtime.pool import count_threads


def make_job():
    """A call with many tasks in each kind of kernel. It gives a digest of its results."""
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape).astype("float32") for shape in [(3001, 70), (70, 130)]]
    module = build(lambda x, w: x.emitter.call("nn.softmax", x @ w, axis=1).log().sum(), *arrays)
    module, arrays = with_gradient(module, arrays)
    function = module.compile()
    return lambda *_: hashlib.sha256(b"".join(y.tobytes() for y in function(*arrays))).hexdigest()


@pytest.fixture(scope="module")
def job():
    return make_job()


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_results_do_not_depend_on_the_number_of_threads(job, threads):
    script = (
        "from test_threads import make_job; job = make_job(); print(*{job() for _ in range(50)})"
    )
    path = os.pathsep.join(map(str, Path(__file__).parents[:2]))
    environment = os.environ | {"IRGRAD_THREADS": str(threads), "PYTHONPATH": path}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=120)
    assert printed.decode().split() == [job()]


def test_many_threads_may_call_one_function(job):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(job, range(100))) == {job()}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_a_pool_of_its_own(job):
    expected = job()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(job() != expected))
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("setting", ["0", "-1", "many", "99999"])
def test_a_bad_thread_count_is_named(setting, monkeypatch):
    monkeypatch.setenv("IRGRAD_THREADS", setting)
    with pytest.raises(ValueError, match="IRGRAD_THREADS must be from 1 to"):
        count_threads()
