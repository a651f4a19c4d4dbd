"""Times the models of `training.py` in eager mode, beside eager PyTorch and Paddle.

Each is timed as it is usually written, with the loss read before `backward`, and with each
gradient read before the update. irgrad and Paddle run one source.
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from harness import in_fresh_process, parse_options
from training import MODELS, RATE, Arrays, Model, time_model

HABITS = ("usual", "loss first", "gradients read")


def build_paddle(paddle: Any, habit: str, model: Model, arrays: Arrays) -> Callable[..., float]:
    ops = SimpleNamespace(**vars(paddle.nn.functional), flatten=paddle.flatten)
    weights = [paddle.create_parameter(each.shape, "float32") for each in arrays]
    for weight, array in zip(weights, arrays, strict=True):
        weight.set_value(array)
    optimizer = paddle.optimizer.Adam(RATE, parameters=weights)

    def loss_of(x: Any, labels: Any) -> Any:
        loss = ops.cross_entropy(model.logits(ops, weights, x), labels)
        if model.penalized:
            loss = loss + paddle.grad(loss, x, create_graph=True)[0].square().sum()
        return loss

    compute = paddle.jit.to_static(loss_of, full_graph=True) if habit == "to_static" else loss_of

    def step(images: np.ndarray, labels: np.ndarray) -> float:
        x = paddle.to_tensor(images, stop_gradient=not model.penalized)
        loss = compute(x, paddle.to_tensor(labels))
        return finish(habit, loss, weights, optimizer.step, partial(optimizer.clear_grad, False))

    return step


def build_torch(torch: Any, habit: str, model: Model, arrays: Arrays) -> Callable[..., float]:
    def fastest_layout(tensor: Any) -> Any:
        return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor

    ops = SimpleNamespace(**vars(torch.nn.functional), flatten=torch.flatten)
    weights = [fastest_layout(torch.tensor(each)).requires_grad_() for each in arrays]
    optimizer = torch.optim.Adam(weights, RATE, fused=True)

    def step(images: np.ndarray, labels: np.ndarray) -> float:
        x = fastest_layout(torch.from_numpy(images)).requires_grad_(model.penalized)
        loss = ops.cross_entropy(model.logits(ops, weights, x), torch.from_numpy(labels))
        if model.penalized:
            loss = loss + torch.autograd.grad(loss, x, create_graph=True)[0].square().sum()
        return finish(habit, loss, weights, optimizer.step, optimizer.zero_grad)

    return step


def finish(habit: str, loss: Any, weights: list[Any], update: Any, clear: Any) -> float:
    if habit == "loss first":
        loss.item()
    loss.backward()
    if habit == "gradients read":
        for weight in weights:
            weight.grad.numpy()
    update()
    clear()
    return loss.item()


def measure(system: str, name: str) -> list[tuple[float, float, float]]:
    """For each habit, the seconds of a step, those of the import, and the third loss."""
    start = time.perf_counter()
    module = importlib.import_module(system)
    imported = time.perf_counter() - start
    build = build_torch if system == "torch" else build_paddle
    habits = (*HABITS, "to_static") if system == "irgrad" else HABITS
    timed = (time_model(partial(build, module, habit), MODELS[name]) for habit in habits)
    return [(seconds, imported, loss) for seconds, _, loss in timed]


def main() -> None:
    options, ratios, imports = parse_options(__doc__), [], []
    print("| Model | irgrad, ms | `to_static`, ms | PyTorch, ms | Paddle, ms | Speed-up ", end="")
    print("| With the loss first | With gradients read |\n" + "| --- " * 8 + "|")
    for name, model in MODELS.items():
        # Paddle's cross-entropy has no second derivative.
        peers = ["torch"] if model.penalized else ["torch", "paddle"]
        pythons = {"irgrad": sys.executable} | dict.fromkeys(peers, options.peers)
        rounds = [
            [in_fresh_process(python, measure, system, name) for system, python in pythons.items()]
            for _ in range(options.rounds)
        ]
        ours, *theirs = (np.median(each, 0) for each in zip(*rounds, strict=True))
        for each in (ours, *theirs):
            np.testing.assert_allclose(each[:, 2], ours[0, 2], 1e-3, err_msg=f"losses of {name}")
        ratios.append(np.min(theirs, 0)[:, 0] / ours[: len(HABITS), 0])
        imports.append((ours[0, 1], theirs[0][0, 1]))
        times = [f"{1e3 * x:.3g}" for x in (ours[0, 0], ours[-1, 0], *(x[0, 0] for x in theirs))]
        cells = [name, *times, *["-"] * model.penalized, *(f"{x:.1f}×" for x in ratios[-1])]
        print(f"| {' | '.join(cells)} |", flush=True)
    mean = statistics.geometric_mean(each[0] for each in ratios)
    print(f"\nAgainst the faster peer: {mean:.1f}× in the geometric mean")
    print("The import takes {:.2f} s, and PyTorch's {:.2f} s".format(*np.median(imports, 0)))


if __name__ == "__main__":
    main()
