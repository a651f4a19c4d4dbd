"""Runs seeds in worker processes, so that a crash or a hang costs only its own program."""

import gc
import signal
import time
import traceback
from functools import partial

from irgrad_tools.faults.isolation import Crash, in_child

from .checks import Disagreement, Trial

SEEDS_OF_A_WORKER = 250
BUSY_SECONDS, WAITING_SECONDS = 60, 900
"""A program that takes longer is ended, by SIGPROF or by SIGALRM."""


def _work(seeds):
    gc.freeze()  # or each collection would go through all that has been imported
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, BUSY_SECONDS)
        signal.alarm(WAITING_SECONDS)
        trial, fault, start = Trial(seed), None, time.process_time()
        try:
            trial.run()
        except Disagreement as error:
            fault = str(error)
        except Exception as error:  # noqa: BLE001 (a faulty compiler may raise anything)
            where = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"{trial.doing}: {error!r} at {where.filename}:{where.lineno}"
        trial.counts["seconds of a processor"] = time.process_time() - start
        yield trial.counts, fault


def faults_in(seeds, counts):
    """Yields each seed that fails, with what went wrong, and adds to `counts` as it goes."""
    pending = list(seeds)
    while pending:
        try:
            for own, fault in in_child(partial(_work, pending[:SEEDS_OF_A_WORKER])):
                counts.update(own)
                seed = pending.pop(0)
                if fault:
                    yield seed, fault
        except Crash as crash:
            counts["programs"] += 1
            yield pending.pop(0), str(crash)
