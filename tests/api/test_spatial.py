"""Sequences, volumes and transposed convolutions, against NumPy loops."""

import numpy as np
import pytest
from control_flow_tools import HERE

import irgrad as paddle
from irgrad import nn, static
from irgrad.nn import functional as F
from irgrad.nn.initializer import Assign

pytestmark = pytest.mark.usefixtures("in_float64")

rng = np.random.default_rng(4)
SIZES = (7, 5, 6)


def images(dimensions):
    return np.random.default_rng(dimensions).normal(size=(2, 4, *SIZES[:dimensions]))


def window(at, stride, span, dilation=1):
    return (..., *(slice(i * stride, i * stride + span, dilation) for i in at))


def ungrouped(weight):
    """The filter that acts in one group as `weight` does in two."""
    whole = np.zeros((len(weight), 2 * weight.shape[1], *weight.shape[2:]))
    rows, columns = len(weight) // 2, weight.shape[1]
    whole[:rows, :columns], whole[rows:, columns:] = weight[:rows], weight[rows:]
    return whole


def padded(x, fill=0.0):
    return np.pad(x, [(0, 0)] * 2 + [(1, 1)] * (x.ndim - 2), constant_values=fill)


def over_windows(x, reduce):
    """`reduce` of each window that spans 3, with a stride of 2."""
    counts = [(size - 3) // 2 + 1 for size in x.shape[2:]]
    results = [reduce(x[window(at, 2, 3)]) for at in np.ndindex(*counts)]
    return np.stack(results, -1).reshape(*results[0].shape, *counts)


@pytest.mark.parametrize("dimensions", [1, 3])
def test_convolution(check, dimensions):
    x, weight, bias = images(dimensions), rng.normal(size=(6, 2, *[2] * dimensions)), np.arange(6.0)
    attrs = {"weight_attr": Assign(weight), "bias_attr": Assign(bias)}
    layer = getattr(nn, f"Conv{dimensions}D")(4, 6, 2, 2, 1, 2, 2, **attrs)
    taps, whole = window([0] * dimensions, 1, 3, 2), ungrouped(weight).reshape(6, -1)
    check(layer, over_windows(padded(x), lambda w: w[taps].reshape(2, -1) @ whole.T + bias), x)


def transposed(x, weight):
    """With a stride and a dilation of 2, two groups, and a padding and output padding of 1."""
    y = np.zeros((2, 6, *(2 * size + 2 for size in x.shape[2:])))
    for at in np.ndindex(x.shape[2:]):
        y[window(at, 2, 3, 2)] += np.tensordot(x[..., *at], ungrouped(weight), 1)
    return y[..., *[slice(1, -1)] * (x.ndim - 2)]


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_transposed_convolution(check, dimensions):
    x, weight = images(dimensions), rng.normal(size=(4, 3, *[2] * dimensions))
    layer = getattr(nn, f"Conv{dimensions}DTranspose")(4, 6, 2, 2, 1, 1, 2, 2, Assign(weight))
    check(layer, transposed(x, weight), x)


def test_static_transposed_convolution_finds_its_filter_size(check):
    x, weight = images(2), rng.normal(size=(4, 3, 2, 2))
    options = [14, 10], None, 1, 2, 2, 2, Assign(weight)
    check(
        lambda x: static.nn.conv2d_transpose(x, 6, *options, act="relu", data_format="NHWC"),
        np.moveaxis(transposed(x, weight), 1, 3).clip(0),
        np.moveaxis(x, 1, 3),
    )


def test_transposed_convolution_of_open_sizes(exe):
    x, weight = images(1), rng.normal(size=(4, 3, 2))
    signal = static.data("x", [None, 4, None])
    y = F.conv1d_transpose(signal, paddle.to_tensor(weight), None, 2, 1, 1, 2, 2)
    for part in (x, x[..., :3], x[..., :5]):
        np.testing.assert_allclose(exe.run(None, {"x": part}, [y])[0], transposed(part, weight))


@pytest.mark.parametrize("dimensions", [1, 3])
@pytest.mark.parametrize(("kind", "reduce"), [("Max", np.nanmax), ("Avg", np.nanmean)])
def test_pooling(check, kind, reduce, dimensions):
    x = images(dimensions)
    expected = over_windows(padded(x, np.nan), lambda w: reduce(w.reshape(2, 4, -1), 2))
    check(getattr(nn, f"{kind}Pool{dimensions}D")(3, 2, 1), expected, x)


@pytest.mark.parametrize("dimensions", [1, 3])
@pytest.mark.parametrize(("kind", "reduce"), [("Max", np.max), ("Avg", np.mean)])
def test_adaptive_pooling(check, kind, reduce, dimensions):
    expected = x = images(dimensions)
    for axis, size in enumerate(x.shape[2:], 2):
        halves = range((size + 1) // 2), range(size // 2, size)
        expected = np.stack([reduce(expected.take(half, axis), axis) for half in halves], axis)
    check(getattr(nn, f"Adaptive{kind}Pool{dimensions}D")(2), expected, x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_padding": 2}, r"less than the stride \[2, 2\]"),
        ({"output_size": [5, 9]}, r"not by \[0, 4\]"),
        ({"output_size": 6, "output_padding": 1}, "gets both"),
        ({"data_format": "NHWC"}, "does not fit 2 channels"),
    ],
)
def test_bad_transposed_convolution_names_the_users_line(options, message):
    with pytest.raises(ValueError, match=HERE + message):
        F.conv2d_transpose(paddle.ones([1, 1, 2, 2]), paddle.ones([1, 1, 3, 3]), None, 2, **options)
