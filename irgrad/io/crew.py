"""Starts worker processes, deals tasks out to them, and ends them."""

import multiprocessing
import os
import signal
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from irgrad.frontend.eager.trace import flush
from irgrad.io.channel import Channel, shared_files
from irgrad.io.fetching import Fetcher, Signal
from irgrad.io.worker import GRACE_SECONDS, Failure, WorkerInfo, serve
from irgrad_runtime.interruptions import uninterrupted

_CHECK_SECONDS = 0.25


class _Worker:
    """The loader's side of one process."""

    def __init__(
        self,
        fetcher: Fetcher,
        info: WorkerInfo,
        init: Callable[[int], Any] | None,
        files: list[int],
    ) -> None:
        near, far = multiprocessing.Pipe()
        self.id, self.channel, self.owed = info.id, Channel(near, files), 0

        def run() -> None:
            near.close()
            serve(Channel(far, files), fetcher, info, init)

        # A fork shares the data set, which need not be picklable, and starts in milliseconds.
        self.process = multiprocessing.get_context("fork").Process(target=run, daemon=True)
        with far:
            self.process.start()

    def send(self, task: Any) -> None:
        self.owed += task is not Signal.RESTART
        with suppress(ConnectionError):  # `receive` tells of a death, after the batches before it
            self.channel.pipe.send(task)

    def receive(self, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        while not self.channel.pipe.poll(min(timeout or _CHECK_SECONDS, _CHECK_SECONDS)):
            if not self.process.is_alive():  # a child of its own may hold the pipe open
                self._report_death()
            if timeout and time.monotonic() >= deadline:
                raise TimeoutError(f"DataLoader worker {self.id} gave no batch in {timeout} s")
        try:
            batch = self.channel.receive_batch()
        except (EOFError, OSError):
            self._report_death()
        self.owed -= 1
        if isinstance(batch, Failure):
            raise batch.error
        return batch

    def _report_death(self) -> NoReturn:
        self.process.join(GRACE_SECONDS)
        code = self.process.exitcode or 0
        how = f"by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with code {code}"
        hint = ": the machine may be out of memory" if code == -signal.SIGKILL else ""
        raise RuntimeError(f"DataLoader worker {self.id} has ended {how}{hint}") from None


@uninterrupted()
def _dismiss(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.channel.close()
    deadline = time.monotonic() + GRACE_SECONDS
    while workers:
        process = workers.pop().process
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()
        process.close()


class Crew:
    """The workers of one loader. They end with `close`, with this object, or with the process."""

    def __init__(
        self,
        fetcher: Fetcher,
        count: int,
        depth: int,
        shares_memory: bool,
        init: Callable[[int], Any] | None,
    ) -> None:
        self.workers: list[_Worker] = []
        self._depth = depth
        weakref.finalize(self, _dismiss, self.workers)
        _crews.add(self)
        flush()  # or else each worker would run the pending calls again
        base_seed = int(np.random.randint(2**62, dtype=np.int64))
        try:
            with uninterrupted():  # within a fork, Ctrl-C would be lost, or lose the child
                for at in range(count):
                    info = WorkerInfo(at, count, base_seed + at, fetcher.dataset)
                    files = shared_files(depth * shares_memory)
                    self.workers.append(_Worker(fetcher, info, init, files))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        _dismiss(self.workers)

    def batches(self, tasks: Iterable[Any], timeout: float) -> Iterator[Any]:
        """One epoch, in the order of `tasks`. Each worker is kept `depth` tasks ahead."""
        for worker in self.workers:
            while worker.owed:  # from an epoch that was left early
                worker.receive(timeout)
            worker.send(Signal.RESTART)
        remaining = iter(tasks)
        turns: deque[_Worker] = deque()

        def deal_to(worker: _Worker) -> None:
            for task in islice(remaining, 1):
                worker.send(task)
                turns.append(worker)

        for worker in self.workers * self._depth:
            deal_to(worker)
        while turns:
            batch = (worker := turns.popleft()).receive(timeout)
            if batch is not Signal.END:
                deal_to(worker)
                yield batch


_crews: weakref.WeakSet[Crew] = weakref.WeakSet()


def _disown_workers() -> None:
    """A forked process must neither end its parent's workers nor keep their pipes open."""
    for crew in _crews:
        while crew.workers:
            crew.workers.pop().channel.close()


os.register_at_fork(after_in_child=_disown_workers)
