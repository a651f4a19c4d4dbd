"""`vmap` against loops and closed forms."""

from collections import namedtuple

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn, static, vmap
from irgrad.nn import functional as F

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 4, 3))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (vmap(paddle.dot), (A * B).sum(1)),
        (vmap(paddle.dot, -1), (A * B).sum(0)),
        (vmap(paddle.matmul, (None, 0), 1), A @ B.T),
        (vmap(vmap(paddle.dot, (None, 0)), (0, None)), A @ B.T),
        (vmap(lambda a, b: b.sum(), (0, None)), np.full(4, B.sum())),
        (vmap(lambda a, b: b * 2, (0, None), None), B * 2),
        (vmap(lambda a, b: b[a.argmax()]), B[range(4), A.argmax(1)]),
        (lambda a, b: vmap(lambda row: row + a.sum(0))(a), A + A.sum(0)),
    ],
)
def test_against_numpy(check, function, expected):
    check(function, expected, A, B)


def test_containers_and_keywords(exe):
    Pair = namedtuple("Pair", "total parts")
    a, b = paddle.to_tensor(A), paddle.to_tensor(B)

    def function(given, power, *, scale):
        x, (y, z) = given["x"], given["rest"]
        return Pair(x.sum() * scale, {"y": y**power, "z": z})

    batched = vmap(function, ({"x": 0, "rest": [1, None]}, None), (0, {"y": -1, "z": None}))
    result = batched({"x": a, "rest": [b.t(), a]}, 2, scale=3)
    got = exe.run(fetch_list=[result.total, result.parts["y"], result.parts["z"]])
    for array, expected in zip(got, [A.sum(1) * 3, B.T**2, A], strict=True):
        np.testing.assert_allclose(array, expected, strict=True)


@pytest.mark.parametrize("batch", [3, None])
def test_per_sample_gradients_of_a_layer(exe, start, batch):
    layers = nn.Conv2D(2, 4, 3), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten(), nn.Linear(16, 5)
    network = nn.Sequential(*layers)

    def gradients(image, label):
        loss = F.cross_entropy(network(image[None]), label[None])
        return static.gradients(loss, network.parameters())

    each = vmap(gradients)(static.data("x", [batch, 2, 6, 6]), static.data("y", [batch], "int64"))
    one = gradients(static.data("image", [2, 6, 6]), static.data("label", [], "int64"))
    start()
    x, y = RNG.normal(size=(3, 2, 6, 6)).astype("float32"), np.array([4, 0, 2])
    got = exe.run(feed={"x": x, "y": y}, fetch_list=each)
    for at in range(3):
        expected = exe.run(feed={"image": x[at], "label": y[at, ...]}, fetch_list=one)
        for gradient, single in zip(got, expected, strict=True):
            np.testing.assert_allclose(gradient[at], single, 1e-4, 1e-6)


def test_trains_a_parameter_that_the_function_creates(exe, start, parameter):
    loss = vmap(lambda row: (row * parameter(np.ones(3), "w")).sum())(paddle.to_tensor(A)).sum()
    paddle.optimizer.SGD(1.0).minimize(loss)
    start()
    np.testing.assert_allclose(exe.run(fetch_list=["w"])[0], 1 - A.sum(0))


def test_a_flag_set_inside_still_stops_the_gradient(exe):
    def function(row):
        factor = row.exp()
        factor.stop_gradient = True
        return factor * row

    x = paddle.to_tensor(A, stop_gradient=False)
    np.testing.assert_allclose(
        exe.run(fetch_list=static.gradients(vmap(function)(x), x))[0], np.exp(A)
    )


def test_each_example_makes_its_own_draws(exe):
    def noise(row):
        return paddle.rand([2])

    x = paddle.zeros([3, 4])
    fetches = [vmap(vmap(noise))(x), vmap(noise)(x), vmap(noise, randomness="same")(x)]
    first, second = (exe.run(fetch_list=fetches) for _ in range(2))
    assert len(np.unique(np.concatenate([*first[:2], *second[:2]], None))) == 2 * (24 + 6)
    assert len(np.unique(first[2])) == 2


