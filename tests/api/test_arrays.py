"""Tensor arrays."""

import numpy as np
import pytest
from control_flow_tools import HERE, count, fed, slope

import irgrad as paddle
from irgrad import ir, static
from irgrad.dialects.control import LoopOp
from irgrad.dialects.extents import data_symbols
from irgrad.dialects.kernel import LaunchOp
from irgrad.static.nn import cond, while_loop
from irgrad.tensor import array_length, array_read, array_write, create_array

X = np.array([[0.3, -0.8, 1.1], [0.5, 0.2, -0.4]])
close = np.testing.assert_allclose


def test_a_counter_is_incremented_in_place(exe):
    x, i = fed("x", [2, 3]), count()
    array = array_write(x, i)
    array_write(x * x, paddle.increment(i), array)
    early = array_read(array, i)
    array_write(x**3, i, array)
    y = early + array_read(array, i) * array_read(array, 0)
    (first,) = static.gradients(y, x)
    got = exe.run(None, {"x": X}, [y, first, *static.gradients(first, x), array_length(array)])
    close(got[:3], [X**2 + X**4, 2 * X + 4 * X**3, 2 + 12 * X**2])
    np.testing.assert_array_equal(got[3], np.array([2]), strict=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_entries_are_joined(exe, axis):
    x, entries = fed("x", [None, 3]), [X, X * 2, X * 0, X + 1]
    array = array_write(x + 1, 3, create_array("float64", [x, x * 2]))
    got = exe.run(None, {"x": X}, [paddle.concat(array, axis), paddle.stack(array, axis)])
    close(got[0], np.concatenate(entries, axis), strict=True)
    close(got[1], np.stack(entries, axis), strict=True)


def recurrence(x, n):
    """Each entry is computed from the one before, and the loop's own state is only a counter."""
    array = array_write(x, 0)

    def step(i):
        array_write(paddle.sin(array_read(array, i)) * x, i + 1, array)
        return i + 1

    while_loop(lambda i: i < n, step, [count()])
    return paddle.stack(array)


@pytest.mark.parametrize("shape", [[2, 3], [None, 3], [None, None]])
def test_a_loop_reads_and_writes_with_two_derivatives(exe, shape):
    x = fed("x", shape)
    rows = recurrence(x, fed("n", [1], "int64"))
    (first,) = static.gradients(rows, x)
    fetches = [rows, first, *static.gradients(first, x)]
    for trips, values in ((3, X), (0, X), (2, X[: shape[0] or 1])):

        def expected(x, trips=trips):
            return np.array([y := x, *(y := np.sin(y) * x for _ in range(trips))])

        got = exe.run(None, {"x": values, "n": [trips]}, fetches)
        low, middle, high = (expected(values + h).sum(0) for h in (-1e-4, 0, 1e-4))
        close(got[0], expected(values))
        close(got[1], slope(lambda x: expected(x).sum(), values), 1e-6)
        close(got[2], (low - 2 * middle + high) / 1e-8, atol=1e-6)


def two_writes_a_trip(x, n):
    def step(i, y, array):
        return i + 1, paddle.sin(y), array_write(y * y, 2 * i + 1, array_write(y, 2 * i, array))

    state = [count(), x, create_array("float64")]
    return paddle.stack(while_loop(lambda i, *_: i < n, step, state)[2])


@pytest.mark.parametrize("fill", [recurrence, two_writes_a_trip])
@pytest.mark.parametrize("shape", [[2, 3], [None, 3]])
def test_a_loop_never_copies_or_visits_the_whole_array(main, shape, fill):
    x = fed("x", shape)
    fetches = static.gradients(fill(x, fed("n", [1], "int64")), x)
    for op in ir.parse(str(main.to_module(fetches))).apply("lower").op.walk():
        if isinstance(op, LaunchOp) and isinstance(op.parent_op(), LoopOp):
            assert not data_symbols(*op.attrs["space"])
            assert not op.attrs["inherits"] or op.attrs["places"][0].startswith("state")


def test_an_empty_array_learns_its_type_inside_a_loop(exe):
    x, n, empty = fed("x", [None, 3]), fed("n", [1], "int64"), create_array("float64")

    def step(y, array):
        return y * x, array_write(y, array_length(array), array)

    _, array = while_loop(lambda _, array: array_length(array) < n, step, [x, empty])
    joined = paddle.concat(array)
    fetches = [joined, array_length(empty), *static.gradients(joined, x)]
    got = exe.run(None, {"x": X, "n": [3]}, fetches)
    close(got[0], np.concatenate([X, X**2, X**3]))
    close(got[2], 1 + 2 * X + 3 * X**2)
    none = exe.run(None, {"x": X, "n": [0]}, fetches)
    assert got[1] == 3 and none[1] == 0 and none[0].shape == (0, 3)
    close(none[2], 0 * X)


def test_arrays_pass_through_branches_and_start_anew_on_each_trip(exe):
    x, kept = fed("x", [2, 3]), create_array("float64")

    def step(i):
        own = create_array("float64")
        while_loop(lambda j: j <= i, lambda j: array_length(array_write(x, j, own)), [count()])
        chosen = cond(i % 2 == 0, lambda: own, lambda: create_array("float64", [x * x]))
        total = paddle.stack(chosen).sum(0)
        cond(i != 2, lambda: array_write(total, array_length(kept), kept), lambda: kept)
        return i - 1

    while_loop(lambda i: i >= 0, step, [count(4)])
    rows = paddle.stack(kept)
    got = exe.run(None, {"x": X}, [rows, *static.gradients(rows, x)])
    close(got[0], [5 * X, X * X, X * X, X])
    close(got[1], 6 + 4 * X)


def test_arrays_in_a_state_may_trade_places(exe):
    a, b = create_array("int64", [count(1)]), create_array("int64", [count(2), count(3)])
    _, a, b = while_loop(lambda i, *_: i < 3, lambda i, a, b: (i + 1, b, a), [count(), a, b])
    got = exe.run(fetch_list=[paddle.concat(a), paddle.concat(b)])
    assert [each.tolist() for each in got] == [[2, 3], [1]]


@pytest.mark.parametrize("written, index", [(2, 2), (2, -1), (0, 0)])
def test_a_read_past_the_end_names_its_line(exe, written, index):
    n, i, array = fed("n", [1], "int64"), fed("i", [1], "int64"), create_array("int64")
    while_loop(
        lambda at, _: at < n, lambda at, a: (at + 1, array_write(at, at, a)), [count(), array]
    )
    with pytest.raises(IndexError, match=f"{HERE}index {index} is out of range"):
        exe.run(None, {"n": [written], "i": [index]}, [array_read(array, i)])


def test_a_write_at_a_negative_index_names_its_line(exe):
    with pytest.raises(IndexError, match=f"{HERE}index -1 is out of range"):
        exe.run(fetch_list=[paddle.stack(array_write(count(), -1))])


@pytest.mark.parametrize("second", [X[:1], X.T, np.ones((3, 3))])
def test_entries_of_different_open_sizes_are_never_padded(exe, second):
    array = create_array("float64", [fed("a", [None, None]), fed("b", [None, None])])
    with pytest.raises(ValueError, match=HERE):
        exe.run(None, {"a": X, "b": second}, [paddle.stack(array)])


@pytest.mark.parametrize(
    "build, error, message",
    [
        (lambda x: array_write(x[0], 1, array_write(x, 0)), ValueError, "have one shape"),
        (lambda x: array_write(x, 0, create_array("int64")), TypeError, "holds int64"),
        (lambda x: array_write(x, x.sum()), TypeError, "needs integers"),
        (lambda x: array_read(create_array("int64"), 0), IndexError, "ahead of any array_write"),
        (lambda x: paddle.concat(array_write(x.sum(), 0)), ValueError, "use stack"),
    ],
)
def test_bad_use_names_its_line(build, error, message):
    with pytest.raises(error, match=f"{HERE}{message}"):
        build(fed("x", [2, 3]))
