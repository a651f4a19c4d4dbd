"""The memory and the time of a deep transformer's training step, with each layer recomputed."""

import argparse
import operator
import sys

from harness import in_fresh_process, median_seconds

import irgrad as paddle
from irgrad import nn
from irgrad.distributed.fleet.utils import recompute
from irgrad_runtime.arenas import shared_arenas

BATCH, LENGTH, WIDTH, LAYERS = 8, 128, 128, 8


def measure(recomputes: bool) -> tuple[float, float]:
    layers = nn.LayerList(nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH) for _ in range(LAYERS))
    optimizer, x = (
        paddle.optimizer.SGD(0.01, layers.parameters()),
        paddle.randn([BATCH, LENGTH, WIDTH]),
    )
    call = recompute if recomputes else operator.call

    def step() -> float:
        y = x
        for layer in layers:
            y = call(layer, y)
        loss = (y - x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return float(loss)

    for _ in range(4):  # until it is compiled
        step()
    return max(arena.nbytes for arena in shared_arenas()) / 2**20, 1000 * median_seconds(step)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("recomputed | temporaries MiB | step ms")
    for recomputes in (False, True):
        memory, time = in_fresh_process(sys.executable, measure, recomputes)
        print(f"{recomputes} | {memory:.1f} | {time:.1f}")
