"""Threads and forks, while other threads train, trace and compile."""

import gc
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from trainers import TRAINERS

import irgrad as paddle

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def frequent_switches(tmp_path, monkeypatch):
    monkeypatch.setenv("IRGRAD_CACHE_DIR", str(tmp_path))
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(usual)


def succeeds_in_a_child(action):
    child = multiprocessing.get_context("fork").Process(target=action)
    child.start()
    child.join(60)
    code = child.exitcode
    child.kill()
    return code == 0


@pytest.mark.parametrize("kind", TRAINERS)
def test_a_child_trains_on_whatever_another_thread_was_doing(kind):
    trainer, stop = kind(), threading.Event()

    def train():
        while not stop.is_set():
            trainer.step(), paddle.rand([1])

    def go_on():
        losses = [trainer.step() for _ in range(3)]
        assert losses[0] > losses[1] > losses[2] and gc.isenabled()
        paddle.rand([1]).item()

    with ThreadPoolExecutor() as pool:
        trained = pool.submit(train)
        try:
            for _ in range(4):
                stop.wait(0.02)
                assert succeeds_in_a_child(go_on)
        finally:
            stop.set()
        trained.result()


def test_threads_train_as_each_would_alone():
    def train(trainer):
        return [trainer.step() for _ in range(100)]

    with ThreadPoolExecutor(8) as pool:
        courses = list(pool.map(train, [kind() for kind in TRAINERS * 2]))
    np.testing.assert_allclose(courses, [train(TRAINERS[-1]())] * 8, 1e-4, 1e-5)
