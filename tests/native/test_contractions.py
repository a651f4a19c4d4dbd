"""Matrix products and convolutions of awkward sizes, which reach every tail of a register tile."""

import numpy as np
import pytest
from differential import build, check_compiled, cpu_targets, symbolic, with_gradient

from irgrad.passes.layout import narrow

targets = pytest.mark.parametrize("target", cpu_targets("avx512", "avx2", "neon"))


def check(function, shapes, rng, target, dtype):
    drawn = rng.choice(["float32", "float32", "float64"])
    dtype = dtype or drawn
    arrays = [rng.normal(size=shape).astype(dtype) for shape in shapes]
    is_open = rng.random() < 0.4
    axes = [(at, axis) for at in function.open_inputs for axis in range(arrays[at].ndim)]
    module = build(
        function, *arrays, open_axes=[each for each in axes if is_open and rng.random() < 0.7]
    )
    module, arrays = with_gradient(module, arrays)
    check_compiled(symbolic(module, arrays), arrays, target)


@targets
@pytest.mark.parametrize("seed", range(30))
def test_matmul(seed, target, dtype=None):
    rng = np.random.default_rng(seed)
    rows, length, columns = rng.choice([1, 2, 5, 16, 31, 64, 67, 130, 257, 601, 1201], 3).tolist()
    batch = [3] if rows * length * columns < 10**6 and rng.random() < 0.4 else []
    flip_a, flip_b = rng.random(2) < 0.4

    def product(a, b, bias):
        y = (a.mT if flip_a else a) @ (b.mT if flip_b else b)
        return y + bias.broadcast_like(y)

    product.open_inputs = (0, 1)
    a = [length, rows] if flip_a else [rows, length]
    b = [columns, length] if flip_b else [length, columns]
    check(product, [batch + a, batch + b, [columns]], rng, target, dtype)


@targets
@pytest.mark.parametrize("seed", range(40))
def test_conv(seed, target, dtype=None):
    rng = np.random.default_rng(seed)
    check_random_conv(rng, target, channels=[1, 3, 8, 17, 70], groups=[1, 1, 1, 2, 5], dtype=dtype)


def check_random_conv(rng, target, channels, groups, dtype=None):
    rank, groups = int(rng.choice([1, 2, 2, 2, 3])), int(rng.choice(groups))
    inputs, outputs = rng.choice(channels[: 5 if rank < 3 else 4], 2).tolist()

    def each_axis(*choices):
        return tuple(rng.choice(choices, rank).tolist())

    window = each_axis(1, 2, 3, 3, 4, 5)
    geometry = {
        "stride": each_axis(1, 1, 2, 2, 3),
        "dilation": each_axis(1, 1, 1, 2),
        "low": each_axis(0, 1, 2, 4),
        "high": each_axis(0, 1, 2),
    }
    spans = [(size - 1) * gap + 1 for size, gap in zip(window, geometry["dilation"], strict=True)]
    space = [span + int(rng.integers(0, 24 // rank)) for span in spans]

    def convolve(x, w):
        return x.emitter.call("core.conv", x, w, groups=groups, **geometry)

    convolve.open_inputs = (0,)
    image = [int(rng.choice([1, 2, 7])), groups * inputs, *space]
    check(convolve, [image, [groups * outputs, inputs, *window]], rng, target, dtype)


@pytest.mark.parametrize("seed", range(24))
def test_narrow_conv(seed, monkeypatch):
    monkeypatch.setattr(narrow, "LEAST_PRODUCTS", 0)
    monkeypatch.setattr(narrow, "TERM_COST", 0)
    rng, dtype = np.random.default_rng(seed), "bfloat16" if seed % 6 == 5 else None
    check_random_conv(rng, "host", channels=[1, 2, 3, 5], groups=[1], dtype=dtype)


@pytest.mark.parametrize("shapes", [[(0, 3), (3, 20)], [(4, 0), (0, 20)], [(4, 3), (3, 0)]])
def test_empty_matmul(shapes):
    arrays = [np.ones(shape, "float32") for shape in shapes]
    check_compiled(*with_gradient(build(lambda a, b: a @ b, *arrays), arrays))


def test_integer_matmul():
    a, b = np.arange(35).reshape(5, 7) * 2**40, np.arange(140).reshape(7, 20) - 70
    np.testing.assert_array_equal(build(lambda a, b: a @ b, a, b).compile()(a, b)[0], a @ b)
