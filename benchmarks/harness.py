"""What the benchmarks share: timing, and running a function in a fresh process.

Each system is timed in a process of its own, so that no idle thread pool disturbs another.
"""

import argparse
import importlib
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any


def parse_options(description: str | None, cases: Collection[str] = ()) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--peers", metavar="PYTHON", default=sys.executable, help="an interpreter with the peers"
    )
    parser.add_argument("--rounds", type=int, default=3, help="how often each system is started")
    if cases:
        parser.add_argument("--cases", nargs="+", choices=cases, metavar="NAME", help="only these")
    return parser.parse_args()


def median_seconds(call: Callable[[], Any], budget: float = 1.0) -> float:
    """The time of one call, after a fifth of `budget` to warm up."""
    times, start = [], time.perf_counter()
    while (now := time.perf_counter()) < start + 1.2 * budget or len(times) < 5:
        call()
        if now > start + 0.2 * budget:
            times.append(time.perf_counter() - now)
    return statistics.median(times)


def in_fresh_process(python: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a benchmark's function, called by `python` with an empty cache."""
    module = Path(function.__code__.co_filename).stem
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")
        exchange.write_bytes(pickle.dumps((module, function.__name__, arguments)))
        environment = os.environ | {
            "IRGRAD_CACHE_DIR": folder,
            # glibc then keeps freed memory, which spares the peers a page fault for each buffer.
            "MALLOC_MMAP_MAX_": "0",
            "MALLOC_TRIM_THRESHOLD_": str(2**32),
        }
        subprocess.run([python, __file__, exchange], env=environment, check=True)
        return pickle.loads(exchange.read_bytes())


if __name__ == "__main__":
    file = Path(sys.argv[1])
    module_name, function_name, given = pickle.loads(file.read_bytes())
    file.write_bytes(
        pickle.dumps(getattr(importlib.import_module(module_name), function_name)(*given))
    )
