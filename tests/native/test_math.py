"""The inline elementary functions, against libm in a wider type."""

import math

import numpy as np
import pytest
from differential import build, cpu_targets

WIDE = np.longdouble
FUNCTIONS = {
    # name: (reference, most units in the last place, largest argument)
    "exp": (np.exp, 2, math.inf),
    "expm1": (np.expm1, 2, math.inf),
    "log": (np.log, 2, math.inf),
    "log1p": (np.log1p, 2, math.inf),
    "tanh": (np.tanh, 3, math.inf),
    "erf": (lambda x: np.vectorize(math.erf)(x.astype("float64")), 4, math.inf),
    "sin": (np.sin, 3, 2.0**40),
    "cos": (np.cos, 3, 2.0**40),
}
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5, math.inf, -math.inf, math.nan]

dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])
targets = pytest.mark.parametrize("target", cpu_targets("avx512", "avx2", "sse2", "neon"))


def arguments(dtype):
    """Evenly spread where the functions bend, and over every exponent besides."""
    rng = np.random.default_rng(0)
    anywhere = np.frombuffer(rng.bytes(400_000), dtype)
    limit = math.log(np.finfo(dtype).max) * 1.2
    spread = [rng.uniform(-size, size, 30_000) for size in (1, 8, limit)]
    return np.concatenate([anywhere[np.isfinite(anywhere)], *spread, SPECIAL], dtype=dtype)


def assert_within_ulps(got, exact, ulps):
    rounded = exact.astype(got.dtype)
    is_exact = ~np.isfinite(rounded) | (exact == 0)
    np.testing.assert_array_equal(got[is_exact], rounded[is_exact])
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))
    error = np.abs(got.astype(WIDE) - exact) / np.spacing(np.abs(rounded))
    assert (error / ulps)[~is_exact].max() <= 1


@targets
@dtypes
@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_error_bound(name, dtype, target):
    reference, ulps, largest = FUNCTIONS[name]
    x = arguments(dtype)
    x = x[~(np.abs(x) > largest) | np.isinf(x)]
    (got,) = build(lambda x: getattr(x, name)(), x).compile(target=target)(x)
    assert_within_ulps(got, reference(x.astype(WIDE)), ulps)


@dtypes
def test_sine_of_a_huge_angle_is_still_bounded(dtype):
    x = arguments(dtype)
    x = x[np.isfinite(x)]
    assert np.abs(build(lambda x: x.sin(), x).compile()(x)).max() <= 1


@dtypes
@np.errstate(all="ignore")
def test_power(dtype):
    rng = np.random.default_rng(0)
    bases, exponents = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    x = np.concatenate([bases, rng.uniform(0, 30, 50_000)], dtype=dtype)
    y = np.concatenate([exponents, rng.uniform(-20, 20, 50_000)], dtype=dtype)
    (got,) = build(lambda x, y: x**y, x, y).compile()(x, y)
    growth = np.nan_to_num(np.abs(y * np.log(np.abs(x))), posinf=0)
    assert_within_ulps(
        got, x.astype(WIDE) ** y.astype(WIDE), 1 if dtype == "float32" else 2 + 3 * growth
    )


@targets
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
@np.errstate(all="ignore")
def test_integer_division_never_traps(dtype, target):
    info = np.iinfo(dtype)
    edges = np.array([info.min, info.max, 0, 1, 2, 7, -1, -7]).astype(dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(edges, edges))
    quotient, rest = build(lambda x, y: [x // y, x % y], x, y).compile(target=target)(x, y)
    np.testing.assert_array_equal(quotient, x // y)
    np.testing.assert_array_equal(rest, x % y)


@targets
def test_nan_survives_maxima_and_masked_lanes(target):
    x = np.arange(3 * 37, dtype="float32").reshape(3, 37)
    x[1, 36] = x[2, 0] = np.nan
    got = build(lambda x: [x.max([1]), x.min([0]), (1 / x).sum([1])], x).compile(target=target)(x)
    np.testing.assert_array_equal(got[0], x.max(1))
    np.testing.assert_array_equal(got[1], x.min(0))
    np.testing.assert_array_equal(got[2], [np.inf, np.nan, np.nan])


@pytest.mark.parametrize("axes", [[0], [1], [0, 1]])
@pytest.mark.parametrize("shape", [(1_000_003, 3), (3, 1_000_003)])
def test_long_float32_sums_stay_accurate(shape, axes):
    x = np.full(shape, 0.3, "float32")
    (got,) = build(lambda x: x.sum(axes), x).compile()(x)
    np.testing.assert_allclose(got, x.sum(tuple(axes), "float64"), rtol=2e-5)


def test_a_long_float32_product_stays_accurate():
    a, b = np.full((5, 300_007), 0.3, "float32"), np.full((300_007, 20), 0.7, "float32")
    (got,) = build(lambda a, b: a @ b, a, b).compile()(a, b)
    np.testing.assert_allclose(got, a.astype("float64") @ b, rtol=2e-5)
