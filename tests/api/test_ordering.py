"""Running sums, sorting, and the functions whose sizes come from tensors or from data."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import static

rng = np.random.default_rng(0)
X = rng.normal(size=(3, 20, 4))
TIED = rng.integers(-2, 3, (40, 3))


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_cumsum(check, axis):
    check(lambda x: x.cumsum(axis), X.cumsum(axis), X)


def test_flags_add_up_as_int64(check):
    check(lambda x: paddle.cumsum(x > 0, 0), (TIED > 0).cumsum(0), TIED)


def test_a_long_running_sum_stays_accurate_and_keeps_its_past(exe):
    x = np.full(1_000_001, 0.1, "float32")
    x[-2] = np.inf
    (got,) = exe.run(feed={"x": x}, fetch_list=[static.data("x", [None]).cumsum()])
    np.testing.assert_allclose(got, x.cumsum(dtype="float64"), 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8", "bool"])
def test_sorting_is_stable_at_any_length(compilations, exe, dtype):
    x = static.data("x", [2, None], dtype)
    fetches = [x.argsort(), paddle.sort(x.T, 0).T, x.argsort(descending=True)]
    for count in (3, 16, 17, 1, 0, 5000):
        rows = rng.choice(rng.normal(size=50) * 1e3, (2, count)).astype("int64").astype(dtype)
        if dtype.startswith("float"):
            rows = np.where(rows > 900, np.nan, rows / 7)
        order, ordered, falling = exe.run(feed={"x": rows}, fetch_list=fetches)
        np.testing.assert_array_equal(order, rows.argsort(kind="stable"), strict=True)
        np.testing.assert_array_equal(ordered, np.sort(rows), strict=True)
        negated = np.nan_to_num(-rows.astype("float64"), nan=-np.inf)
        np.testing.assert_array_equal(falling, negated.argsort(kind="stable"))
    assert compilations() <= 3  # the first length, none at all, and any other


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize(("length", "k"), [(128, 1), (1001, 5), (6000, 40), (9000, 70), (20000, 2)])
def test_the_best_of_a_long_row_are_the_start_of_its_order(exe, length, k, dtype):
    rows = rng.integers(0, [[3], [length // 4], [10**6], [1], [1]], (5, length)).astype(dtype)
    extreme = np.nan if dtype == "float32" else np.iinfo(dtype).max
    rows[2, -1] = rows[3] = extreme  # it ties with what fills the last block
    rows[4] = np.arange(length)
    x = static.data("x", [None, length], dtype)
    fetches = [x.topk(k, largest=False).indices, x.topk(k).indices]
    least, largest = exe.run(feed={"x": rows}, fetch_list=fetches)
    np.testing.assert_array_equal(least, rows.argsort(kind="stable")[:, :k])
    falling = np.nan_to_num(-rows, nan=-np.inf).argsort(kind="stable")
    np.testing.assert_array_equal(largest, falling[:, :k])


def test_gradients_follow_sorting_and_sums(exe):
    x = static.data("x", [3])
    x.stop_gradient = False
    (slope,) = static.gradients(x.sort().cumsum(), x)
    assert exe.run(feed={"x": [5, -1, 2]}, fetch_list=[slope])[0].tolist() == [1, 3, 2]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: paddle.nonzero(x > 1), lambda x: np.argwhere(x > 1)),
        (lambda x: (x > 1).nonzero(as_tuple=True)[1], lambda x: np.nonzero(x > 1)[1]),
        (lambda x: x.masked_select(x[0] > 1), lambda x: x[:, x[0] > 1].ravel()),
        (lambda x: x[x > 1], None),
        (lambda x: x[x[..., 0] > 1], None),
        (lambda x: x[1:, None, x[0] > 1], None),
        (lambda x: x[:, :2, [True, False, False, True]], None),
        (
            lambda x: paddle.nn.functional.sequence_mask(x[:, 0, 0], dtype="bool"),
            lambda x: np.arange(x[:, 0, 0].max(initial=0)) < x[:, 0, :1],
        ),
    ],
)
def test_sizes_from_data(compilations, exe, function, expected):
    y = function(static.data("x", [None, 20, 4], "int64"))
    for rows, high in (3, 4), (5, 9), (2, 1), (4, 3):
        x = rng.integers(-high, high, (rows, 20, 4))
        (got,) = exe.run(feed={"x": x}, fetch_list=[y])
        np.testing.assert_array_equal(got, (expected or function)(x), strict=True)
    assert compilations() == 2


def test_a_result_whose_size_comes_from_data_is_also_read(exe):
    x = static.data("x", [None], "int64")
    sums = x[x > 0].cumsum()
    for given in (np.arange(-3, 5), np.arange(-9, 90), np.arange(-2, 0)):
        got = exe.run(feed={"x": given}, fetch_list=[sums, sums * 2, sums.sort(descending=True)])
        expected = given[given > 0].cumsum()
        np.testing.assert_equal(got, [expected, expected * 2, expected[::-1]])


def test_a_selection_differentiates_twice(exe):
    x = static.data("x", [None], "float64")
    x.stop_gradient = False
    (slope,) = static.gradients((x[x > 0] ** 3).mean(), x)
    got = exe.run(feed={"x": [1, -1, 2]}, fetch_list=[slope, *static.gradients(slope, x)])
    np.testing.assert_allclose(got, [[1.5, 0, 6], [3, 0, 6]])


def test_a_mask_must_fit(exe):
    x, mask = static.data("x", [None, 2]), static.data("mask", [None], "bool")
    with pytest.raises(IndexError, match="does not fit axis 1"):
        x[:, [True, False, True]]
    with pytest.raises(ValueError, match=r"test_ordering.py:\d+"):
        exe.run(feed={"x": [[1, 2]] * 3, "mask": [True, False]}, fetch_list=[x[mask]])


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_unique(exe, axis):
    fetches = paddle.unique(static.data("x", [None, 3], "int64"), True, True, True, axis)
    for x in (TIED, TIED[:1], TIED[:7]):
        got = exe.run(feed={"x": x}, fetch_list=fetches)
        values, *others = np.unique(x, True, True, True, axis)
        for each, expected in zip(got, [values, *map(np.ravel, others)], strict=True):
            np.testing.assert_array_equal(each, expected, strict=True)


def test_unique_floats(exe):
    y = static.data("x", [None]).unique()
    (got,) = exe.run(feed={"x": [np.nan, 0.0, 2, -0.0, np.nan]}, fetch_list=[y])
    np.testing.assert_array_equal(got, [0, 2, np.nan, np.nan])
    assert exe.run(feed={"x": []}, fetch_list=[y])[0].shape == (0,)


def test_sizes_from_fed_tensors_compile_once(compilations, exe):
    x, size = static.data("x", [2, 6]), static.data("size", [2], "int32")
    rows, columns = size[0], size[1]
    fetches = [
        paddle.full(size, 7.0),
        paddle.ones_like(paddle.rand([rows, 3]) + paddle.uniform([rows, 1])),
        paddle.expand(x[:1, :1], size),
        paddle.reshape(x, [rows, -1]),
        paddle.slice(x, [0, 1], [0, -columns], [rows - 1, 100]),
        paddle.tile(x, size),
        paddle.arange(columns),
    ]
    array = np.arange(12, dtype="float32").reshape(2, 6)
    for m, n in (2, 3), (4, 1), (1, 9), (6, 2):
        expected = [
            np.full((m, n), 7),
            np.ones((m, 3)),
            np.zeros((m, n)),
            array.reshape(m, -1),
            array[: m - 1, -n:],
            np.tile(array, (m, n)),
            np.arange(n),
        ]
        got = exe.run(feed={"x": array, "size": [m, n]}, fetch_list=fetches)
        assert [each.tolist() for each in got] == [each.tolist() for each in expected]
    assert compilations() == 1
    with pytest.raises(ValueError, match=r"test_ordering.py:\d+"):
        exe.run(feed={"x": array, "size": [5, 1]}, fetch_list=fetches)
