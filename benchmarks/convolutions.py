"""Times convolutional networks of several kinds in irgrad and in PyTorch.

A training step is one of SGD. Both systems start from the same weights, and must agree on the third
loss. PyTorch runs eagerly, in the faster of its two memory formats.
"""

import math
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from harness import in_fresh_process, median_seconds, parse_options

RATE = 1e-3


class Layers:
    """The layers of one system. Each call takes the next weights, and makes them the first time."""

    def __init__(
        self, functions: Any, make: Callable[[np.ndarray], Any], is_training: bool
    ) -> None:
        self.functions, self.make, self.is_training = functions, make, is_training
        self.weights: list[Any] = []
        self.used, self.rng = 0, np.random.default_rng(0)

    def weight(self, *shape: int, mean: float = 0) -> Any:
        if self.used == len(self.weights):
            deviation = 1 / math.sqrt(math.prod(shape[1:] or shape))
            self.weights.append(self.make(mean + self.rng.uniform(-deviation, deviation, shape)))
        self.used += 1
        return self.weights[self.used - 1]

    def conv(
        self, x: Any, outputs: int, window: int, stride: int = 1, groups: int = 1, dilation: int = 1
    ) -> Any:
        w, b = self.weight(outputs, x.shape[1] // groups, window, window), self.weight(outputs)
        return self.functions.conv2d(x, w, b, stride, window // 2 * dilation, dilation, groups)

    def block(self, x: Any, *geometry: int) -> Any:
        """A convolution, batch normalisation and a ReLU."""
        y = self.conv(x, *geometry)
        running = [self.weight(y.shape[1], mean=mean).detach() for mean in (0, 1)]
        affine = [self.weight(y.shape[1], mean=mean) for mean in (1, 0)]
        return self.functions.relu(
            self.functions.batch_norm(y, *running, *affine, training=self.is_training)
        )

    def up(self, x: Any, outputs: int, window: int) -> Any:
        w, b = self.weight(x.shape[1], outputs, window, window), self.weight(outputs)
        return self.functions.conv_transpose2d(x, w, b, 2, window // 2 - 1)


def depthwise(net: Layers, x: Any) -> Any:
    x = net.block(x, 24, 3, 2)
    for outputs, window, stride in ((32, 3, 2), (32, 3, 1), (64, 5, 2), (64, 5, 1)):
        wide = net.block(x, 4 * x.shape[1], 1)
        x = net.conv(net.block(wide, wide.shape[1], window, stride, wide.shape[1]), outputs, 1)
    return x.mean((2, 3))


def grouped(net: Layers, x: Any) -> Any:
    x = net.block(x, 128, 3, 2)
    for groups in (32, 16, 4):
        x = x + net.block(net.block(x, 128, 3, 1, groups), 128, 1)
    return x.mean((2, 3))


def bottlenecks(net: Layers, x: Any) -> Any:
    x = net.functions.max_pool2d(net.block(x, 64, 7, 2), 3, 2, 1)
    for width, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
        narrow = net.block(net.block(x, width, 1), width, 3, stride)
        x = net.block(x, 4 * width, 1, stride) + net.block(narrow, 4 * width, 1)
        x = x + net.block(net.block(net.block(x, width, 1), width, 3), 4 * width, 1)
    return x.mean((2, 3))


def u_net(net: Layers, x: Any) -> Any:
    skips = []
    for width in (16, 32, 64):
        skips.append(net.block(net.block(x, width, 3), width, 3))
        x = net.functions.max_pool2d(skips[-1], 2)
    x = net.block(x, 128, 3, 1, 1, 2)
    for skip in reversed(skips):
        x = net.functions.concat([net.up(x, skip.shape[1], 2), skip], 1)
        x = net.block(net.block(x, skip.shape[1], 3), skip.shape[1], 3)
    return net.conv(x, 2, 1)


def generator(net: Layers, x: Any) -> Any:
    for width in (128, 64, 32):
        x = net.functions.relu(net.up(x, width, 4))
    return net.up(x, 3, 4).tanh()


def few_channels(net: Layers, x: Any) -> Any:
    for width in (4, 7, 12):
        x = net.functions.avg_pool2d(net.functions.relu(net.conv(x, width, 5)), 2)
    return x


@dataclass(frozen=True)
class Model:
    network: Callable[[Layers, Any], Any]
    batch: tuple[int, ...]
    dtype: str = "float32"
    is_training: bool = True

    def loss(self, net: Layers, x: Any) -> Any:
        net.used = 0
        return self.network(net, x).square().mean()


MODELS = {
    "depthwise": Model(depthwise, (16, 3, 64, 64)),
    "grouped": Model(grouped, (8, 3, 40, 40)),
    "bottlenecks": Model(bottlenecks, (4, 3, 96, 96)),
    "U-Net": Model(u_net, (2, 1, 96, 96)),
    "generator": Model(generator, (16, 256, 4, 4)),
    "few channels": Model(few_channels, (32, 3, 48, 48)),
    "U-Net, float64": Model(u_net, (2, 1, 48, 48), "float64"),
    "depthwise, one image": Model(depthwise, (1, 3, 160, 160), is_training=False),
    "bottlenecks, one image": Model(bottlenecks, (1, 3, 224, 224), is_training=False),
}


def build_irgrad(model: Model) -> Callable[[np.ndarray], float]:
    import irgrad
    from irgrad import nn, static

    def make(array: np.ndarray) -> Any:
        initializer = nn.initializer.Assign(array.astype(model.dtype))
        return irgrad.create_parameter(array.shape, model.dtype, default_initializer=initializer)

    irgrad.enable_static()
    functions = SimpleNamespace(
        **vars(nn.functional), concat=irgrad.concat, conv_transpose2d=nn.functional.conv2d_transpose
    )
    main, startup, executor = static.Program(), static.Program(), static.Executor()
    with static.program_guard(main, startup):
        net = Layers(functions, make, model.is_training)
        loss = model.loss(net, static.data("x", model.batch, model.dtype))
        if model.is_training:
            irgrad.optimizer.SGD(RATE).minimize(loss)
    executor.run(startup)
    return lambda x: executor.run(main, {"x": x}, [loss])[0].item()


def build_torch(model: Model, memory_format: str) -> Callable[[np.ndarray], float]:
    import torch

    def placed(array: np.ndarray) -> Any:
        tensor = torch.from_numpy(array.astype(model.dtype, copy=False))
        return tensor.to(memory_format=getattr(torch, memory_format)) if array.ndim == 4 else tensor

    functions = SimpleNamespace(**vars(torch.nn.functional), concat=torch.concat)
    net = Layers(
        functions, lambda array: placed(array).requires_grad_(model.is_training), model.is_training
    )
    optimizer = cache(lambda: torch.optim.SGD(net.weights, RATE, fused=True))

    def step(x: np.ndarray) -> float:
        loss = model.loss(net, placed(x))
        if model.is_training:
            optimizer().zero_grad()
            loss.backward()
            optimizer().step()
        return loss.item()

    return step


SYSTEMS = {
    "irgrad": build_irgrad,
    "channels first": partial(build_torch, memory_format="contiguous_format"),
    "channels last": partial(build_torch, memory_format="channels_last"),
}


def measure(system: str, name: str) -> tuple[float, float]:
    """The seconds of a step, and the third loss."""
    model = MODELS[name]
    x = np.random.default_rng(1).normal(size=model.batch).astype(model.dtype)
    step = SYSTEMS[system](model)
    *_, loss = (step(x) for _ in range(3))
    return median_seconds(partial(step, x)), loss


def main() -> None:
    options, ratios = parse_options(__doc__), []
    print("| Model | irgrad, ms | PyTorch, ms | Speed-up |\n" + "| --- " * 4 + "|")
    pythons = dict.fromkeys(SYSTEMS, options.peers) | {"irgrad": sys.executable}
    for name in MODELS:
        rounds = [
            [in_fresh_process(python, measure, each, name) for each, python in pythons.items()]
            for _ in range(options.rounds)
        ]
        (own, *theirs), losses = np.median(rounds, 0).T
        np.testing.assert_allclose(losses, losses[0], 1e-3, err_msg=f"they disagree on {name}")
        ratios.append(min(theirs) / own)
        print(
            f"| {name} | {1e3 * own:.3g} | {1e3 * min(theirs):.3g} | {ratios[-1]:.1f}× |",
            flush=True,
        )
    print(f"\n{statistics.geometric_mean(ratios):.1f}× in the geometric mean")


if __name__ == "__main__":
    main()
