"""Special functions over their whole domains, compiled, against SciPy and NumPy."""

import math

import numpy as np
import pytest
from scipy import special

import irgrad as paddle
from irgrad import static

rng = np.random.default_rng(0)
EDGES = [0.0, 1.0, -1.0, 2.0, -2.0, 0.5, math.inf, -math.inf, math.nan]
dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])


def arguments(dtype):
    """Dense where the functions bend, close to 1, and over every exponent besides."""
    anywhere = np.frombuffer(rng.bytes(40_000), dtype)
    anywhere = anywhere[np.isfinite(anywhere) & (abs(anywhere) > np.finfo(dtype).tiny * 4)]
    near_one = 1 + rng.choice([-1, 1], 2000) * 10 ** rng.uniform(-16, 0, 2000)
    spread = [rng.uniform(-size, size, 3000) for size in (1, 4, 30, 720)]
    return np.concatenate([anywhere, near_one, -near_one, *spread, EDGES], dtype=dtype)


@pytest.fixture
def run(exe):
    def compute(function, *arrays):
        feed = {f"x{at}": array for at, array in enumerate(arrays)}
        inputs = [static.data(name, x.shape, x.dtype) for name, x in feed.items()]
        for x in inputs:
            x.stop_gradient = False
        return exe.run(feed=feed, fetch_list=[function(*inputs)])[0]

    return compute


@np.errstate(all="ignore")
def assert_within(got, exact, roundings, scale=0):
    """The error, in roundings of the larger of the result and `scale`."""
    rounded = exact.astype(got.dtype)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~is_finite], rounded[~is_finite])
    limits = np.finfo(got.dtype)
    unit = np.maximum(np.maximum(abs(exact), scale), limits.tiny) * limits.eps
    assert (abs(got - exact) / unit)[is_finite].max() <= roundings


def bessel(scaled):
    """SciPy's own overflows a little early."""
    return lambda x: np.where(
        abs(x) > 1e4,
        np.sign(scaled(x.clip(-1, 1))) * np.inf,
        scaled(x) * np.exp(abs(x) / 2) * np.exp(abs(x) / 2),
    )


FUNCTIONS = {
    "asin": (np.asin, 4),
    "acos": (np.acos, 4),
    "atan": (np.atan, 4),
    "asinh": (np.asinh, 4),
    "acosh": (np.acosh, 4),
    "atanh": (np.atanh, 4),
    "logit": (special.logit, 4),
    "erfinv": (special.erfinv, 8),
    "i0": (bessel(special.i0e), 16),
    "i1": (bessel(special.i1e), 16),
    "i0e": (special.i0e, 16),
    "i1e": (special.i1e, 16),
}


@dtypes
@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_error_bound(run, name, dtype):
    (reference, roundings), x = FUNCTIONS[name], arguments(dtype)
    assert_within(run(getattr(paddle, name), x), reference(x.astype("float64")), roundings)


@dtypes
def test_lgamma(run, dtype):
    x = arguments(dtype)
    wide = x.astype("float64")
    exact = np.where(np.isinf(x), np.inf, special.gammaln(wide))
    near_one = abs(wide - 1) < 0.1  # where SciPy's error is not relative
    t = wide[near_one] - 1
    exact[near_one] = (
        sum(special.zeta(k) * (-t) ** k / k for k in range(20, 1, -1)) - np.euler_gamma * t
    )
    assert_within(
        run(paddle.lgamma, x), exact, 16, scale=(x < 0) * 4 + ((x > 0) & ~near_one) * 0.25
    )


@dtypes
@pytest.mark.parametrize("order", [0, 1, 2, 7])
@np.errstate(all="ignore")
def test_polygamma_of_positive_numbers(run, order, dtype):
    x = abs(arguments(dtype))
    exact = special.polygamma(order, x.astype("float64"))
    exact[np.isinf(x)] = 0 if order else np.inf
    underflow = np.finfo("float64").tiny * math.factorial(order)  # here as in SciPy
    assert_within(run(lambda x: paddle.polygamma(x, order), x), exact, 24, underflow)


