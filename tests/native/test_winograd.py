"""Convolutions by Winograd's method: every tail of a tile, a chunk and a task, and the rounding."""

import numpy as np
import pytest
from differential import (
    build,
    check_compiled,
    check_each_pass,
    cpu_targets,
    symbolic,
    with_gradient,
)

from irgrad.passes import winograd

targets = pytest.mark.parametrize("target", cpu_targets("avx512", "avx2", "neon"))


@pytest.fixture
def everywhere(monkeypatch):
    """Uses the method wherever it can be used, so that the cases can be small."""
    monkeypatch.setattr(winograd, "LEAST_CYCLES", 0)
    monkeypatch.setattr(winograd, "MOST_SHARE", np.inf)


def convolve(x, w, **geometry):
    ones = (1,) * (x.rank - 2)
    defaults = {"stride": ones, "dilation": ones, "low": ones, "high": ones}
    return x.emitter.call("core.conv", x, w, **defaults | geometry)


def count_marked(module, target="host"):
    return str(module.apply(f"lower{{target={target}}}")).count("winograd = ")


@targets
@pytest.mark.parametrize("seed", range(10))
def test_awkward_sizes(seed, target, everywhere):
    rng = np.random.default_rng([seed, len(target)])
    rank, groups = int(rng.choice([2, 2, 2, 2, 3])), int(rng.choice([1, 1, 1, 2]))
    inputs, outputs = rng.choice([2, 16, 19, 32, 45, 83][: 6 if rank < 3 else 3], 2).tolist()
    stride = tuple(rng.choice([1, 1, 1, 2], rank).tolist())
    window = [step * int(rng.choice([2, 3, 3])) for step in stride]
    low, high = (tuple(rng.choice([0, 1, 1, 2], rank).tolist()) for _ in range(2))
    space = [size + int(rng.integers(7, 22 if rank < 3 else 9)) for size in window]
    shapes = [
        [int(rng.choice([1, 2, 7] if rank < 3 else [1, 2])), *space, groups * inputs],
        [groups * outputs, inputs, *window],
    ]
    dtype = rng.choice(["float32", "float32", "float64"])
    arrays = [rng.normal(size=shape).astype(dtype) for shape in shapes]

    def layer(x, w):
        image = (x * 2 + 1).transpose([0, rank + 1, *range(1, rank + 1)])
        y = convolve(image, w, groups=groups, stride=stride, low=low, high=high)
        return (y / 64).tanh()

    axes = [(0, axis) for axis in range(rank + 1) if rng.random() < 0.25]
    module, arrays = with_gradient(build(layer, *arrays, open_axes=axes), arrays)
    module = symbolic(module, arrays)
    assert count_marked(module, target) >= 2
    check_compiled(module, arrays, target)


def doubled(x):
    n, c, h, w = x.sizes
    return x.unsqueeze((3, 5)).broadcast((n, c, h, 2, w, 2)).reshape((n, c, 2 * h, 2 * w))


def pooled(x):
    geometry = {"window": (2, 2), "stride": (2, 2), "dilation": (1, 1)}
    return x.emitter.call("nn.max_pool", x, low=(0, 0), high=(1, 1), **geometry)


BETWEEN_LAYERS = {
    "doubled": doubled,
    "pooled": pooled,
    "transposed": lambda x: x.mT,
    "padded with ones": lambda x: x.pad((0, 0, 2, 0), (0, 0, 1, 3), 1),
    "scaled by sample": lambda x: x * x.max([1, 2, 3], keepdims=True).broadcast_like(x),
    "shuffled": lambda x: x.reshape((3, 2, 10, 9, 14)).transpose([0, 2, 1, 3, 4]).reshape(x.sizes),
}


@pytest.mark.parametrize("name", BETWEEN_LAYERS)
def test_work_that_is_fused_before_and_after(name, everywhere):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(3, 20, 9, 14)), rng.normal(size=(20, 20, 3, 3))]
    module = build(lambda x, w: convolve(BETWEEN_LAYERS[name](convolve(x, w)), w), *arrays)
    module, arrays = with_gradient(module, arrays)
    assert count_marked(module) == 6
    check_compiled(module, arrays)


def test_halves_are_transformed_in_float32(everywhere):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=each).astype("float16") for each in ((2, 20, 9, 14), (20, 20, 3, 3))]
    module, arrays = with_gradient(build(convolve, *arrays), arrays)
    assert count_marked(module) == 3
    check_compiled(module, arrays)


