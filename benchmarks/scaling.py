"""Times how a training step grows with its batch and its depth, and how two share a machine.

It also times the smallest possible call, beside a jitted one of JAX.
"""

import resource
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from harness import in_fresh_process, median_seconds, parse_options
from training import MODELS, load_irgrad, time_model


def measure(name: str, batch: int = 1, depth: int = 1) -> tuple[float, float, float]:
    """The seconds of a step and of the first one, and the MiB that the model adds to the peak."""
    build, model = load_irgrad(), MODELS[name]
    *hidden, last = model.widths
    shape, widths = (batch * model.batch[0], *model.batch[1:]), (*hidden * depth, last)
    before = peak_memory()
    step, first, _ = time_model(build, replace(model, batch=shape, widths=widths))
    return step, first, peak_memory() - before


def peak_memory() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def mean_step(name: str) -> float:
    """Over some seconds, so that two processes surely overlap. A median would hide their waits."""
    return time_model(load_irgrad(), MODELS[name], mean_seconds)[0]


def mean_seconds(call: Callable[[], Any]) -> float:
    return median_seconds(lambda: [call() for _ in range(100)], 4) / 100


def trivial_call(system: str) -> float:
    x = np.ones(4, "float32")
    if system == "JAX":
        import jax

        function = jax.jit(lambda x: x + 1)
        return median_seconds(lambda: np.asarray(function(x)))
    import irgrad

    irgrad.enable_static()
    y, executor = irgrad.static.data("x", [4]) + 1, irgrad.static.Executor()
    main = irgrad.static.default_main_program()
    return median_seconds(lambda: executor.run(main, {"x": x}, [y]))


def main() -> None:
    options = parse_options(__doc__)

    def median(*job: Any, python: str = sys.executable) -> Any:
        return np.median([in_fresh_process(python, *job) for _ in range(options.rounds)], 0)

    print("| Model | Change | Step, ms | First step, s | Memory, MiB |\n" + "| --- " * 5 + "|")
    for name, change, factors in (
        ("digits", "10× the batch", (10, 1)),
        ("dense, penalized", "10× the batch", (10, 1)),
        ("dense, penalized", "10× the depth", (1, 10)),
    ):
        old, new = (median(measure, name, *each) * (1e3, 1, 1) for each in ((), factors))
        cells = " | ".join(f"{a:.3g} to {b:.3g}" for a, b in zip(old, new, strict=True))
        print(f"| {name} | {change} | {cells} |", flush=True)
    for name in ("wide dense", "digits"):
        alone = median(mean_step, name)
        with ThreadPoolExecutor() as threads:
            shared = max(threads.map(median, [mean_step] * 2, [name] * 2))
        print(f"\nBeside a second process, {name} takes {shared / alone:.2f}× its time alone")
    own, other = median(trivial_call, "irgrad"), median(trivial_call, "JAX", python=options.peers)
    print(f"\nA trivial call takes {1e6 * own:.2f} µs, and {1e6 * other:.2f} µs in JAX")


if __name__ == "__main__":
    main()
