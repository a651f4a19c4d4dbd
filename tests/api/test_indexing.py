"""`x[index]` and `setitem`, against NumPy."""

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import irgrad as paddle
from irgrad import static
from irgrad.tensor import indexing

CUBE = np.arange(60.0).reshape(3, 4, 5)


@st.composite
def indices(draw, shape):
    """An index of any kind that NumPy accepts for `shape`."""
    count = draw(st.integers(0, 3))
    parts, axis = [], 0
    kinds = ["slice", "ints", "ints", "int", "mask", "new", "true", "ellipsis"]
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=5)):
        if kind in ("new", "true"):
            parts.append(None if kind == "new" else count != 0)
        elif kind == "ellipsis" and not any(part is ... for part in parts):
            parts.append(...)
            axis = draw(st.integers(axis, len(shape)))
        elif axis == len(shape):
            continue
        elif kind == "mask":
            covered = shape[axis : axis + draw(st.integers(1, 2))]
            size = np.prod(covered)
            order = np.array(draw(st.permutations(range(size))))
            parts.append(order.reshape(covered) < (count if count <= size else 1))
            axis += len(covered)
        else:
            numbers = st.integers(-shape[axis], shape[axis] - 1)
            sizes = st.sampled_from([(count,), (count,), (2, count), (2, 1), (1,), ()])
            choices = {"int": numbers, "ints": arrays.arrays(np.int64, sizes, elements=numbers)}
            parts.append(draw(choices.get(kind, st.slices(shape[axis]))))
            axis += 1
    if any(part is ... for part in parts):
        parts += [slice(None)] * (len(shape) - axis)
    return tuple(parts)


def ints_first(array, index):
    """A view of `array` at the single integers of `index`, and the rest of the index."""
    basic, rest = [], []
    used = sum(np.ndim(p) if np.asarray(p).dtype == bool else p is not None for p in index)
    for part in index:
        if part is ...:
            basic += (whole := [slice(None)] * (array.ndim - used + 1))
            rest += whole
        elif np.ndim(part) == 0 and np.asarray(part).dtype.kind == "i":
            basic.append(int(part))
        else:
            is_mask = np.asarray(part).dtype == bool
            basic += [slice(None)] * (np.ndim(part) if is_mask else part is not None)
            rest.append(part)
    return array[(*basic, ...)], (*rest, ...)


@st.composite
def cases(draw):
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, max_side=4))
    dtype = draw(st.sampled_from(["float64", "float32", "int32", "bool"]))
    x = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    index = draw(indices(shape))
    view, rest = ints_first(x, index)
    target = view[rest].shape
    kept = target[draw(st.integers(0, len(target))) :]
    value_shape = [draw(st.sampled_from([size, size, 1])) for size in kept]
    value = (-np.arange(np.prod(value_shape))).reshape(value_shape).astype(dtype)
    return x, index, value, draw(st.booleans()), draw(st.booleans())


@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(cases())
@example((CUBE, np.s_[0, :, np.array([1, 2])], np.ones((4, 2)), False, False))
def test_indexing_is_that_of_numpy(case):
    array, index, value, feeds_index, is_open = case
    feed = {}
    paddle.enable_static()

    def fed(given, is_open=False):
        feed[name := f"input{len(feed)}"] = given
        return static.data(name, [None] * given.ndim if is_open else given.shape, given.dtype)

    with static.program_guard(program := static.Program()):
        x = fed(array, is_open)
        parts = tuple(fed(p) if feeds_index and isinstance(p, np.ndarray) else p for p in index)
        results = [x[parts], static.setitem(x, parts, fed(value))]
    taken, assigned = static.Executor().run(program, feed, results)
    view, rest = ints_first(expected := array.copy(), index)
    np.testing.assert_array_equal(taken, view[rest], strict=True)
    view[rest] = value
    np.testing.assert_array_equal(assigned, expected, strict=True)

    paddle.disable_static()
    x = paddle.to_tensor(array)
    parts = tuple(
        paddle.to_tensor(p) if feeds_index and isinstance(p, np.ndarray) else p for p in index
    )
    np.testing.assert_array_equal(x[parts].numpy(), taken, strict=True)
    x[parts] = paddle.to_tensor(value)
    np.testing.assert_array_equal(x.numpy(), expected, strict=True)


