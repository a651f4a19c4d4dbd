"""A transformer's eager training step in float32, and in bfloat16 under `auto_cast`."""

import argparse

from harness import median_seconds

import irgrad as paddle
from irgrad import amp, nn

SHAPES = [(8, 128, 256, 2), (8, 128, 512, 2)]
"""The batch, the length, the width and the number of layers."""
LEVELS = ("O0", "O1", "O2")


def make_step(level: str, batch: int, length: int, width: int, layers: int):
    layer = nn.TransformerEncoderLayer(width, width // 64, 4 * width, dropout=0.0)
    net, x = nn.TransformerEncoder(layer, layers), paddle.randn([batch, length, width])
    optimizer = paddle.optimizer.AdamW(1e-4, parameters=net.parameters())
    amp.decorate(net, optimizer, level, "bfloat16")

    def step() -> float:
        with amp.auto_cast(level=level, dtype="bfloat16"):
            loss = (net(x).astype("float32") - x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return float(loss)

    for _ in range(4):  # until it is compiled
        step()
    return step


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("batch, length, width, layers | float32 ms | O1 ms | O2 ms | speed-ups")
    for shape in SHAPES:
        single, *halves = (1000 * median_seconds(make_step(level, *shape)) for level in LEVELS)
        speed_ups = ", ".join(f"{single / half:.2f}" for half in halves)
        print(f"{shape} | {single:.1f} | {halves[0]:.1f} | {halves[1]:.1f} | {speed_ups}")
