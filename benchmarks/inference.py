"""Times ONNX models beside ONNX Runtime: MiniLM from the Hugging Face hub, and a ResNet-18.

irgrad's time is that of an eager call under `no_grad`, from NumPy arrays to NumPy arrays.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import in_fresh_process, median_seconds, parse_options

CASES = {
    "ResNet-18": [(1, 224), (32, 224)],
    "MiniLM": [(1, 16), (1, 128), (32, 16), (32, 128)],
}
"""Batch sizes, each with the side of an image or the length of a sentence."""


def write_resnet(path: str) -> None:
    import irgrad

    network = irgrad.vision.models.resnet18()
    network.eval()
    irgrad.onnx.export(network, path, [irgrad.static.InputSpec([None, 3, 224, 224])])


def make_inputs(name: str, batch: int, size: int) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    if name == "ResNet-18":
        return [random.standard_normal((batch, 3, size, size), "float32")]
    words = random.integers(1000, 30000, (batch, size))
    return [words, np.ones_like(words), np.zeros_like(words)]


def load(system: str, path: str) -> Callable[..., np.ndarray]:
    if system == "irgrad":
        import irgrad

        layer = irgrad.onnx.load(path)
        layer.eval()
        return irgrad.no_grad()(lambda *arrays: layer(*map(irgrad.to_tensor, arrays)).numpy())
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))[0]


def measure(system: str, path: str, name: str, shape: tuple) -> tuple[float, float, np.ndarray]:
    """The seconds of a call, those from the file to the third result, and that result."""
    inputs, start = make_inputs(name, *shape), time.perf_counter()
    model = load(system, path)
    *_, result = (model(*inputs) for _ in range(3))
    ready = time.perf_counter() - start
    return median_seconds(lambda: model(*inputs)), ready, result


def compare(name: str, path: str, shape: tuple, peers: str, rounds: int) -> str:
    systems = {"irgrad": sys.executable, "onnxruntime": peers}
    runs = [
        [
            in_fresh_process(python, measure, each, path, name, shape)
            for each, python in systems.items()
        ]
        for _ in range(rounds)
    ]
    got, want = (run[2] for run in runs[0])
    np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max())
    (ours, theirs), (our_start, their_start) = (
        [statistics.median(run[at] for run in system) for system in zip(*runs, strict=True)]
        for at in (0, 1)
    )
    times = f"{1e3 * ours:.3g} | {1e3 * theirs:.3g} | {theirs / ours:.2f}×"
    return f"| {name} | {shape[0]} × {shape[1]} | {times} | {our_start:.1f} | {their_start:.1f} |"


def main() -> None:
    from huggingface_hub import hf_hub_download

    options = parse_options(__doc__, CASES)
    print("| Model | Input | irgrad, ms | ONNX Runtime, ms | Speed-up | Start, s | Its start, s |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.cases or CASES:
            if name == "MiniLM":
                path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
            else:
                in_fresh_process(sys.executable, write_resnet, str(Path(folder, "resnet")))
                path = str(Path(folder, "resnet.onnx"))
            for shape in CASES[name]:
                print(compare(name, path, shape, options.peers, options.rounds), flush=True)


if __name__ == "__main__":
    main()
