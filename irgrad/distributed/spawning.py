"""Starts a job on this machine, through `mpiexec`."""

import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterable
from multiprocessing import spawn as preparation
from pathlib import Path
from typing import Any

from irgrad.frontend.arguments import reject, require_callable, require_choice, require_count
from irgrad_runtime.extras import missing_extra
from irgrad_runtime.ranks import world_size

DEFAULT_RANKS = 2

_is_spawned = False


def job_command(count: int, *arguments: str) -> list[str]:
    """Runs this Python `count` times. The `mpiexec` beside it need not be on the path."""
    require_count(nprocs=count)
    if count == 1:
        return [sys.executable, *arguments]
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if (mpiexec := shutil.which("mpiexec", path=folders)) is None:
        raise missing_extra("MPI", "mpi")
    return [mpiexec, "-n", str(count), sys.executable, *arguments]


def spawn(
    func: Callable[..., Any],
    args: Iterable[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> None:
    """Calls `func(*args)` in each of `nprocs` new processes, by default 2, and waits for them.

    They import the main module, so it must call this under `if __name__ == "__main__":`.
    """
    require_callable(func=func)
    require_choice("join", join, (True,))
    reject(daemon=daemon, **options)
    if _is_spawned or world_size() > 1:
        raise RuntimeError(
            "a rank cannot spawn a job: start the script with plain python, "
            'and call spawn under `if __name__ == "__main__":`'
        )
    setting = preparation.get_preparation_data("rank")
    del setting["authkey"]  # it refuses to be pickled, and ranks do not use it
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder, "work")
        work.write_bytes(pickle.dumps(setting) + pickle.dumps((func, tuple(args))))
        entry = f"from {__name__} import _work; _work()"
        command = job_command(DEFAULT_RANKS if nprocs == -1 else nprocs, "-c", entry, str(work))
        with subprocess.Popen(command) as job:
            try:
                status = job.wait()
            finally:
                job.terminate()  # unlike a kill, it is passed on to the ranks
    if status:
        raise RuntimeError(f"the job failed with status {status}: see its output above")


def _work() -> None:
    """What each rank runs. The file is its parent's, in a folder that only their user can open."""
    global _is_spawned
    _is_spawned = True
    with open(sys.argv[1], "rb") as work:
        preparation.prepare(pickle.load(work))
        function, arguments = pickle.load(work)
    function(*arguments)
