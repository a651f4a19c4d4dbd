"""Times per-sample gradients and a Laplacian against JAX's `jit` of `vmap`.

    python benchmarks/batching.py --jax /path/to/python-with-jax

Both sides get the same weights and inputs, and must give the same results. A time is the median of
one call from NumPy inputs to finished outputs.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

IMAGES, POINTS, DIMENSIONS, WIDTH = 50, 256, 8, 64
Arrays = Sequence[np.ndarray]


def median_seconds(call: Callable[[], Any], budget: float) -> float:
    call()
    times, end = [], time.perf_counter() + budget
    while (start := time.perf_counter()) < end or len(times) < 5:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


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


def run_jax(file: str, budget: float) -> None:
    """Runs in the other interpreter. It replaces the inputs in `file` by the time and results."""
    import jax

    with np.load(file) as given:
        function = jax_functions()[str(given["name"])]
        weights = [jax.device_put(given[key]) for key in given if key.startswith("arr_")]
        inputs = [given[key] for key in given if key.startswith("input_")]
    seconds = median_seconds(lambda: jax.block_until_ready(function(weights, *inputs)), budget)
    np.savez(file, seconds, *function(weights, *inputs))


def compare(name: str, build: Callable[..., Any], batch: int | None, options: Any) -> None:
    from irgrad import static

    with static.program_guard(main := static.Program(), startup := static.Program()):
        network, feed, fetches = build(batch)
    executor = static.Executor()
    executor.run(startup)
    seconds = median_seconds(lambda: executor.run(main, feed, fetches), options.seconds)
    line = f"{name + (', open batch' if batch is None else ''):34} irgrad {seconds * 1e3:7.3f} ms"
    if options.jax:
        weights = [np.array(static.global_scope().find_var(p.name)) for p in network.parameters()]
        with tempfile.TemporaryDirectory() as folder:
            file = f"{folder}/arrays.npz"
            np.savez(file, *weights, name=name, **{f"input_{key}": x for key, x in feed.items()})
            command = [options.jax, __file__, "--serve", file, "--seconds", str(options.seconds)]
            subprocess.run(command, check=True)
            with np.load(file) as answer:
                theirs, *expected = answer.values()
        for got, wanted in zip(executor.run(main, feed, fetches), expected, strict=True):
            np.testing.assert_allclose(got, wanted, 0, 1e-4 * np.abs(wanted).max())
        line += f"   JAX {theirs * 1e3:7.3f} ms   {theirs / seconds:.2f}x as fast"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jax", metavar="PYTHON", help="an interpreter that has JAX")
    parser.add_argument("--seconds", type=float, default=2, help="how long to time each side")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        run_jax(options.serve, options.seconds)
        return

    import irgrad

    irgrad.enable_static()
    irgrad.seed(0)
    for name, build, size in [
        ("per-sample gradients", per_sample_program, IMAGES),
        ("Laplacian", laplacian_program, POINTS),
    ]:
        for batch in (size, None):
            compare(name, build, batch, options)


if __name__ == "__main__":
    main()
