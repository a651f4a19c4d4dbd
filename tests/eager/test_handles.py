"""Making tensors, reading them, and writing to them and their views."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import irgrad as paddle
from irgrad import static


def variable(values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, "float32"),
        ([[1, 2]], "int64"),
        (True, "bool"),
        (np.float64(2), "float64"),
        (np.arange(6.0).reshape(2, 3).T, "float64"),
        (np.arange(3, dtype=">i4"), "int32"),
        ([], "float32"),
    ],
)
def test_to_tensor(data, dtype):
    assert_array_equal((paddle.to_tensor(data) * True).numpy(), np.array(data, dtype), strict=True)


def test_to_tensor_of_tensors():
    x = variable([1, 2])
    assert paddle.to_tensor(x).stop_gradient
    assert_array_equal(paddle.to_tensor([x, x * 2]), [[1.0, 2], [2, 4]], strict=True)


@pytest.mark.parametrize("data", ["text", [1, "a"], np.array([1j]), None, np.array([None])])
def test_to_tensor_refuses_other_data(data):
    with pytest.raises(TypeError):
        paddle.to_tensor(data)


def test_arrays_are_copied_both_ways():
    array = np.ones(3, "float32")
    x = paddle.to_tensor(array)
    pending = x + array
    array[:] = 5
    x.numpy()[:] = np.asarray(x)[:] = np.from_dlpack(x)[:] = 7
    assert (x.tolist(), pending.tolist()) == ([1, 1, 1], [2, 2, 2])


def test_python_conversions():
    x = paddle.to_tensor([[1.5, 2.0]])
    assert (float(x[0, 0]), int(x.sum()), bool(x.max() > 2), x.item(0, 1)) == (1.5, 3, False, 2)
    assert list(range(paddle.to_tensor(2))) == [0, 1]
    assert f"{x.sum():.2f} {x.sum()}" == "3.50 3.5"
    assert repr(x) == (
        "Tensor(shape=[1, 2], dtype=float32, place=Place(cpu), stop_gradient=True,\n"
        "       [[1.5, 2. ]])"
    )
    with pytest.raises(ValueError, match="one element"):
        bool(x)


def test_tensors_and_arrays_serve_as_options():
    x = paddle.arange(6).reshape(paddle.to_tensor([2, 3]))
    assert x.sum(paddle.to_tensor(1)).tolist() == [3, 12]
    assert x.transpose(np.array([1, 0])).shape == [3, 2]
    assert paddle.zeros([paddle.shape(x)[1], 2]).shape == [3, 2]
    assert x[:, : x.max() - 3].tolist() == [[0, 1], [3, 4]]


def test_equal_numbers_of_other_kinds_are_told_apart():
    x = paddle.to_tensor([1])
    assert [(x * n).dtype.name for n in (1, 1.0, True)] == ["int64", "float32", "int64"]
    assert [(1 / (x * zero)).item() for zero in (0.0, -0.0)] == [np.inf, -np.inf]


def test_the_default_dtype_applies_to_a_line_that_has_run():
    made = []
    for dtype in ("float64", "float32"):
        paddle.set_default_dtype(dtype)
        made.append(paddle.ones([1]).dtype.name)
    assert made == ["float64", "float32"]


def test_sizes_from_data():
    for values in ([1, -2, 3], [4, 5, 6], [-1, -1, -1], [0, 2, -1]):
        x = variable(values)
        kept = x[x > 0]
        (kept * kept).sum().backward()
        assert kept.shape == [sum(v > 0 for v in values)]
        assert x.grad.tolist() == [2 * max(v, 0) for v in values]


VIEWS = [
    (lambda x: x.T, lambda a: a.T),
    (lambda x: x[1:], lambda a: a[1:]),
    (lambda x: x[..., ::-2], lambda a: a[..., ::-2]),
    (lambda x: x.unsqueeze(0), lambda a: a[None]),
    (lambda x: x.detach(), lambda a: a[...]),
    (lambda x: x[None].unbind(0)[0], lambda a: a[...]),
    (lambda x: x.moveaxis(0, -1), lambda a: np.moveaxis(a, 0, -1)),
]
WRITES = [
    (lambda x, n: x.add_(n), lambda a, n: np.add(a, n, out=a)),
    (lambda x, n: x.fill_(n), lambda a, n: a.fill(n)),
    (lambda x, n: x.__setitem__(slice(1), n), lambda a, n: a.__setitem__(slice(1), n)),
]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.booleans()), max_size=12))
def test_views_and_writes_act_as_numpys(actions):
    arrays = [np.arange(12).reshape(3, 4)]
    tensors = [paddle.to_tensor(arrays[0])]
    for number, (target, action, reads) in enumerate(actions):
        x, array = tensors[target % len(tensors)], arrays[target % len(arrays)]
        ours, numpys = [*VIEWS, *WRITES][action]
        if action < len(VIEWS):
            tensors.append(ours(x))
            arrays.append(numpys(array))
        else:
            ours(x, number), numpys(array, number)
        if reads:
            assert_array_equal(x, array)
    for x, array in zip(tensors, arrays, strict=True):
        assert_array_equal(x, array)
    assert {x.inplace_version for x in tensors} == {sum(a >= len(VIEWS) for _, a, _ in actions)}


def test_gradients_follow_a_write_through_a_view():
    x, patch = variable([[1, 2], [3, 4]]), variable([5, 6])
    y = x * 2
    column = y[:, 1]
    y.reshape([4])[:2].multiply_(patch)
    (y.sum() + 10 * column.sum()).backward()
    assert x.grad.tolist() == [[10, 132], [2, 22]]
    assert patch.grad.tolist() == [2, 44]


def test_a_write_leaves_what_a_graph_saved():
    x = variable([0.5])
    y = paddle.tanh(x)
    z = y * y
    y.zero_()
    z.backward()
    assert_allclose(x.grad, 2 * np.tanh(0.5) * (1 - np.tanh(0.5) ** 2))


def test_a_leaf_changes_only_outside_the_graph():
    x = variable([1, 2])
    for write in (lambda: x.add_(1), lambda: x[:1].scale_(2), lambda: x.__setitem__(0, 1)):
        with pytest.raises(ValueError, match=r"test_handles.py:\d+.*no_grad"):
            write()
    with paddle.no_grad():
        x[0] = 3
    x.data.add_(1)
    assert (x.tolist(), x.is_leaf, x.stop_gradient) == ([4, 3], True, False)


def test_a_write_keeps_the_shape():
    x = paddle.ones([2])
    with pytest.raises(ValueError, match="cannot assign"):
        x.add_(paddle.ones([3, 2]))
    with pytest.raises(ValueError, match="needs float32"):
        x.set_value(np.ones(2))
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(duplicate):
    weight = paddle.nn.Linear(2, 2).weight
    twin, before = duplicate(weight), weight.numpy()
    weight.zero_()
    assert type(twin) is type(weight) and not twin.stop_gradient
    assert_array_equal(twin, before)


def test_arrays_and_control_flow_are_pythons_own():
    array = paddle.tensor.array_write(paddle.ones([2]), paddle.to_tensor([1]))
    assert paddle.tensor.array_length(array) == 2
    assert paddle.stack(array).tolist() == [[0, 0], [1, 1]]
    assert static.nn.cond(paddle.tensor.array_read(array, 1).sum() > 1, lambda: "yes") == "yes"
    (n,) = static.nn.while_loop(lambda n: n < 5, lambda n: n * 2, [paddle.ones([])])
    assert n.item() == 8
    last, sums = static.nn.scan(lambda s, x: (s + x, s + x), 0, paddle.arange(4), reverse=True)
    assert (last.item(), sums.tolist()) == (6, [6, 6, 5, 3])


def test_tensors_of_the_other_mode():
    constant, layer = paddle.to_tensor([2.0]), paddle.nn.Linear(1, 1)
    paddle.enable_static()
    with static.program_guard(program := static.Program()):
        y = (x := static.data("x", [1])) * constant
        with pytest.raises(TypeError, match="made in eager mode"):
            layer(x)
    paddle.disable_static()
    assert static.Executor().run(program, {"x": constant}, [y]) == [4]
    with pytest.raises(TypeError, match="belongs to a static program"):
        y + 1


def test_numpy_functions_take_tensors_and_operators_give_them():
    x = paddle.to_tensor([1.0, 4.0])
    assert_array_equal(np.sqrt(x), np.float32([1, 2]), strict=True)
    for mixed in (np.ones(2, "float32") * x, np.float32(1) * x, np.ones(2, "float32") < x):
        assert isinstance(mixed, paddle.Tensor)
    assert 4 in x and 2 not in x


def test_a_created_tensor_takes_the_shape_of_its_first_value():
    paddle.assign(paddle.ones([2, 1]), made := paddle.tensor.create_tensor("float32"))
    assert made.tolist() == [[1], [1]]


@pytest.mark.parametrize(("mode", "numpys"), [("reflect", "reflect"), ("circular", "wrap")])
def test_padding_may_be_wider_than_the_image(mode, numpys):
    array = np.arange(3.0).reshape(1, 1, 3)
    padded = paddle.nn.functional.pad(paddle.to_tensor(array), [7, 4], mode)
    assert_array_equal(padded, np.pad(array, [(0, 0), (0, 0), (7, 4)], numpys))


def test_a_parameter_is_not_replaced_by_accident():
    layer = paddle.nn.Linear(1, 1)
    with paddle.no_grad(), pytest.raises(TypeError, match="set_value"):
        layer.weight -= 1
    assert len(layer.parameters()) == 2
