"""Tensor functions against NumPy."""

import math

import numpy as np
import pytest

import irgrad as paddle

rng = np.random.default_rng(0)
X, Y, CUBE = rng.normal(size=(4, 6)), rng.normal(size=(4, 6)), rng.normal(size=(3, 4, 5))
POSITIVE, ROW, COLUMN = np.abs(X) + 0.5, rng.normal(size=6), rng.normal(size=(4, 1))
INTS, PICKS = np.array([-7, 3, 0, 8, -1]), np.array([2, 0, 2])
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -2.5, 1.5])
MASK, OTHER_MASK = X > 0, Y > 0
F32, I32 = X.astype("float32"), INTS.astype("int32")


@pytest.mark.parametrize(
    "name",
    [
        "abs",
        "ceil",
        "cos",
        "cosh",
        "exp",
        "expm1",
        "floor",
        "log",
        "log10",
        "log1p",
        "log2",
        "reciprocal",
        "round",
        "sign",
        "sin",
        "sinh",
        "sqrt",
        "square",
        "tan",
        "tanh",
        "trunc",
    ],
)
def test_unary_function_is_numpys(check, name):
    x = POSITIVE if name.startswith(("log", "sqrt")) else X * 2
    check(getattr(paddle, name), getattr(np, name)(x), x)


