"""Times a training step on two ranks against one process, with the same joined batch and cores.

python benchmarks/data_parallel.py [--rounds N] [--cases NAME ...]
"""

import statistics
import subprocess
import sys
import time

import numpy as np
from harness import parse_options

import irgrad as paddle
from irgrad import distributed as dist
from irgrad import nn
from irgrad.distributed.spawning import job_command

WARM_STEPS, STEPS = 6, 40


def perceptron(width):
    hidden = nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(width, 10))


def convolutions():
    first = nn.Conv2D(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2)
    second = nn.Conv2D(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(64 * 7 * 7, 10))


CASES = {
    "small": (lambda: perceptron(64), 64),
    "wide": (lambda: perceptron(1024), 512),
    "conv": (convolutions, 256),
}


def time_steps(case):
    build, batch = CASES[case]
    rows, rng = batch // dist.get_world_size(), np.random.default_rng(dist.get_rank())
    x = paddle.to_tensor(rng.random((rows, 1, 28, 28), np.float32))
    labels = paddle.to_tensor(rng.integers(10, size=rows))
    model = paddle.DataParallel(build())
    optimizer = paddle.optimizer.Momentum(0.01, parameters=model.parameters())
    times = []
    for _ in range(WARM_STEPS + STEPS):
        start = time.perf_counter()
        (loss := nn.functional.cross_entropy(model(x), labels)).backward()
        optimizer.step()
        optimizer.clear_grad()
        loss.item()
        times.append(time.perf_counter() - start)
    if dist.get_rank() == 0:
        print(statistics.median(times[WARM_STEPS:]))


def main():
    options = parse_options(__doc__, CASES)
    print("| Case | Batch | One process | Two ranks |\n| --- | --- | --- | --- |")
    for case in options.cases or CASES:
        commands = [job_command(ranks, __file__, "time", case) for ranks in (1, 2)]
        rounds = [
            [float(subprocess.check_output(x)) for x in commands] for _ in range(options.rounds)
        ]
        cells = (f"{1e3 * statistics.median(times):.2f} ms" for times in zip(*rounds, strict=True))
        print(f"| {case} | {CASES[case][1]} | {' | '.join(cells)} |")


if __name__ == "__main__":
    time_steps(sys.argv[2]) if sys.argv[1:2] == ["time"] else main()
