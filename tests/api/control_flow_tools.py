"""What the tests of control flow, arrays and custom ops share."""

import numpy as np

import irgrad as paddle

HERE = r"test_\w+\.py:\d+:\d+: .*"
"""Matches the start of an error that names a test's line."""


def count(value=0):
    return paddle.full([1], value, "int64")


def fed(name, shape, dtype="float64"):
    x = paddle.static.data(name, shape, dtype)
    x.stop_gradient = not dtype.startswith("float")
    return x


def slope(function, x, step=1e-6):
    """The gradient of a scalar function, by central differences."""
    nudges = np.eye(x.size).reshape(-1, *x.shape) * step
    return np.reshape([function(x + h) - function(x - h) for h in nudges], x.shape) / (2 * step)
