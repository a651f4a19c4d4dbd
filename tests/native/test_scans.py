"""Running sums in one pass, against the interpreter."""

import numpy as np
import pytest
from differential import build, check_compiled, check_each_pass, cpu_targets

rng = np.random.default_rng(0)
targets = pytest.mark.parametrize("target", cpu_targets("avx512", "avx2", "neon"))


def cumsum(x, reverse=False):
    return x.emitter.call("core.cumsum", x, reverse=reverse)


def every_way(x):
    """Along rows and columns, of a computed value, of a repeated one, and of a result."""
    ahead = cumsum(x)
    repeated = x.sum([1], True).broadcast_like(x)
    columns = [cumsum(x.mT, reverse).mT for reverse in (False, True)]
    return [ahead, cumsum(ahead, True), cumsum(x * x, True), cumsum(repeated), *columns, ahead]


@targets
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8"])
@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (64, 64), (21, 1003)], ids=str)
def test_at_constant_sizes(shape, dtype, target):
    x = rng.uniform(0, 9, shape).astype(dtype)
    check_compiled(build(every_way, x), [x], target)


@targets
def test_at_open_sizes(target):
    module = build(every_way, np.ones((2, 2), "float32"), open_axes=[(0, 0), (0, 1)])
    compiled = module.compile(target=target)
    for shape in (2, 2), (3, 17), (40, 5), (1, 70), (0, 3), (3, 0):
        x = rng.integers(-9, 9, shape).astype("float32")
        np.testing.assert_equal(compiled(x), module.interpret(x))


@targets
def test_a_row_that_is_read_in_short_runs(target):
    x = rng.normal(size=(2, 7, 5)).astype("float32")
    check_compiled(build(lambda x: cumsum(x.mT.reshape((2, 35))), x), [x], target)


def test_each_pass():
    x = rng.normal(size=(5, 19)).astype("float32")
    check_each_pass(build(every_way, x), [x])


@pytest.mark.parametrize("reverse", [False, True])
def test_special_values_reach_only_later_sums(reverse):
    x = np.ones(40, "float32")
    x[:3], x[20], x[25] = -0.0, np.inf, -np.inf
    order = slice(None, None, -1 if reverse else 1)
    (got,) = build(lambda x: cumsum(x, reverse), x).compile()(x[order])
    np.testing.assert_array_equal(
        got[order], [0] * 3 + [*range(1, 18)] + [np.inf] * 5 + [np.nan] * 15
    )
    assert np.signbit(got[order][:3]).all()
