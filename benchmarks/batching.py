"""Times per-sample gradients and a Laplacian beside JAX's `jit` of `vmap`.

Both get the same weights and inputs, and must give the same results. A time is that of one call
from NumPy inputs to finished outputs: the median in a process, and the best of the rounds.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from harness import in_fresh_process, median_seconds, parse_options

IMAGES, POINTS, DIMENSIONS, WIDTH = 50, 256, 8, 64
Arrays = Sequence[np.ndarray]


def per_sample_program(batch: int | None) -> tuple[Any, dict[str, np.ndarray], list[Any]]:
    """A network, a feed and what to fetch."""
    from irgrad import nn, static, vmap

    sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
    from digits import build_network

    network, rng = build_network(), np.random.default_rng(0)

    def gradients(image: Any, label: Any) -> Any:
        loss = nn.functional.cross_entropy(network(image[None]), label[None])
        return static.gradients(loss, network.parameters())

    inputs = static.data("images", [batch, 1, 28, 28]), static.data("labels", [batch], "int32")
    feed = {
        "images": rng.random((IMAGES, 1, 28, 28), np.float32),
        "labels": rng.integers(0, 10, IMAGES, np.int32),
    }
    return network, feed, vmap(gradients)(*inputs)


def laplacian_program(batch: int | None) -> tuple[Any, dict[str, np.ndarray], list[Any]]:
    from irgrad import autograd, eye, nn, static, vmap

    network = nn.Sequential(
        nn.Linear(DIMENSIONS, WIDTH),
        nn.Tanh(),
        nn.Linear(WIDTH, WIDTH),
        nn.Tanh(),
        nn.Linear(WIDTH, 1),
    )

    def laplacian(point: Any) -> Any:
        point.stop_gradient = False
        return (autograd.hessian(network(point), point) * eye(DIMENSIONS)).sum()

    feed = {"points": np.random.default_rng(0).normal(size=(POINTS, DIMENSIONS)).astype("float32")}
    return network, feed, [vmap(laplacian)(static.data("points", [batch, DIMENSIONS]))]


def jax_functions() -> dict[str, Callable[..., Any]]:
    """Each takes the weights, and then the inputs."""
    import jax
    import jax.numpy as jnp

    def block(x: Any, w: Any, b: Any, padding: str) -> Any:
        x = jax.nn.relu(jax.lax.conv(x, w, (1, 1), padding) + b[:, None, None])
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")

    def loss(weights: Arrays, image: Any, label: Any) -> Any:
        x = block(block(image[None], *weights[:2], "SAME"), *weights[2:4], "VALID").ravel()
        logits = jax.nn.relu(x @ weights[4] + weights[5]) @ weights[6] + weights[7]
        return -jax.nn.log_softmax(logits)[label]

    def field(weights: Arrays, x: Any) -> Any:
        x = jnp.tanh(jnp.tanh(x @ weights[0] + weights[1]) @ weights[2] + weights[3])
        return (x @ weights[4] + weights[5])[0]

    def laplacian(weights: Arrays, point: Any) -> Any:
        return [jnp.trace(jax.hessian(field, 1)(weights, point))]

    return {
        "per-sample gradients": jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0))),
        "Laplacian": jax.jit(jax.vmap(laplacian, (None, 0))),
    }


PROGRAMS = {
    "per-sample gradients": (per_sample_program, IMAGES),
    "Laplacian": (laplacian_program, POINTS),
}


def time_irgrad(name: str, open_batch: bool) -> tuple[float, Arrays, Arrays, Arrays]:
    """The seconds and the results, and then the weights and inputs that gave them."""
    import irgrad
    from irgrad import static

    irgrad.enable_static()
    irgrad.seed(0)
    build, size = PROGRAMS[name]
    network, feed, fetches = build(None if open_batch else size)
    executor = static.Executor()
    executor.run(static.default_startup_program())
    results = executor.run(None, feed, fetches)
    seconds = median_seconds(lambda: executor.run(None, feed, fetches))
    weights = [np.array(static.global_scope().find_var(p.name)) for p in network.parameters()]
    return seconds, results, weights, list(feed.values())


def time_jax(name: str, weights: Arrays, inputs: Arrays) -> tuple[float, Arrays]:
    import jax

    function, weights = jax_functions()[name], jax.device_put(weights)
    results = list(map(np.array, function(weights, *inputs)))
    return median_seconds(lambda: jax.block_until_ready(function(weights, *inputs))), results


def main() -> None:
    options = parse_options(__doc__)
    print("| ms a call | irgrad | irgrad, open batch | JAX |\n| --- | --- | --- | --- |")
    for name in PROGRAMS:
        rounds = []
        for _ in range(options.rounds):
            fixed, opened = (
                in_fresh_process(sys.executable, time_irgrad, name, flag) for flag in (False, True)
            )
            theirs, expected = in_fresh_process(options.peers, time_jax, name, *fixed[2:])
            for got, wanted in zip([*fixed[1], *opened[1]], expected * 2, strict=True):
                np.testing.assert_allclose(got, wanted, 0, 1e-4 * np.abs(wanted).max())
            rounds.append((fixed[0], opened[0], theirs))
        print(f"| {name} |", *(f"{best * 1e3:.3f} |" for best in np.min(rounds, 0)), flush=True)


if __name__ == "__main__":
    main()
