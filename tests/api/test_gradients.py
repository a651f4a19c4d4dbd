"""`gradients` and `append_backward` against closed forms."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import static
from irgrad.nn import functional as F
from irgrad.static import gradients

V = np.array([-1.3, 0.4, 0.9])


@pytest.fixture
def x():
    tensor = static.data("x", [None], "float64")
    tensor.stop_gradient = False
    return tensor


def seeded(x):
    return gradients([x * x, x.sin()], x, [x.detach(), None])


def cut(x):
    factor = x.exp()
    return gradients(factor * x, x, no_grad_set=[factor.name])


def stopped_late(x):
    factor = x.exp()
    y = factor * x
    factor.stop_gradient = True
    return gradients(y, x)


def stopped_copy(x):
    copy = x.astype("float64")
    copy.stop_gradient = True
    return gradients(copy * x, x)


def fourth_order(x):
    y = (2 * x).sin()
    for _ in range(4):
        (y,) = gradients(y, x)
    return [y]


def inner_value(x):
    hidden = 3 * x
    return gradients(hidden * hidden + x, hidden)


def by_the_seed(x):
    seed = paddle.ones_like(x)
    seed.stop_gradient = False
    return gradients(gradients(x * x, x, seed), seed)


def before_assignment(x):
    hidden = 2 * x
    y = hidden * hidden
    paddle.assign(paddle.zeros_like(x), hidden)
    return gradients(y + hidden, x)


def latest_version(x):
    hidden = 2 * x
    paddle.assign(hidden + 1, hidden)
    y = hidden * hidden
    paddle.assign(hidden + 5, hidden)
    return gradients(y, hidden)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (seeded, 2 * V * V + np.cos(V)),
        (cut, np.exp(V)),
        (stopped_late, np.exp(V)),
        (stopped_copy, V),
        (fourth_order, 16 * np.sin(2 * V)),
        (inner_value, 6 * V),
        (by_the_seed, 2 * V),
        (before_assignment, 8 * V),
        (latest_version, 2 * (2 * V + 1)),
        (lambda x: gradients(x.floor() + x.sign(), x), np.zeros(3)),
        (lambda x: gradients(x[[2, 2, 0]], x), [1, 0, 2]),
        (lambda x: gradients(x.clip(-1, 0.9), x), [0, 1, 1]),
        (lambda x: gradients(x.logsumexp(), x), np.exp(V) / np.exp(V).sum()),
    ],
)
def test_gradient(exe, x, build, expected):
    (got,) = exe.run(feed={"x": V}, fetch_list=build(x))
    np.testing.assert_allclose(got, expected)


def test_input_with_no_path_gives_none(x, parameter):
    fixed, count = static.data("fixed", [3], "float64"), static.data("count", [], "int64")
    count.stop_gradient = False
    unused, hidden = parameter(V), x * 2
    y = fixed * count + hidden.detach() + (hidden > 0).astype("float64")
    y.stop_gradient = False
    assert gradients(y, [x, fixed, count, unused]) == [None] * 4


def test_stop_gradient_follows_the_operands(x):
    fixed = static.data("fixed", [3], "float64")
    flowing = [x + fixed, x.sum(), paddle.concat([fixed, x])]
    stopped = [fixed * 2, x > 0, x.detach(), paddle.zeros_like(x), x.argmax()]
    assert [each.stop_gradient for each in flowing + stopped] == [False] * 3 + [True] * 5


def test_append_backward_names_each_gradient(exe, start, x, parameter):
    hidden = paddle.tanh(x * parameter(V, "w"), name="hidden")
    pairs = static.append_backward(hidden * hidden)
    assert [(p.name, g.name) for p, g in pairs] == [("w", static.grad_var_name("w"))]
    start()
    got = exe.run(feed={"x": V}, fetch_list=["hidden@GRAD", "x@GRAD", "w@GRAD"])
    slope = 2 * np.tanh(V * V) * (1 - np.tanh(V * V) ** 2) * V
    np.testing.assert_allclose(got, [2 * np.tanh(V * V), slope, slope])


def test_gradients_go_to_the_targets_program(exe, main):
    with static.program_guard(other := static.Program()):
        x = paddle.to_tensor(3.0, stop_gradient=False)
        y = x * x
    assert exe.run(other, fetch_list=gradients(y, x)) == [6]
    assert not main.global_block().ops


def test_gradient_penalty_agrees_with_differences(exe):
    rng = np.random.default_rng(0)
    feed = {"image": rng.normal(size=(2, 1, 6, 6)), "w": rng.normal(size=(3, 1, 3, 3))}
    image, w = (static.data(name, array.shape, "float64") for name, array in feed.items())
    image.stop_gradient = w.stop_gradient = False
    features = F.avg_pool2d(F.max_pool2d(F.conv2d(image, w, padding=1).tanh(), 2), 3)
    loss = F.cross_entropy(features.flatten(1), paddle.to_tensor([2, 0]))
    penalty = gradients(loss, image)[0].square().sum()
    (slope,) = exe.run(feed=feed, fetch_list=gradients(penalty, w))
    step = 1e-6 * rng.normal(size=w.shape)
    up, down = (exe.run(None, feed | {"w": feed["w"] + s}, [penalty])[0] for s in (step, -step))
    np.testing.assert_allclose((slope * step).sum(), (up - down) / 2, rtol=1e-6)


def test_an_unused_piece_of_a_split_gives_zeros(exe, x):
    first, _, last = paddle.split(x, 3)
    assert exe.run(feed={"x": V}, fetch_list=gradients(first + 2 * last, x))[0].tolist() == [
        1,
        0,
        2,
    ]


def test_parameters_are_excluded_by_name(x, parameter):
    a, b = parameter(V, "a"), parameter(V, "b")
    loss = a * b * x
    assert [each is None for each in gradients(loss, [a, b], no_grad_set=["a"])] == [True, False]
    assert [p.name for p, _ in static.append_backward(loss, no_grad_set=["b"])] == ["a"]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: gradients(x.name, x),
        lambda x: gradients(x, [x.name]),
        lambda x: gradients(x, x, x.name),
        lambda x: gradients(x, x, no_grad_set=x),
    ],
)
def test_names_and_bare_values_are_refused(x, call):
    with pytest.raises(TypeError, match="Tensors"):
        call(x)


def test_an_inner_value_again_after_a_training_step(exe, start, x, parameter):
    hidden = x * parameter(V)
    paddle.optimizer.SGD(0.5).minimize((hidden * hidden).sum())
    start()
    fetches = [*gradients(hidden[0] ** 3, hidden), *gradients(hidden.exp(), hidden)]
    got = exe.run(feed={"x": V}, fetch_list=fetches)
    np.testing.assert_allclose(got, [[3 * V[0] ** 4, 0, 0], np.exp(V * V)])


def test_a_jacobian_one_row_per_run(exe, x):
    row = gradients(x * x.sum(), x, static.data("seed", [None], "float64"))
    rows = [exe.run(feed={"x": V, "seed": seed}, fetch_list=row)[0] for seed in np.eye(3)]
    np.testing.assert_allclose(rows, V[:, None] + V.sum() * np.eye(3))


def test_a_gauss_newton_product(exe, x):
    y, direction = x * x.sum(), paddle.to_tensor(V[::-1].copy())
    seed = paddle.assign(y.detach())
    seed.stop_gradient = False
    pushed = gradients(gradients(y, x, seed), seed, direction)
    jacobian = V[:, None] + V.sum() * np.eye(3)
    (got,) = exe.run(feed={"x": V}, fetch_list=gradients(y, x, pushed))
    np.testing.assert_allclose(got, jacobian.T @ jacobian @ V[::-1])


def test_through_weight_gradients_and_an_unrolled_step(parameter):
    def matching_and_unrolled(x):
        w = parameter(np.outer(V, V[:2]))

        def loss(w):
            return F.cross_entropy((x @ w)[None], paddle.to_tensor([1]))

        (slope,) = gradients(loss(w), w)
        return slope.square().sum(), loss(w - 0.1 * slope)

    assert paddle.autograd.gradcheck(matching_and_unrolled, V)
