"""Second-order meta-learning (MAML; Finn, Abbeel and Levine, 2017) on an ordinary `Layer`.

It learns first weights from which one gradient step, on ten points, fits a sine wave of any height
and phase. The outer gradient passes through that inner step, and the whole is one compiled step.
"""

import numpy as np
from tqdm import tqdm

import irgrad as paddle
from irgrad import Tensor, func, nn

TASKS, POINTS, WIDTH, INNER_RATE, OUTER_RATE = 25, 10, 40, 0.01, 2e-3
Weights = dict[str, Tensor]


def sample_tasks(rng: np.random.Generator, count: int) -> list[Tensor]:
    """For each of some waves: points to learn from, their values, and the same to be tested on."""
    height, phase = rng.uniform((0.1, 0), (5, np.pi), (count, 1, 1, 2)).transpose(3, 0, 1, 2)
    halves = rng.uniform(-5, 5, (2, count, POINTS, 1))
    arrays = [each for x in halves for each in (x, height * np.sin(x + phase))]
    return [paddle.to_tensor(each, "float32") for each in arrays]


def error(net: nn.Layer, weights: Weights, x: Tensor, y: Tensor) -> Tensor:
    return nn.functional.mse_loss(func.functional_call(net, weights, x), y)


def adapted_error(net: nn.Layer, rate: float, *tasks: Tensor) -> Tensor:
    """The mean error on the tasks' test points, after each has taken its own step."""

    def of_one(x: Tensor, y: Tensor, test_x: Tensor, test_y: Tensor) -> Tensor:
        weights = dict(net.named_parameters())
        slopes = func.grad(error, argnums=1)(net, weights, x, y)
        adapted = {name: weight - rate * slopes[name] for name, weight in weights.items()}
        return error(net, adapted, test_x, test_y)

    return func.vmap(of_one)(*tasks).mean()


def meta_train(rng: np.random.Generator, steps: int = 10_000) -> nn.Layer:
    net = nn.Sequential(
        *(nn.Linear(1, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
    )
    optimizer = paddle.optimizer.Adam(OUTER_RATE, parameters=net.parameters())
    meta_loss = paddle.jit.to_static(adapted_error)  # spares `vmap` its tracing on each call
    for _ in tqdm(range(steps), "meta-training", unit="step"):
        meta_loss(net, INNER_RATE, *sample_tasks(rng, TASKS)).backward()
        optimizer.step()
        optimizer.clear_grad()
    return net


def main() -> None:
    paddle.seed(0)
    net = meta_train(rng := np.random.default_rng(0))
    tasks = sample_tasks(rng, 1000)
    before, after = (adapted_error(net, rate, *tasks) for rate in (0, INNER_RATE))
    print(f"squared error on new waves: {before:.2f}, and after one step on each {after:.2f}")


if __name__ == "__main__":
    main()
