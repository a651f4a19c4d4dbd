"""Feeds mutated files to a reader, in a process whose memory and processor time are capped.

    python tests/robustness/campaign.py READER,... FIRST_SEED COUNT [FOLDER]

It prints each fault with its seed, and the counts at the end or on Ctrl-C.
FOLDER gets the files at fault.
"""

import collections
import contextlib
import faulthandler
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

from readers import READERS

import irgrad as paddle

MEMORY_BYTES = 2**30
"""On top of what the process has when it starts."""
SECONDS = 5
SOUND = {"refused", "refused in use", "too large to run", "too long to run", "ran"}


def _cap_memory():
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + MEMORY_BYTES,) * 2)


def _try(reader, path, report):
    """Before each phase, it reports what to count if the timer ends the process."""
    given = path
    for action, overdue, refused in (
        (reader.load, "hangs", "refused"),
        (reader.use, "too long to run", "refused in use"),
    ):
        report(overdue)
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        try:
            given = action(given)
        except Exception as error:  # noqa: BLE001 - each kind is judged
            if isinstance(error, MemoryError) and action is reader.use:
                return "too large to run"
            if isinstance(error, reader.errors) and not isinstance(error, MemoryError):
                return refused
            place = traceback.extract_tb(error.__traceback__)[-1]
            return f"{type(error).__name__} at {place.filename}:{place.lineno}: {str(error)[:200]}"
    return "ran"


def _work(reader, samples, seeds, pipe):
    _cap_memory()
    faulthandler.register(signal.SIGPROF, chain=True)
    for seed in seeds:
        sample = (rng := random.Random(seed)).choice(samples)
        path = Path("_mutants", str(seed), sample.name)
        path.parent.mkdir(parents=True)
        path.write_bytes(reader.mutate(rng, sample.read_bytes()))
        paddle.disable_static()
        outcome = _try(reader, path, lambda overdue: pipe.send((None, overdue)))
        if outcome in SOUND:
            shutil.rmtree(path.parent)
        pipe.send((outcome, None))


def _outcomes(reader, samples, seeds):
    """One for each seed. A worker that dies is replaced."""
    context, remaining = multiprocessing.get_context("fork"), collections.deque(seeds)
    while remaining:
        near, far = context.Pipe()
        (worker := context.Process(target=_work, args=(reader, samples, remaining, far))).start()
        far.close()
        while remaining:
            try:
                outcome, if_overdue = near.recv()
            except EOFError:
                worker.join()
                is_overdue = worker.exitcode == -signal.SIGPROF
                yield remaining.popleft(), if_overdue if is_overdue else f"exit {worker.exitcode}"
                break
            if outcome:
                yield remaining.popleft(), outcome
        worker.join()


def run(name, first, count, kept=None):
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"IRGRAD_CACHE_DIR": f"{folder}/_cache", "IRGRAD_THREADS": "1"}
        paddle.disable_static()
        paddle.seed(0)
        READERS[name].write_samples(Path(folder))
        samples = sorted(Path().glob("[!_]*"))
        seeds = range(int(first), int(first) + int(count))
        with contextlib.suppress(KeyboardInterrupt):
            for seed, outcome in _outcomes(READERS[name], samples, seeds):
                counts[outcome if outcome in SOUND else "FAULT"] += 1
                if outcome not in SOUND:
                    print(f"{name} {seed}: {outcome!r}", flush=True)
        if kept:
            shutil.copytree("_mutants", kept / name, dirs_exist_ok=True)
    print(name, dict(sorted(counts.items())))
    return "FAULT" in counts


if __name__ == "__main__":
    names, first, count, *kept = sys.argv[1:]
    folders = [Path(each).absolute() for each in kept]
    sys.exit(sum(run(name, first, count, *folders) for name in names.split(",")))
