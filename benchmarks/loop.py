"""Times a loop over a small state, with its gradient, in irgrad's `while_loop` and JAX's `scan`.

A trip is `h = tanh(h @ w) + x`. A call takes NumPy arrays, and gives the loss and both gradients as
NumPy arrays. The two systems must agree on them.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import in_fresh_process, median_seconds, parse_options

STATES = ((1, 4), (1, 16), (8, 32))
TRIPS = 1000
MORE_TRIPS = 100_000

Builder = Callable[[tuple[int, int], int], Callable[..., Any]]


def load_irgrad() -> Builder:
    import irgrad
    from irgrad import static

    def build(shape: tuple[int, int], trips: int) -> Callable[..., Any]:
        irgrad.enable_static()
        x, w = static.data("x", shape), static.data("w", [shape[1]] * 2)
        x.stop_gradient = w.stop_gradient = False
        _, h = static.nn.while_loop(
            lambda i, h: i < trips,
            lambda i, h: [i + 1, irgrad.tanh(h @ w) + x],
            [irgrad.zeros([], "int64"), x],
        )
        loss = (h * h).sum()
        executor, fetches = static.Executor(), [loss, *static.gradients(loss, [x, w])]
        return lambda x, w: executor.run(None, {"x": x, "w": w}, fetches)

    return build


def load_jax() -> Builder:
    import jax
    import jax.numpy as jnp

    jnp.zeros(1).block_until_ready()  # starts the back end, which is no part of compiling

    def build(_: tuple[int, int], trips: int) -> Callable[..., Any]:
        def loss(x: Any, w: Any) -> Any:
            h, _ = jax.lax.scan(lambda h, _: (jnp.tanh(h @ w) + x, None), x, length=trips)
            return (h * h).sum()

        step = jax.jit(jax.value_and_grad(loss, (0, 1)))
        return lambda x, w: list(map(np.asarray, jax.tree.leaves(step(x, w))))

    return build


SYSTEMS = {"irgrad": load_irgrad, "JAX": load_jax}


def measure(system: str, shape: tuple[int, int], trips: int) -> tuple[float, float, np.ndarray]:
    """The seconds of a call, those of building and compiling, and the results."""
    rng, build, width = np.random.default_rng(0), SYSTEMS[system](), shape[1]
    # A rotation under a small input keeps the gradient of every trip far from subnormal numbers.
    w = np.linalg.qr(rng.normal(size=(width, width)))[0].astype("float32")
    x = rng.normal(0, 1e-3, shape).astype("float32")
    start = time.perf_counter()
    step = build(shape, trips)
    results = step(x, w)
    first = time.perf_counter() - start
    seconds = median_seconds(lambda: step(x, w))
    return seconds, first - seconds, np.concatenate([np.ravel(each) for each in results])


def main() -> None:
    options = parse_options(__doc__)
    pythons = {"irgrad": sys.executable, "JAX": options.peers}
    print("| State | Trips | irgrad, ms | JAX, ms | Speed-up | Compile, s | JAX's, s |")
    print("| --- " * 7 + "|")
    for shape, trips in (*((shape, TRIPS) for shape in STATES), (STATES[0], MORE_TRIPS)):
        rounds = [
            [in_fresh_process(pythons[each], measure, each, shape, trips) for each in SYSTEMS]
            for _ in range(options.rounds)
        ]
        ours, theirs = (results for *_, results in rounds[0])
        if np.linalg.norm(ours - theirs) > 1e-2 * np.linalg.norm(theirs):
            raise SystemExit(f"the systems disagree on a state of {shape}")
        calls, compiles = np.median([[each[:2] for each in own] for own in rounds], 0).T
        cells = [
            "×".join(map(str, shape)),
            f"{trips:,}",
            *(f"{1e3 * each:.3g}" for each in calls),
            f"{calls[1] / calls[0]:.1f}×",
            *(f"{each:.2f}" for each in compiles),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
