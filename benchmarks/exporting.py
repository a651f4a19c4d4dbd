"""The time in ONNX Runtime of the same models, as irgrad and as PyTorch export them."""

import statistics
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import in_fresh_process, median_seconds, parse_options

SHAPES = {
    "convnet": (1, 28, 28),
    "mobile": (32, 56, 56),
    "transformer": (64, 256),
    "gru": (32, 128),
    "lstm": (32, 128),
}


def layers_of(nn: Any, name: str, is_torch: bool) -> list[Any]:
    conv, pool, norm, mean = (
        getattr(nn, kind + ("2d" if is_torch else "2D"))
        for kind in ("Conv", "MaxPool", "BatchNorm", "AdaptiveAvgPool")
    )
    order = {"batch_first": True} if is_torch else {}
    if name == "convnet":
        first = [conv(1, 16, 5, padding=2), nn.ReLU(), pool(2), conv(16, 32, 5), nn.ReLU(), pool(2)]
        return [*first, nn.Flatten(), nn.Linear(800, 128), nn.ReLU(), nn.Linear(128, 10)]
    if name == "mobile":
        convs = conv(32, 192, 1), conv(192, 192, 3, padding=1, groups=192), conv(192, 64, 1)
        blocks = ([each, norm(each.weight.shape[0]), nn.ReLU6()] for each in convs)
        return [*(layer for block in blocks for layer in block), mean(1)]
    if name == "transformer":
        return [nn.TransformerEncoderLayer(256, 8, 1024, 0, "gelu", **order) for _ in range(4)]
    return [getattr(nn, name.upper())(128, 128, **order)]


def export_irgrad(name: str, file: Path) -> None:
    import irgrad as paddle

    network = paddle.nn.Sequential(*layers_of(paddle.nn, name, False))
    paddle.onnx.export(network, file, [paddle.static.InputSpec([None, *SHAPES[name]], name="x")])


def export_torch(name: str, file: Path) -> None:
    import torch

    warnings.simplefilter("ignore")
    network = torch.nn.Sequential(*layers_of(torch.nn, name, True)).eval()
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "dynamo": False}
    torch.onnx.export(network, (torch.zeros(1, *SHAPES[name]),), file, **options)


def milliseconds(files: list[Path], x: np.ndarray, rounds: int) -> list[float]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runs = [partial(onnxruntime.InferenceSession(f, options).run, None, {"x": x}) for f in files]
    times = [[median_seconds(run, 0.2) for run in runs] for _ in range(rounds)]
    return [1000 * statistics.median(column) for column in zip(*times, strict=True)]


if __name__ == "__main__":
    options = parse_options(__doc__, SHAPES)
    print("model | batch | irgrad's file, ms | PyTorch's file, ms")
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "irgrad.onnx"), Path(folder, "torch.onnx")
        for name in options.cases or SHAPES:
            in_fresh_process(sys.executable, export_irgrad, name, ours)
            in_fresh_process(options.peers, export_torch, name, theirs)
            for batch in (1, 32):
                x = np.random.default_rng(0).normal(size=(batch, *SHAPES[name])).astype("float32")
                times = milliseconds([ours, theirs], x, options.rounds)
                print(name, batch, *(f"{time:.3g}" for time in times), sep=" | ")