# The same expression serves for tensors and for arrays.
SHARED = {
    "broadcast": (lambda x, row, column: (x + row) * column - row / column, X, ROW, COLUMN),
    "numbers on both sides": (lambda x: (2 - x) / 3 + 1 / x * np.float64(2) - -x, X),
    "array on the left": (lambda x: ROW - x, X),
    "powers": (lambda x, y: x**y + 2**y + x**3 + x**-0.5, POSITIVE, Y),
    "integer power": (lambda i: i**3 + (-2) ** abs(i) + (i // 8) ** 101, INTS),
    "integer division": (lambda i: i // 4 * 100 + i % -3, INTS),
    "float division": (lambda x, y: x // y + x % y, X, Y),
    "comparisons": (lambda x, y: (x < y) ^ (x >= 0.5) | (x == y) & ~(x != 0), X, Y),
    "ties": (lambda i: (i <= 0) ^ (i > 3), INTS),
    "boolean arithmetic": (lambda a, b: a * b + ~a, MASK, OTHER_MASK),
    "bits": (lambda i: (i & 6 | 1) ^ ~i, INTS),
    "wider float": (lambda a, b: a + b, F32, Y),
    "matrix product": (lambda x, y: x @ y.T, X, Y),
    "stack by matrix": (lambda c, x: c.mT @ x, CUBE, X),
    "matrix by stack": (lambda x, c: x.T @ c, X, CUBE),
    "stacks that broadcast": (lambda c, d: c[:, None] @ d.mT, CUBE, CUBE[:2]),
    "matrix by vector": (lambda x, v: x @ v, X, ROW),
    "vector by stack": (lambda v, c: v @ c, COLUMN[:, 0], CUBE),
    "vector by vector": (lambda v: v @ v, ROW),
    "ints": (lambda c: c[-1, 2], CUBE),
    "slices": (lambda c: c[1:, -3:9, ::2], CUBE),
    "reversed slices": (lambda c: c[::-1, 3:0:-2, -2::-1], CUBE),
    "empty slice": (lambda c: c[2:1], CUBE),
    "new axes": (lambda c: c[None, ..., 1, None], CUBE),
    "list index": (lambda c: c[:, [3, -1, 0]], CUBE),
    "tensor index": (lambda c, i: c[i - 2, 1:], CUBE, PICKS),
    "matrix index": (lambda c, i: c[..., i], CUBE, np.array([[0, 1], [4, 4]])),
    "methods": (lambda c: c.transpose([2, 0, 1]).reshape([5, -1]).sum(1).max(), CUBE),
}


@pytest.mark.parametrize("case", SHARED)
def test_expression_means_what_it_does_in_numpy(check, case):
    function, *arrays = SHARED[case]
    check(function, function(*arrays), *arrays)


CASES = {
    "erf": (paddle.erf, np.vectorize(math.erf)(X), X),
    "rsqrt": (paddle.rsqrt, POSITIVE**-0.5, POSITIVE),
    "round to places": (lambda x: x.round(2), X.round(2), X),
    "isnan": (paddle.isnan, np.isnan(SPECIAL), SPECIAL),
    "isinf": (paddle.isinf, np.isinf(SPECIAL), SPECIAL),
    "isfinite": (paddle.isfinite, np.isfinite(SPECIAL), SPECIAL),
    "maximum": (lambda x: x.maximum(0).minimum(1), np.clip(SPECIAL, 0, 1), SPECIAL),
    "clip": (lambda x: paddle.clip(x, -1, 1), np.clip(SPECIAL, -1, 1), SPECIAL),
    "logical_and": (paddle.logical_and, np.logical_and(INTS, INTS - 3), INTS, INTS - 3),
    "logical_or": (
        lambda a, b: a.logical_or(b.logical_not()),
        MASK | ~OTHER_MASK,
        MASK,
        OTHER_MASK,
    ),
    "logical_xor": (paddle.logical_xor, np.logical_xor(INTS, INTS - 3), INTS, INTS - 3),
    "where": (lambda m, x: paddle.where(m, x, -1), np.where(MASK, ROW, -1), MASK, ROW),
    "scale": (lambda x: paddle.scale(x, 2, 1, bias_after_scale=False), (X + 1) * 2, X),
    "add_n": (lambda x, y: paddle.add_n([x, y, x]), 2 * X + Y, X, Y),
    "add_n of one": (paddle.add_n, X, X),
    "named arithmetic": (
        lambda x, y: paddle.divide(
            paddle.subtract(x, y), paddle.multiply(paddle.add(x, y), paddle.pow(y, 2))
        ),
        (X - Y) / ((X + Y) * Y**2),
        *(X, Y),
    ),
    "cast": (lambda x: (x * 3).astype("int32"), (X * 3).astype("int32"), X),
    "int over int": (lambda i: i / 2, (INTS / 2).astype("float32"), INTS),
    "int plus float": (lambda i: i + 0.5, (INTS + 0.5).astype("float32"), INTS),
    "bool plus int": (lambda m: m + 1, MASK + 1, MASK),
    "0-d defers": (lambda x, s: x * s, F32 * 2, F32, np.float64(2)),
    "negative power": (lambda i: i**-1, np.array([0, 1, -1]), np.array([2, 1, -1])),
    "sum widens": (paddle.sum, INTS.sum(), I32),
    "sum of axes": (lambda c: c.sum([-1, 0], keepdim=True), CUBE.sum((0, 2), keepdims=True), CUBE),
    "mean": (lambda c: c.mean([0, 1]), CUBE.mean((0, 1)), CUBE),
    "min": (lambda c: c.min(1), CUBE.min(1), CUBE),
    "var": (lambda x: x.var(0), X.var(0, ddof=1), X),
    "std": (lambda x: x.std(unbiased=False), X.std(), X),
    "any": (lambda m: m.any(0), MASK.any(0), MASK),
    "all": (lambda m: m.all(0), MASK.all(0), MASK),
    "argmax": (lambda c: c.argmax(1), CUBE.argmax(1), CUBE),
    "argmax of ties": (paddle.argmax, np.int64(1), np.array([0, 5, 5])),
    "argmax of NaN": (paddle.argmax, np.int64(5), SPECIAL[::-1]),
    "flat argmin": (lambda x: x.argmin(keepdim=True), X.argmin(keepdims=True), X),
    "logsumexp": (lambda x: x.logsumexp(1), np.logaddexp.reduce(X * 900, 1), X * 900),
    "logsumexp of a masked row": (paddle.logsumexp, -np.float64("inf"), np.full(3, -np.inf)),
    "transposed product": (lambda x, y: paddle.matmul(x, y, True), X.T @ Y, X, Y),
    "addmm": (lambda c, x: paddle.addmm(c, x, x.t(), 2, 3), 2 * COLUMN + 3 * X @ X.T, COLUMN, X),
    "bmm": (lambda c: paddle.bmm(c, c.mT), CUBE @ CUBE.mT, CUBE),
    "dot": (paddle.dot, (X * Y).sum(1), X, Y),
    "outer": (paddle.outer, np.outer(ROW, COLUMN), ROW, COLUMN),
    "reshape keeps a 0": (lambda c: c.reshape([0, 2, -1]), CUBE.reshape(3, 2, 10), CUBE),
    "reshape splits the batch": (lambda x: x.reshape([-1, 12]), X.reshape(2, 12), X),
    "flatten": (lambda c: c.flatten(0, 1), CUBE.reshape(12, 5), CUBE),
    "squeeze": (lambda c: c.unsqueeze([0, -1]).squeeze([0, 2]), CUBE[..., None], CUBE),
    "moveaxis": (lambda c: c.moveaxis([0, 1], [2, 0]), np.moveaxis(CUBE, [0, 1], [2, 0]), CUBE),
    "expand": (lambda c: c.expand([2, -1, 3]), np.broadcast_to(COLUMN, (2, 4, 3)), COLUMN),
    "expand_as": (paddle.expand_as, np.broadcast_to(ROW, X.shape), ROW, X),
    "tile": (lambda x: x.tile([2, 3, 1]), np.tile(X, [2, 3, 1]), X),
    "flip": (lambda c: c.flip([0, -1]), CUBE[::-1, :, ::-1], CUBE),
    "concat": (lambda x, y: paddle.concat([x, y]), np.concatenate([X, Y[:1]]), X, Y[:1]),
    "stack": (lambda x, y: paddle.stack([x, y], -1), np.stack([X, Y], -1), X, Y),
    "split by sizes": (lambda x: x.split([1, -1, 1])[1], X[1:3], X),
    "chunk": (lambda x: x.chunk(2)[1], X[2:], X),
    "unbind": (lambda c: c.unbind(1)[2], CUBE[:, 2], CUBE),
    "slice": (lambda c: paddle.slice(c, [0, 2], [-2, 1], [9, -1]), CUBE[-2:, :, 1:-1], CUBE),
    "gather": (lambda c, i: paddle.gather(c, i, 1), CUBE[:, PICKS], CUBE, PICKS[:, None]),
    "shape": (paddle.shape, np.array([4, 6]), X),
    "numel": (paddle.numel, np.int64(24), X),
    "full of a shape": (lambda x: paddle.full(paddle.shape(x), 2), np.full((4, 6), 2, "f"), X),
    "size from a shape": (lambda x: paddle.ones([paddle.shape(x)[0], 2]), np.ones((4, 2), "f"), X),
    "arange to a size": (lambda x: paddle.arange(paddle.shape(x)[0]), np.arange(4), X),
    "slice to a size": (lambda x, c: x[: paddle.shape(c)[0]], X[:3], X, CUBE),
    "zeros_like": (lambda x: paddle.zeros_like(x, "int32"), np.zeros((4, 6), "int32"), X),
    "ones_like": (lambda x: paddle.ones_like(x, dtype="int64"), np.ones((4, 6), "int64"), X),
    "empty": (lambda: paddle.zeros_like(paddle.empty([2, 3], "int32")), np.zeros((2, 3), "int32")),
    "falling arange": (lambda: paddle.arange(7, 0, -3), np.arange(7, 0, -3)),
    "float arange": (lambda: paddle.arange(1, 2, 0.3), np.arange(1, 2, 0.3, "f")),
    "linspace": (lambda: paddle.linspace(0, 1, 5), np.linspace(0, 1, 5, dtype="f")),
    "eye": (lambda: paddle.eye(2, 3, "double"), np.eye(2, 3)),
    "to_tensor": (lambda: paddle.to_tensor([[1, 2.5]]), np.array([[1, 2.5]], "f")),
    "assign": (lambda: paddle.assign(SPECIAL), SPECIAL),
}


@pytest.mark.parametrize("case", CASES)
def test_function_gives_the_known_answer(check, case):
    check(*CASES[case])


def test_constant_does_not_follow_its_array(exe):
    array = np.ones(3)
    tensor = paddle.to_tensor(array)
    array[:] = 5
    assert exe.run(fetch_list=[tensor])[0].tolist() == [1, 1, 1]


def test_open_size_may_be_fed_as_one_and_broadcast(exe):
    x, y = (paddle.static.data(name, [None, 6], "float64") for name in "xy")
    y.stop_gradient = False
    total = x + y
    fetches = [total, *paddle.static.gradients(total, y)]
    for rows, count in [(4, 1), (1, 4)]:
        got, slope = exe.run(feed={"x": X, "y": Y[:rows]}, fetch_list=fetches)
        np.testing.assert_allclose(got, X + Y[:rows])
        np.testing.assert_array_equal(slope, np.full((rows, 6), count))


def test_default_dtype_applies_to_tensors_and_layers():
    paddle.set_default_dtype("float64")
    try:
        assert paddle.ones([1]).dtype == paddle.nn.Linear(1, 1).weight.dtype == paddle.float64
    finally:
        paddle.set_default_dtype("float32")
