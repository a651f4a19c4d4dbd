"""Times single ops and a few small models in irgrad and PyTorch, forward and with gradients.

Each runs at two sizes, in float32 and float64. Both systems take NumPy arrays and give new ones,
and must agree on them.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
from harness import in_fresh_process, median_seconds, parse_options

SIZES = (200, 2000)
Shapes = Callable[[int], Sequence[tuple[int, ...]]]
Variant = tuple[int, str, bool]
"""The size, the dtype, and whether the gradients are wanted too."""
VARIANTS: list[Variant] = list(product(SIZES, ("float32", "float64"), (False, True)))


def squares(count: int) -> Shapes:
    return lambda n: [(n, n)] * count


def picks(ops: Any, x: Any, limit: int) -> Any:
    """An index for each row of `x`, scattered below `limit`."""
    return ops.arange(x.shape[0]) * 7919 % limit


def perceptron(ops: Any, x: Any, *weights: Any) -> Any:
    for weight in weights:
        x = ops.relu(x @ weight)
    return x


def decoder(ops: Any, x: Any, mix: Any, out: Any, up: Any, down: Any) -> Any:
    """One layer with four heads of causal attention."""
    heads = (ops.layer_norm(x, x.shape[-1:]) @ mix / 8).reshape([1, x.shape[0], 12, -1])
    x = x + ops.attend(heads[:, :, :4], heads[:, :, 4:8], heads[:, :, 8:]).reshape(x.shape) @ out
    return x + ops.gelu(ops.layer_norm(x, x.shape[-1:]) @ up) @ down


CASES: dict[str, tuple[Shapes, Callable[..., Any]]] = {
    "add": (squares(2), lambda ops, x, y: x + y),
    "divide": (squares(2), lambda ops, x, y: x / y),
    "scale rows": (lambda n: [(n, n), (n, 1)], lambda ops, x, y: x * y),
    "exp": (squares(1), lambda ops, x: x.exp()),
    "log": (squares(1), lambda ops, x: x.abs().log()),
    "sin": (squares(1), lambda ops, x: x.sin()),
    "pow": (squares(2), lambda ops, x, y: x.abs() ** y),
    "tanh": (squares(1), lambda ops, x: x.tanh()),
    "gelu": (squares(1), lambda ops, x: ops.gelu(x)),
    "sum": (squares(1), lambda ops, x: x.sum()),
    "sum of rows": (squares(1), lambda ops, x: x.sum(1)),
    "sum of short rows": (lambda n: [(n * n // 3, 3)], lambda ops, x: x.sum(1)),
    "sum of columns": (squares(1), lambda ops, x: x.sum(0)),
    "max of rows": (squares(1), lambda ops, x: x.amax(1)),
    "argmax": (squares(1), lambda ops, x: x.argmax(1)),
    "cumsum": (squares(1), lambda ops, x: x.cumsum(1)),
    "sort": (lambda n: [(n // 10, n)], lambda ops, x: ops.sort(x)),
    "topk": (lambda n: [(n // 10, n)], lambda ops, x: ops.topk(x, 5)[0]),
    "softmax": (squares(1), lambda ops, x: ops.softmax(x, 1)),
    "softmax of short rows": (lambda n: [(n * n // 40, 40)], lambda ops, x: ops.softmax(x, 1)),
    "softmax of columns": (squares(1), lambda ops, x: ops.softmax(x, 0)),
    "cross-entropy": (squares(1), lambda ops, x: ops.cross_entropy(x, picks(ops, x, x.shape[1]))),
    "layer norm": (
        lambda n: [(n, n), (n,), (n,)],
        lambda ops, x, *rest: ops.layer_norm(x, x.shape[1:], *rest),
    ),
    "transpose": (squares(1), lambda ops, x: ops.dense(x.t())),
    "concat": (squares(3), lambda ops, *xs: ops.concat(xs, 1)),
    "embedding": (
        lambda n: [(10 * n, 64)],
        lambda ops, x: ops.embedding(picks(ops, x, x.shape[0] // 2), x),
    ),
    "matmul": (lambda n: [(n // 2, n // 2)] * 2, lambda ops, x, y: x @ y),
    "matmul, transposed": (lambda n: [(16, n), (n, n)], lambda ops, x, y: x @ y.t()),
    "batched matmul": (lambda n: [(n, 24, 24)] * 2, lambda ops, x, y: x @ y),
    "matrix by vector": (lambda n: [(n, n), (n,)], lambda ops, x, y: x @ y),
    "perceptron at batch 1": (lambda n: [(1, n), (n, n), (n, n), (n, 10)], perceptron),
    "decoder": (lambda n: [(n, 128), (128, 384), (128, 128), (128, 512), (512, 128)], decoder),
}


def load_irgrad() -> Callable[..., Any]:
    import irgrad
    from irgrad import static

    functional = irgrad.nn.functional
    ops = SimpleNamespace(**vars(irgrad) | vars(functional))
    ops.dense = lambda x: x
    ops.attend = lambda *qkv: functional.scaled_dot_product_attention(*qkv, is_causal=True)
    irgrad.enable_static()

    def build(function: Callable[..., Any], arrays: list[np.ndarray], gradients: bool) -> Any:
        with static.program_guard(main := static.Program(), static.Program()):
            inputs = [static.data(f"x{at}", x.shape, x.dtype) for at, x in enumerate(arrays)]
            for x in inputs:
                x.stop_gradient = False
            y = function(ops, *inputs)
            fetches = [y, *static.gradients(y, inputs, y.detach())] if gradients else [y]
        executor, feed = static.Executor(), {f"x{at}": x for at, x in enumerate(arrays)}
        return lambda: executor.run(main, feed, fetches)

    return build


def load_torch() -> Callable[..., Any]:
    import torch

    functional = torch.nn.functional
    ops = SimpleNamespace(**vars(torch) | vars(functional))
    ops.dense, ops.sort = torch.Tensor.contiguous, lambda x: x.sort()[0]
    ops.attend = lambda *qkv: functional.scaled_dot_product_attention(
        *(x.transpose(1, 2) for x in qkv), is_causal=True
    ).transpose(1, 2)

    def build(function: Callable[..., Any], arrays: list[np.ndarray], gradients: bool) -> Any:
        inputs = [torch.tensor(x, requires_grad=gradients) for x in arrays]

        def call() -> list[np.ndarray]:
            y = function(ops, *inputs)
            results = [y, *torch.autograd.grad(y, inputs, y.detach())] if gradients else [y]
            return [each.detach().contiguous().numpy() for each in results]

        return call

    return build


SYSTEMS = {"irgrad": load_irgrad, "PyTorch": load_torch}


def variants_of(name: str) -> Iterator[Variant]:
    return (variant for variant in VARIANTS if name != "argmax" or not variant[2])


def measure(system: str, name: str) -> list[tuple[float, float]]:
    """For each variant, its seconds and the size of its last result."""
    build, (shapes, function), rows = SYSTEMS[system](), CASES[name], []
    for size, dtype, gradients in variants_of(name):
        rng = np.random.default_rng(0)
        arrays = [rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes(size)]
        call = build(function, arrays, gradients)
        magnitude = np.log1p(np.abs(call()[-1], dtype="float64")).mean()
        rows.append((median_seconds(call, 0.2), magnitude))
    return rows


def main() -> None:
    options = parse_options(__doc__, CASES)
    titles = [f"{size}, {dtype}{', gradients' * both}" for size, dtype, both in VARIANTS]
    print("Each cell has irgrad's microseconds, and its speed-up over PyTorch.\n")
    print(f"| Case | {' | '.join(titles)} |\n{'| --- ' * (len(titles) + 1)}|")
    for name in options.cases or CASES:
        pythons = list(zip((sys.executable, options.peers), SYSTEMS, strict=True))
        rounds = [
            [in_fresh_process(python, measure, system, name) for python, system in pythons]
            for _ in range(options.rounds)
        ]
        ours, theirs = np.median(rounds, 0)
        np.testing.assert_allclose(ours[:, 1], theirs[:, 1], 1e-3, 1e-6, err_msg=name)
        cells = {
            variant: f"{1e6 * own:,.0f}, {other / own:.1f}×"
            for variant, own, other in zip(variants_of(name), ours[:, 0], theirs[:, 0], strict=True)
        }
        print(f"| {name} | {' | '.join(cells.get(each, '') for each in VARIANTS)} |", flush=True)


if __name__ == "__main__":
    main()
