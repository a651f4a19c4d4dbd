"""A model's time as an object in a C program, as one in Python, and in the executor."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import median_seconds

import irgrad as paddle
from irgrad import static
from irgrad.vision.models import LeNet, resnet18
from irgrad_runtime.model import Model
from irgrad_runtime.pool import count_threads
from irgrad_tools import translate

CASES = {"LeNet": (LeNet, (1, 28, 28)), "ResNet-18": (resnet18, (3, 224, 224))}
BATCHES = (1, 32)

TIMER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "m.h"

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

int main(void) {
  float *x = malloc(COUNT * sizeof *x);
  for (int at = 0; at < COUNT; at++) x[at] = 1;
  irgrad_workspace work = {.pool = m_pool_new(THREADS)};
  m_inputs in = {x, {SHAPE}};
  m_outputs out;
  for (double end = now() + 1.2, start; (start = now()) < end; printf("%g\n", now() - start))
    if (m_run(&work, &in, &out)) return 1;
}
"""


def time_in_c(folder: Path, x: np.ndarray) -> float:
    (folder / "timer.c").write_text(TIMER)
    macros = {"COUNT": x.size, "SHAPE": str(x.shape)[1:-1], "THREADS": count_threads()}
    flags = [f"-D{name}={value}" for name, value in macros.items()]
    subprocess.run(["cc", *flags, "timer.c", "m.o", "-lm", "-pthread"], cwd=folder, check=True)
    return float(np.median(list(map(float, subprocess.check_output(folder / "a.out").split()))))


def measure(name: str, folder: Path) -> None:
    network, shape = CASES[name]
    paddle.disable_static()
    paddle.jit.save(network(), folder / "m", [static.InputSpec([None, *shape], name="x")])
    start, file = time.perf_counter(), folder / "m.o"
    translate.main([f"{folder}/m.inference.safetensors", "--to", "object", "-o", str(file)])
    print(f"{name}: {file.stat().st_size / 2**20:.1f} MiB in {time.perf_counter() - start:.1f} s")

    paddle.enable_static()
    model, executor = Model(file), static.Executor()
    for batch in BATCHES:
        x = np.ones((batch, *shape), "float32")
        # Loaded anew, so that the executor compiles this batch size as a constant.
        program, _, outputs = static.load_inference_model(folder / "m", executor)
        executor.run(program, {"x": x}, outputs)
        seconds = (
            time_in_c(folder, x),
            median_seconds(lambda x=x: model(x)),
            median_seconds(lambda x=x, p=program, y=outputs: executor.run(p, {"x": x}, y)),
        )
        print(f"  {batch} | " + " | ".join(f"{1e3 * each:.3g}" for each in seconds), flush=True)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("  batch | C ms | Model ms | executor ms")
    for name in CASES:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder))