@pytest.mark.parametrize(
    "shape", [(1, 16, 150, 41), (1, 16, 9, 203), (37, 32, 13, 13), (99, 80, 3, 3)]
)
def test_tall_wide_and_tiny_images(shape):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=each).astype("float32") for each in (shape, (32, shape[1], 3, 3))]
    module, arrays = with_gradient(build(convolve, *arrays), arrays)
    assert count_marked(module) >= 2
    check_compiled(module, arrays)


@pytest.mark.parametrize(
    ("space", "taps", "stride", "dilation"),
    [((2, 2), 3, 1, 1), ((2, 9), 3, 1, 1), ((4, 4), 6, 2, 1), ((4, 4), 3, 1, 2)],
)
def test_image_smaller_than_its_window(space, taps, stride, dilation, everywhere):
    rng, pad = np.random.default_rng(0), ((taps - 1) * dilation // 2,) * 2
    arrays = [rng.normal(size=shape) for shape in ((3, 8, *space), (8, 8, taps, taps))]
    geometry = {"stride": (stride,) * 2, "dilation": (dilation,) * 2, "low": pad, "high": pad}
    module, arrays = with_gradient(build(lambda x, w: convolve(x, w, **geometry), *arrays), arrays)
    assert count_marked(module) >= 1
    check_compiled(module, arrays)


def test_pairs_of_bfloat16_are_summed_directly(everywhere):
    arrays = [np.ones(each, "bfloat16") for each in ((2, 20, 8, 14), (20, 20, 3, 3))]
    module, _ = with_gradient(build(convolve, *arrays), arrays)
    assert count_marked(module, "avx512") == 3
    assert count_marked(module, "avx512-bf16") == 0


def test_parts_of_an_image_of_open_size_are_whole_rows():
    arrays = [np.ones(each, "float32") for each in ((2, 32, 9, 9), (32, 32, 3, 3))]
    module = build(convolve, *arrays, open_axes=[(0, 0), (0, 2), (0, 3)])
    module, arrays = with_gradient(module, arrays)
    module = symbolic(module, arrays)
    assert count_marked(module) == 3
    assert "tensor<?x32x3x3x1x32xf32, [#core.extent<n0>]>" in str(
        module.apply("layout,winograd,split-reductions")
    )
    check_compiled(module, arrays)


def errors_of(function, arrays, convolutions):
    """Of the result and each gradient, against the interpreter in float64, in units of 1e-7."""
    module, given = with_gradient(build(function, *arrays), arrays)
    assert count_marked(module) == convolutions
    wide = [array.astype("float64") for array in given]
    exact = build(function, *wide[: len(arrays)]).apply("autodiff,inline{func=f_grad}")
    pairs = zip(module.compile()(*given), exact.interpret(*wide), strict=True)
    return [np.linalg.norm(got - right) / np.linalg.norm(right) / 1e-7 for got, right in pairs]


# The worst that PyTorch 2.13 and JAX 0.10 do on these layers, for y, dx and dw.
PEER_ERRORS = (3.95, 5.55, 11.88)


@pytest.mark.parametrize(("channels", "size"), [(16, 32), (32, 16), (64, 16), (64, 15), (128, 6)])
def test_rounding(channels, size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(16, channels, size, size)).clip(0).astype("float32")
    w = rng.normal(size=(channels, channels, 3, 3)).astype("float32")
    errors = errors_of(convolve, [x, w], convolutions=3)
    assert np.less_equal(errors, PEER_ERRORS).all(), errors


def test_rounding_of_a_network():
    rng = np.random.default_rng(0)
    shapes = [(16, 32, 16, 16), *[(32, 32, 3, 3)] * 6]
    arrays = [rng.normal(size=shape).astype("float32") for shape in shapes]

    def network(x, *filters):
        ones, zeros = (x.emitter.full((32,), number, x.dtype) for number in (1, 0))
        for w in filters:
            y = convolve(x, w)
            y = x.emitter.call("nn.batch_norm", y, ones, zeros, zeros, ones, axis=1, epsilon=1e-5)
            x = x + y.tanh()
        return x

    # PyTorch 2.13 has 8.52 in the filters' gradients here, and JAX 0.10 has 5.37.
    assert max(errors_of(network, arrays, convolutions=18)) <= 8.52


def test_each_pass_keeps_the_meaning(everywhere):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in ((2, 8, 10, 8), (8, 8, 4, 3))]
    module = build(lambda x, w: convolve(x, w, stride=(2, 1)), *arrays)
    module, arrays = with_gradient(module, arrays)
    assert count_marked(module) == 3
    check_each_pass(module, arrays)