@pytest.mark.parametrize(
    "index",
    [
        np.s_[1:, ::-2],
        np.s_[[2, 0, 2], :, [1, 4, 1]],
        np.s_[1, CUBE[0] % 3 == 0],
        np.s_[..., None, -1],
    ],
)
def test_setitem_has_gradients_of_any_order(index, exe):
    value = np.random.default_rng(0).normal(size=CUBE[index].shape)
    x, v = static.data("x", CUBE.shape, "float64"), static.data("v", value.shape, "float64")
    x.stop_gradient = v.stop_gradient = False
    firsts = static.gradients((static.setitem(x, index, v) ** 3).sum(), [x, v])
    seconds = static.gradients(firsts[0].sum() + firsts[1].sum(), [x, v])
    got = exe.run(feed={"x": CUBE, "v": value}, fetch_list=[*firsts, *seconds])

    sources = np.full(CUBE.shape, -1)
    sources[index] = order = np.arange(value.size).reshape(value.shape)
    x_stays, v_stays = sources < 0, np.isin(order, sources)
    expected = (
        3 * CUBE**2 * x_stays,
        3 * value**2 * v_stays,
        6 * CUBE * x_stays,
        6 * value * v_stays,
    )
    for each, wanted in zip(got, expected, strict=True):
        np.testing.assert_allclose(each, wanted)


def test_slices_and_masks_are_assigned_without_a_scatter(main):
    x = static.data("x", [3, 4])
    assert static.setitem(static.setitem(x, np.s_[1:, ::2], 1), x > 0, 2).shape == x.shape
    assert "scatter" not in str(main)


def test_lists_may_hold_tensors(check):
    expected = CUBE.copy()
    expected[[2, 0], 1, 1] = [2, 7]
    check(lambda c, i: static.setitem(c, ([i, 0], 1, 1), [i, 7.0]), expected, CUBE, np.array(2))


def test_a_bad_index_does_not_pass_as_one_in_the_next_row(exe):
    x, columns = static.data("x", [3, 4]), static.data("columns", [1], "int64")
    feed = {"x": np.zeros((3, 4), "float32"), "columns": np.array([4])}
    for result in x[[0], columns], static.setitem(x, ([0], columns), 1):
        with pytest.raises(IndexError, match="index 4 is out of range"):
            exe.run(feed=feed, fetch_list=[result])


@pytest.mark.parametrize(
    ("index", "value", "error", "message"),
    [
        ([0, 3], 1, IndexError, "index 3 is out of range for axis 0"),
        (([0, 1], [0, 1, 2]), 1, ValueError, "do not broadcast together"),
        ([True, False], 1, IndexError, r"the mask bool\[2\] does not fit"),
        (1.5, 1, TypeError, "needs integers, booleans or slices, but gets float"),
        (0, [1, 2], ValueError, r"cannot broadcast shape \[2\] to \[4\]"),
        (0, "a", TypeError, "can assign a Tensor or numbers, but gets str"),
        (0, 300, TypeError, "int8 cannot hold 300"),
    ],
)
def test_bad_assignments_name_their_cause(index, value, error, message):
    with pytest.raises(error, match=message):
        static.setitem(paddle.zeros([3, 4], "int8"), index, value)


def test_a_changing_row_and_number_are_not_traced_again(monkeypatch):
    paddle.disable_static()
    traced, select = [], indexing.Selection
    monkeypatch.setattr(indexing, "Selection", lambda *args: traced.append(1) or select(*args))
    table, weights = paddle.zeros([20, 2]), paddle.to_tensor(np.ones(20), stop_gradient=False)
    with pytest.raises(IndexError, match=r"test_indexing\.py.*index 20 is out of range"):
        for row in range(-20, 21):
            table[row, 1:] = row / 2
            (weights[row] * table.sum().item()).backward()
    assert row == 20 and len(traced) < 15
    np.testing.assert_array_equal(table, np.outer(range(20), [0, 0.5]))
    sums = np.cumsum([*range(-20, 0), *[20] * 20]) / 2
    np.testing.assert_array_equal(weights.grad, sums[:20] + sums[20:])
