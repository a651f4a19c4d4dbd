"""Times one float32 Adam step of five models in irgrad, JAX and PyTorch.

All start from the same weights, and must agree on the loss of the third step. A step takes NumPy
arrays and gives the loss as a Python number.
"""

import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from harness import in_fresh_process, median_seconds, parse_options

RATE = 1e-3
Arrays = list[np.ndarray]


@dataclass(frozen=True)
class Model:
    """Convolutions, and then dense layers. The loss is the cross-entropy of the last."""

    batch: tuple[int, ...]
    widths: tuple[int, ...]
    convolutions: tuple[tuple[int, int, int], ...] = ()
    """Channels, window and stride. A 2×2 max pool follows one of stride 1."""
    activation: str = "relu"
    penalized: bool = False
    """Whether the loss also has the square of its own gradient by the input."""

    def weights(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        channels, *space = self.batch[1:]
        for outputs, window, stride in self.convolutions:
            yield rng.normal(
                0, 1 / window / math.sqrt(channels), (outputs, channels, window, window)
            )
            yield np.zeros(outputs)
            channels, space = (
                outputs,
                [size // 2 if stride == 1 else -(-size // stride) for size in space],
            )
        inputs = channels * math.prod(space)
        for outputs in self.widths:
            yield rng.normal(0, 1 / math.sqrt(inputs), (inputs, outputs))
            yield np.zeros(inputs := outputs)

    def logits(self, ops: Any, weights: list[Any], x: Any) -> Any:
        """`ops` has a system's `conv2d`, `max_pool2d` and activations."""
        layers, activate = (
            zip(weights[::2], weights[1::2], strict=True),
            getattr(ops, self.activation),
        )
        for (_, window, stride), (w, b) in zip(self.convolutions, layers, strict=False):
            x = activate(ops.conv2d(x, w, b, stride, window // 2))
            x = ops.max_pool2d(x, 2) if stride == 1 else x
        x = ops.flatten(x, 1)
        *hidden, (w, b) = layers
        for inner, bias in hidden:
            x = activate(x @ inner + bias)
        return x @ w + b


MODELS = {
    "small dense": Model((32, 10), (24, 3)),
    "wide dense": Model((100, 900), (600, 300, 10)),
    "digits": Model((50, 1, 28, 28), (100, 10), ((16, 5, 1), (32, 3, 1))),
    "dense, penalized": Model((3000, 3), (80, 80, 80, 4), activation="tanh", penalized=True),
    "strided, penalized": Model(
        (24, 3, 48, 48), (5,), ((24, 3, 2), (48, 3, 2), (96, 3, 2)), penalized=True
    ),
}


def load_irgrad() -> Callable[..., Any]:
    import irgrad
    from irgrad import nn, static

    ops = SimpleNamespace(**vars(nn.functional), flatten=irgrad.flatten)

    def build(model: Model, arrays: Arrays) -> Callable[..., float]:
        irgrad.enable_static()
        x, labels = static.data("x", model.batch), static.data("labels", model.batch[:1], "int64")
        x.stop_gradient = False
        weights = [
            irgrad.create_parameter(
                each.shape, "float32", default_initializer=nn.initializer.Assign(each)
            )
            for each in arrays
        ]
        loss = ops.cross_entropy(model.logits(ops, weights, x), labels)
        if model.penalized:
            loss = loss + static.gradients(loss, x)[0].square().sum()
        irgrad.optimizer.Adam(RATE).minimize(loss)
        executor, main = static.Executor(), static.default_main_program()
        executor.run(static.default_startup_program())
        return lambda x, labels: executor.run(main, {"x": x, "labels": labels}, [loss])[0].item()

    return build


def torch_update() -> Callable[..., Any]:
    """A step on tensors, which gives the loss as a tensor."""
    import torch

    ops = SimpleNamespace(**vars(torch.nn.functional), flatten=torch.flatten)

    def update(model: Model, weights: list[Any], optimizer: Any, x: Any, labels: Any) -> Any:
        loss = ops.cross_entropy(model.logits(ops, weights, x), labels)
        if model.penalized:
            loss = loss + torch.autograd.grad(loss, x, create_graph=True)[0].square().sum()
        optimizer.zero_grad()
        loss.backward(inputs=weights)
        optimizer.step()
        return loss.detach()

    return update


def load_torch() -> Callable[..., Any]:
    import torch

    update = torch_update()

    def fastest_layout(tensor: Any) -> Any:
        return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor

    def build(model: Model, arrays: Arrays) -> Callable[..., float]:
        weights = [fastest_layout(torch.tensor(each)).requires_grad_() for each in arrays]
        optimizer = torch.optim.Adam(weights, RATE, fused=True)

        def step(images: np.ndarray, labels: np.ndarray) -> float:
            x = fastest_layout(torch.from_numpy(images)).requires_grad_(model.penalized)
            return update(model, weights, optimizer, x, torch.from_numpy(labels)).item()

        return step

    return build


def load_jax() -> Callable[..., Any]:
    import jax
    import jax.numpy as jnp

    def conv2d(x: Any, w: Any, b: Any, stride: int, padding: int) -> Any:
        sides, axes = [(padding, padding)] * 2, ("NHWC", "OIHW", "NHWC")
        return (
            jax.lax.conv_general_dilated(x, w, (stride, stride), sides, dimension_numbers=axes) + b
        )

    # Images are channels-last here, which is XLA's faster layout.
    ops = SimpleNamespace(
        relu=jax.nn.relu,
        tanh=jnp.tanh,
        conv2d=conv2d,
        max_pool2d=lambda x, n: x.reshape(len(x), x.shape[1] // n, n, -1, n, x.shape[3]).max(
            (2, 4)
        ),
        flatten=lambda x, _: jnp.moveaxis(x, -1, 1).reshape(len(x), -1),
    )

    def build(model: Model, arrays: Arrays) -> Callable[..., float]:
        def cross_entropy(weights: Any, x: Any, labels: Any) -> Any:
            chances = jax.nn.log_softmax(model.logits(ops, weights, jnp.moveaxis(x, 1, -1)))
            return -jnp.take_along_axis(chances, labels[:, None], 1).mean()

        def penalized(weights: Any, x: Any, labels: Any) -> Any:
            loss, slope = jax.value_and_grad(cross_entropy, 1)(weights, x, labels)
            return loss + jnp.square(slope).sum()

        @partial(jax.jit, donate_argnums=0)
        def advance(state: Any, x: Any, labels: Any) -> Any:
            count, weights, means, squares = state
            loss, slopes = jax.value_and_grad(penalized if model.penalized else cross_entropy)(
                weights, x, labels
            )
            means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, slopes)
            squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, slopes)
            rate, scale = RATE / (1 - 0.9**count), 1 / (1 - 0.999**count)
            weights = jax.tree.map(
                lambda w, m, v: w - rate * m / (jnp.sqrt(v * scale) + 1e-8), weights, means, squares
            )
            return (count + 1, weights, means, squares), loss

        zeros = [np.zeros_like(each) for each in arrays]
        state = jax.tree.map(jnp.array, (np.float32(1), arrays, zeros, zeros))

        def step(x: np.ndarray, labels: np.ndarray) -> float:
            nonlocal state
            state, loss = advance(state, x, labels)
            return loss.item()

        return step

    return build


SYSTEMS = {"irgrad": load_irgrad, "JAX": load_jax, "PyTorch": load_torch}


def measure(system: str, name: str) -> tuple[float, float, float]:
    return time_model(SYSTEMS[system](), MODELS[name])


def time_model(
    build: Callable[..., Any], model: Model, timer: Callable[..., float] = median_seconds
) -> tuple[float, float, float]:
    """The seconds of a step, those of building and the first step, and the third loss."""
    rng = np.random.default_rng(0)
    weights = [each.astype("float32") for each in model.weights(rng)]
    batch = (
        rng.normal(size=model.batch).astype("float32"),
        rng.integers(model.widths[-1], size=model.batch[0]),
    )
    start = time.perf_counter()
    step = build(model, weights)
    step(*batch)
    first = time.perf_counter() - start
    *_, loss = step(*batch), step(*batch)
    return timer(lambda: step(*batch)), first, loss


def main(measure: Callable[..., Any], description: str | None) -> None:
    options, ratios = parse_options(description), []
    print(f"| Model | {', ms | '.join(SYSTEMS)}, ms | Speed-up | First step, s | JAX's, s |")
    print("| --- " * (len(SYSTEMS) + 4) + "|")
    for name in MODELS:
        rounds = [
            [
                in_fresh_process(
                    sys.executable if each == "irgrad" else options.peers, measure, each, name
                )
                for each in SYSTEMS
            ]
            for _ in range(options.rounds)
        ]
        steps, firsts, losses = np.median(rounds, 0).T
        np.testing.assert_allclose(
            losses, losses[0], 1e-3, err_msg=f"the systems disagree on {name}"
        )
        ratios.append(min(steps[1:]) / steps[0])
        cells = [
            name,
            *(f"{1e3 * each:.3g}" for each in steps),
            f"{ratios[-1]:.1f}×",
            *(f"{each:.2f}" for each in firsts[:2]),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(
        f"\nAgainst the faster peer: {statistics.geometric_mean(ratios):.1f}× in the geometric mean"
    )


if __name__ == "__main__":
    main(measure, __doc__)