def test_nothing_of_one_example_stays_in_the_program(main):
    leaked = []
    vmap(lambda row: leaked.append(row.exp()) or leaked[0])(static.data("x", [4, 3]))
    assert [op.name() for op in main.global_block().ops] == ["core.data", "core.exp"]
    with pytest.raises(ValueError, match="belongs to another program"):
        leaked[0] + 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: vmap(paddle.add)(x, x.t()), ValueError, "batches of one size, but gets 4 and 3"),
        (lambda x: vmap(paddle.exp, 2)(x), ValueError, "in_axes needs None or an axis"),
        (lambda x: vmap(paddle.exp, 0, 2)(x), ValueError, "out_axes needs None or an axis"),
        (lambda x: vmap(paddle.exp, None)(x), ValueError, "an argument with a batch axis"),
        (lambda x: vmap(paddle.exp, (0, 0))(x), ValueError, "does not match .Tensor."),
        (lambda x: vmap(paddle.exp, 0, None)(x), ValueError, "differs between examples"),
        (lambda x: vmap(paddle.exp)(A), TypeError, "only Tensors, but gets ndarray"),
        (lambda x: vmap(lambda row: 1)(x), TypeError, "only Tensors, but gets int"),
        (lambda x: vmap(paddle.exp, randomness="own"), ValueError, "randomness must be one of"),
        (
            lambda x: vmap(lambda row: paddle.ones([row.argmax()]))(x),
            ValueError,
            r"test_vmap.py:\d+:\d+: .*a size or an offset differs between the examples",
        ),
        (
            lambda x: vmap(lambda row, total: paddle.assign(row, total), (0, None))(x, x[0]),
            ValueError,
            "cannot assign .* a value that differs",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(static.data("x", [4, 3]))


def test_open_batches_must_agree_when_fed(exe):
    results = vmap(lambda a, b: (a, b))(static.data("a", [None]), static.data("b", [None]))
    with pytest.raises(ValueError, match="shape"):
        exe.run(feed={"a": np.ones(2, "float32"), "b": np.ones(1, "float32")}, fetch_list=[results])


def halve_until_small(x):
    def halve(x, count):
        return static.nn.cond(x > 4, lambda: x.sqrt(), lambda: x / 2), count + 1

    return static.nn.while_loop(lambda x, count: x > 1, halve, [x, paddle.zeros_like(x)])


def slope(function):
    def derivative(x):
        x.stop_gradient = False
        return static.gradients(function(x), x)[0]

    return derivative


def root(x):
    return halve_until_small(x)[0]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (vmap(lambda x: halve_until_small(x)[1]), [0.0, 2, 3]),
        (vmap(slope(root)), [1, 1 / 4, 1 / 24]),
        (slope(vmap(root)), [1, 1 / 4, 1 / 24]),
        (vmap(slope(slope(root))), [0, 0, -1 / 432]),
        (slope(slope(vmap(root))), [0, 0, -1 / 432]),
        (slope(vmap(slope(root))), [0, 0, -1 / 432]),
    ],
)
def test_with_control_flow_and_gradients(check, function, expected):
    check(function, expected, [-1.0, 3.0, 9.0])


def test_inside_a_loop_with_its_own_draws(exe):
    def step(trip, total):
        return trip + 1, paddle.concat([total[3:], vmap(lambda x: x + paddle.rand([]))(zeros)])

    zeros = paddle.zeros([3])
    _, total = static.nn.while_loop(
        lambda trip, _: trip < 2, step, [paddle.zeros([]), paddle.zeros([6])]
    )
    assert len(np.unique(exe.run(fetch_list=[total]))) == 6


def test_dropout_differs_between_examples_and_stops_in_a_test_clone(exe, main):
    y = vmap(nn.Dropout(0.5))(paddle.ones([2, 64]))
    first, second = exe.run(fetch_list=[y])[0]
    assert (first != second).any()
    assert (exe.run(main.clone(for_test=True), fetch_list=[y])[0] == 1).all()


def test_batch_norm_may_read_its_statistics_but_not_write_them(exe, start):
    norm, x = nn.BatchNorm1D(3), paddle.to_tensor(A.reshape(2, 2, 3), "float32")
    norm.eval()
    y = vmap(norm)(x)
    start()
    np.testing.assert_allclose(exe.run(fetch_list=[y])[0], A.reshape(2, 2, 3), 1e-4)
    norm.train()
    with pytest.raises(ValueError, match="cannot assign"):
        vmap(norm)(x)
