"""A physics-informed network solves the heat equation, and is checked against the exact solution.

It is given no values of the solution: only that `du/dt = DIFFUSIVITY * d²u/dx²` on the unit square,
with ends held at 0 and a first profile. A training step thus takes derivatives of the third order.
"""

import numpy as np
from pictures import picture
from tqdm import tqdm

import irgrad as paddle
from irgrad import Tensor, nn, static

DIFFUSIVITY, POINTS, WIDTH, RATE = 0.05, 256, 32, 1e-2
MODES = {1: 1.0, 3: 0.5}
"""The first profile: the height of each `sin(n * pi * x)`."""


def exact(x: np.ndarray, t: np.ndarray) -> np.ndarray:
    return sum(
        height * np.sin(n * np.pi * x) * np.exp(-DIFFUSIVITY * (n * np.pi) ** 2 * t)
        for n, height in MODES.items()
    )


def solve(x_values: np.ndarray, t_values: np.ndarray, steps: int = 10_000) -> np.ndarray:
    """Trains a network, and gives its temperature at these points."""
    network = nn.Sequential(
        *(nn.Linear(2, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, 1))
    )

    def temperature(x: Tensor, t: Tensor) -> Tensor:
        """The factor on the network makes the first profile and the ends hold exactly."""
        first = sum(height * paddle.sin(n * np.pi * x) for n, height in MODES.items())
        return first + 4 * x * (1 - x) * t * network(4 * paddle.stack([x, t], 1) - 2)[:, 0]

    x, t = paddle.rand([POINTS]), paddle.rand([POINTS])  # new points on each step
    x.stop_gradient = t.stop_gradient = False
    du_dx, du_dt = static.gradients(temperature(x, t), [x, t])
    (d2u_dx2,) = static.gradients(du_dx, x)
    loss = (du_dt - DIFFUSIVITY * d2u_dx2).square().mean()
    optimizer = paddle.optimizer.Adam(RATE)
    optimizer.minimize(loss)

    executor = static.Executor()
    executor.run(static.default_startup_program())
    for step in tqdm(range(steps), "training", unit="step"):
        optimizer.set_lr(RATE * (1 - step / steps))
        executor.run()

    with static.program_guard(static.Program()):
        u = temperature(static.data("x", [None]), static.data("t", [None]))
        feed = {"x": x_values.ravel(), "t": t_values.ravel()}
        return executor.run(feed=feed, fetch_list=[u])[0].reshape(x_values.shape)


def main() -> None:
    paddle.enable_static()
    paddle.seed(0)
    x, t = np.meshgrid(*[np.linspace(0, 1, 101, dtype="float32")] * 2)
    u, truth = solve(x, t), exact(x, t)
    print(f"largest error against the exact solution: {abs(u - truth).max():.1e}")

    with picture("heat_equation", 1, 2, (10, 3.8)) as (profiles, errors):
        for row in (0, 10, 30, 100):
            profiles.plot(x[row], truth[row], label=f"t = {t[row, 0]:.1f}")
            profiles.plot(x[row, ::4], u[row, ::4], "k.")
        profiles.set(title="Exact solution (lines) and network (dots)", xlabel="x", ylabel="u")
        profiles.legend()
        errors.figure.colorbar(errors.pcolormesh(x, t, abs(u - truth)))
        errors.set(title="Absolute error", xlabel="x", ylabel="t")


if __name__ == "__main__":
    main()
