"""What runs inside a worker process."""

import os
import pickle
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import numpy as np

from irgrad.frontend.generator import seed
from irgrad.frontend.mode import disable_static
from irgrad.frontend.places import set_device
from irgrad.io.channel import Channel
from irgrad.io.fetching import Fetcher, Signal
from irgrad_runtime.pool import use_one_thread

GRACE_SECONDS = 1.0
"""How long a worker that is no longer needed may take to finish its batch."""


@dataclass(frozen=True)
class WorkerInfo:
    """`dataset` is the worker's own copy."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """The `id`, `num_workers`, `seed` and `dataset` of this worker, or None outside one."""
    return _info


@dataclass
class Failure:
    """Stands in for a batch whose making raised."""

    error: Exception

    @staticmethod
    def of(error: Exception, worker: int) -> "Failure":
        text = "".join(traceback.format_exception(error))
        try:
            error = pickle.loads(pickle.dumps(error))
        except Exception:  # noqa: BLE001 - pickling runs the exception's own code
            error = RuntimeError(f"{type(error).__name__}: {error}")
        error.add_note(f"This was raised in DataLoader worker {worker}:\n{text}")
        return Failure(error)


def serve(
    channel: Channel, fetcher: Fetcher, info: WorkerInfo, init: Callable[[int], Any] | None
) -> None:
    """Answers each task with a batch, until the loader hangs up."""
    _settle_in(info)
    tasks: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(channel, tasks), daemon=True).start()
    with suppress(ConnectionError):
        while (task := tasks.get()) is not Signal.END:
            if task is Signal.RESTART:
                fetcher.restart()
                continue
            try:
                if init is not None:
                    init(info.id)
                    init = None
                channel.send_batch(fetcher.fetch(task, channel.stack))
            except Exception as error:  # noqa: BLE001 - the loader raises it
                channel.send_batch(Failure.of(error, info.id))


def _settle_in(info: WorkerInfo) -> None:
    global _info
    set_device("cpu")  # a forked process cannot use its parent's GPU
    _info = info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then hangs up
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    disable_static("cpu")
    use_one_thread()
    seed(info.seed)
    random.seed(info.seed)
    np.random.seed(np.random.SeedSequence(info.seed).generate_state(4))


def _listen(channel: Channel, tasks: SimpleQueue[Any]) -> None:
    """Keeps the pipe empty, so the loader never waits to send, and sees when the loader is gone."""
    try:
        with suppress(EOFError, ConnectionError):
            while True:
                tasks.put(channel.pipe.recv())
    finally:
        tasks.put(Signal.END)
        time.sleep(GRACE_SECONDS)
        os._exit(0)
