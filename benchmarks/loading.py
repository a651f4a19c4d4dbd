"""Times `DataLoader` against PyTorch's, on the same data sets, with and without workers.

    python benchmarks/loading.py [--peers PYTHON] [--rounds N]

A time is that of a whole shuffled epoch, with the start of its workers, divided by its batches.
The loop reads a value from each page of a batch, as any training step must.
"""

import importlib
import statistics
import sys

import numpy as np
from harness import in_fresh_process, median_seconds, parse_options

BATCH = 64
PAGE_BYTES = 4096


class Rows:
    """Samples of `shape`, with labels. Many indices share a sample, to save memory."""

    def __init__(self, shape, count):
        self.rows = np.random.default_rng(0).random((256, *shape), np.float32)
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.rows[index % len(self.rows)], index % 10


def tensor_rows(system, shape, count):
    tensors = np.zeros((count, *shape), np.float32), np.arange(count)
    if system.__name__ == "torch":
        return system.utils.data.TensorDataset(*map(system.from_numpy, tensors))
    return system.io.TensorDataset(list(map(system.to_tensor, tensors)))


CASES = {
    "16 numbers": lambda system: Rows((16,), 400 * BATCH),
    "16 numbers, from tensors": lambda system: tensor_rows(system, (16,), 400 * BATCH),
    "3×32×32 images": lambda system: Rows((3, 32, 32), 200 * BATCH),
    "3×224×224 images": lambda system: Rows((3, 224, 224), 24 * BATCH),
}


def seconds_per_batch(name, case, workers):
    system = importlib.import_module(name)
    is_torch = name == "torch"
    loader = (system.utils.data if is_torch else system.io).DataLoader(
        CASES[case](system), batch_size=BATCH, shuffle=True, num_workers=workers
    )

    def epoch():
        for batch, _ in loader:
            array = batch.numpy() if is_torch else batch._array()  # neither is a copy
            array.ravel()[:: PAGE_BYTES // array.itemsize].sum()

    return median_seconds(epoch, budget=0.5) / len(loader)


def main():
    options = parse_options(__doc__)
    print("| Samples | Workers | irgrad, µs a batch | PyTorch, µs a batch | Speed-up |")
    print("| --- | --- | --- | --- | --- |")
    for case in CASES:
        for workers in (0, 2):
            times = {"irgrad": [], "torch": []}
            for _ in range(options.rounds):
                for name, python in (("irgrad", sys.executable), ("torch", options.peers)):
                    times[name].append(
                        in_fresh_process(python, seconds_per_batch, name, case, workers)
                    )
            ours, theirs = (1e6 * statistics.median(each) for each in times.values())
            print(f"| {case} | {workers} | {ours:,.0f} | {theirs:,.0f} | {theirs / ours:.1f}× |")


if __name__ == "__main__":
    main()
