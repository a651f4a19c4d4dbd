"""A transformer's training step in float32 and in bfloat16, on this machine's processor."""

import argparse

import numpy as np
from harness import median_seconds

import irgrad as paddle
from irgrad import nn, static

SHAPES = [(8, 128, 256, 2), (8, 128, 512, 2)]
"""The batch, the length, the width and the number of layers."""


def make_step(dtype: str, batch: int, length: int, width: int, layers: int):
    paddle.set_default_dtype(dtype)
    with static.program_guard(program := static.Program(), startup := static.Program()):
        layer = nn.TransformerEncoderLayer(width, width // 64, 4 * width, dropout=0.0)
        x = static.data("x", [batch, length, width])
        loss = nn.TransformerEncoder(layer, layers)(x).astype("float32").square().mean()
        paddle.optimizer.SGD(0.01).minimize(loss)
    executor, scope = static.Executor(), static.Scope()
    executor.run(startup, scope=scope)
    feed = {"x": np.random.default_rng(0).normal(size=x.shape).astype(dtype)}
    return lambda: executor.run(program, feed, [loss], scope=scope)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    paddle.enable_static()
    print("batch, length, width, layers | float32 ms | bfloat16 ms | speed-up")
    for shape in SHAPES:
        steps = [make_step(dtype, *shape) for dtype in ("float32", "bfloat16")]
        single, half = (1000 * median_seconds(step) for step in steps)
        print(f"{shape} | {single:.1f} | {half:.1f} | {single / half:.2f}")