@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_polygamma_of_negative_numbers_follows_its_recurrence(run, order):
    x = rng.uniform(-6, 0, 1000)
    steps = (x[:, None] + np.arange(7)) ** -(order + 1.0) * math.factorial(order) * (-1) ** order
    exact = special.polygamma(order, x + 7) - steps.sum(1)
    assert_within(run(lambda x: paddle.polygamma(x, order), x), exact, 24, abs(steps).sum(1))


def test_the_poles_of_the_gamma_family(run):
    def family(x):
        return paddle.stack([x.lgamma(), x.digamma(), x.polygamma(1)])

    expected = [[np.inf] * 2, [-np.inf, np.nan], [np.inf] * 2]
    np.testing.assert_array_equal(run(family, np.array([0.0, -3.0])), expected)


@dtypes
@pytest.mark.parametrize("name", ["atan2", "hypot", "logaddexp", "nextafter", "copysign"])
@np.errstate(all="ignore")
def test_functions_of_two_numbers(run, name, dtype):
    grid = np.reshape(np.meshgrid(*[[-0.0, *EDGES]] * 2), (2, -1))
    x, y = np.hstack([grid, [rng.permutation(a) for a in [arguments(dtype)] * 2]], dtype=dtype)
    got = run(getattr(paddle, name), x, y)
    if name in ("nextafter", "copysign"):
        np.testing.assert_array_equal(got, getattr(np, name)(x, y))
    else:
        exact = getattr(np, name)(x.astype("float64"), y.astype("float64"))
        assert_within(got, exact, 4, scale=name == "logaddexp")


@dtypes
def test_frexp_and_ldexp_are_exact(run, dtype):
    x = np.append(arguments(dtype), np.finfo(dtype).smallest_subnormal * 3)
    got = run(lambda x: paddle.stack([*x.frexp(), paddle.ldexp(*x.frexp())]), x)
    np.testing.assert_array_equal(got, [*np.frexp(x), x])


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma(run, name):
    a = 10 ** rng.uniform(-2, 5, 600)
    x = np.concatenate([abs(a + rng.normal(size=600) * 3 * np.sqrt(a))[:400], a[400:][::-1]])
    edges = np.reshape(np.meshgrid(*[[0.0, 2.0, -1.0, np.nan]] * 2), (2, -1))
    a, x = np.hstack([[a, x], edges, [[3.0], [np.inf]]])
    got = run(getattr(paddle, name), a, x)
    np.testing.assert_allclose(got, getattr(special, name)(a, x), 2e-12, 1e-300)


def derivative(function, order):
    def differentiated(x):
        y = function(x)
        for _ in range(order):
            (y,) = static.gradients([y.sum()], [x])
        return y

    return differentiated


@pytest.mark.parametrize(
    ("function", "order", "x", "expected"),
    [
        (paddle.asinh, 1, [0, -1e30, 1e30], [1, 1e-30, 1e-30]),
        (paddle.asinh, 3, [0], [-1]),
        (paddle.acosh, 1, [1e30], [1e-30]),
        (paddle.asin, 1, [0, 1], [1, np.inf]),
        (paddle.atan, 1, [0, 1e15, np.inf], [1, 1e-30, 0]),
        (paddle.sinc, 2, [0], [-(np.pi**2) / 3]),
        (paddle.i0, 2, [0], [0.5]),
        (paddle.i1e, 1, [0, 1e6], [0.5, -1.9947092e-10]),
        (paddle.logit, 1, [0.5, 1e-30], [4, 1e30]),
        (paddle.erfinv, 1, [0], [np.sqrt(np.pi) / 2]),
        (paddle.lgamma, 3, [1], [-2 * special.zeta(3)]),
        (lambda x: paddle.hypot(x, 0), 1, [0, -1e30, 1e-30], [0, -1, 1]),
        (lambda x: paddle.atan2(x, 0), 1, [0, 1e-30], [0, 0]),
        (lambda x: paddle.logaddexp(x, 0), 2, [0, -np.inf], [0.25, 0]),
        (paddle.prod, 1, [2, 0, 3], [0, 6, 0]),
    ],
)
def test_derivatives_at_awkward_points(run, function, order, x, expected):
    got = run(derivative(function, order), np.array(x, "float32"))
    np.testing.assert_allclose(got, expected, 1e-5)
