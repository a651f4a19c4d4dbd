"""Times training on batches of sentences whose lengths are new each time.

    python benchmarks/ragged.py

The baseline is the same program on batches that all have one shape, so that it is compiled with
constant sizes. It gets the same mean number of words. The two take turns, batch by batch.
In the first epoch most shapes are met for the first time.
"""

import time
from typing import Any

import numpy as np

import irgrad as paddle
from irgrad import nn, static

BATCHES, SENTENCES, LONGEST, VOCABULARY, CLASSES = 200, 64, 60, 1000, 10


class Trainer:
    """A sentence classifier: an embedding, a dense layer, attention pooling and a dense head."""

    def __init__(self, width: int) -> None:
        self.program, startup = static.Program(), static.Program()
        with static.program_guard(self.program, startup):
            words = static.data("words", [None], "int64", lod_level=1)
            hidden = nn.Linear(width, width)(nn.Embedding(VOCABULARY, width)(words)).tanh()
            attention = static.nn.sequence_softmax(nn.Linear(width, 1)(hidden))
            logits = nn.Linear(width, CLASSES)(static.nn.sequence_pool(hidden * attention, "sum"))
            self.loss = nn.functional.cross_entropy(logits, static.data("label", [None], "int64"))
            paddle.optimizer.SGD(0.1).minimize(self.loss)
        self.executor = static.Executor()
        self.executor.run(startup)

    def seconds(self, batch: dict[str, Any]) -> float:
        start = time.perf_counter()
        self.executor.run(self.program, batch, [self.loss])
        return time.perf_counter() - start

    @property
    def compilations(self) -> int:
        (plan,) = self.program.recorder.plans.values()
        return plan.run_by_name.compilations


def make_batch(lengths: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    words = paddle.create_lod_tensor(rng.integers(0, VOCABULARY, lengths.sum()), [lengths])
    return {"words": words, "label": rng.integers(0, CLASSES, len(lengths))}


def compare(width: int) -> None:
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, LONGEST + 1, (BATCHES, SENTENCES))
    typical = lengths[abs(lengths.sum(1) - lengths.sum(1).mean()).argmin()]
    pairs = [(make_batch(each, rng), make_batch(rng.permutation(typical), rng)) for each in lengths]
    ragged, fixed = Trainer(width), Trainer(width)
    shapes = len(set(lengths.sum(1)))
    for title in ("first", "second"):
        varied, steady = np.median([(ragged.seconds(a), fixed.seconds(b)) for a, b in pairs], 0)
        print(
            f"{width:5} {title:>6} {shapes:6} {ragged.compilations:12} "
            f"{varied * 1e6:7.0f} µs {steady * 1e6:7.0f} µs {varied / steady:6.2f}"
        )


def main() -> None:
    paddle.enable_static()
    print(
        f"{BATCHES} batches of {SENTENCES} sentences of 1 to {LONGEST} words; median time of a step"
    )
    print("width  epoch shapes compilations     ragged      fixed  ratio")
    for width in (32, 100, 128, 256):
        compare(width)


if __name__ == "__main__":
    main()
