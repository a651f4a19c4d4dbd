"""Jacobians, their products and `gradcheck`."""

import math

import numpy as np
import pytest

import irgrad as paddle
from irgrad import static
from irgrad.autograd import gradcheck, hessian, jacobian, jvp, vjp

RNG = np.random.default_rng(0)
X, W, ROWS = RNG.normal(size=3), RNG.normal(size=(3, 5)), RNG.normal(size=(4, 3))


def free(function):
    """`function`, on inputs that gradients reach."""

    def call(*inputs):
        for x in inputs:
            x.stop_gradient = False
        return function(*inputs)

    return call


def layer(x, w):
    return (x @ w).tanh()


def slopes(x, w):
    return (1 - np.tanh(x @ w) ** 2)[..., None] * w.T


@pytest.mark.parametrize("width", [2, 5], ids=["wide", "tall"])
def test_jacobian(check, width):
    w = W[:, :width]
    check(free(lambda x, w: jacobian(layer(x, w), x)[:]), slopes(X, w), X, w)


@pytest.mark.parametrize("width", [2, 5], ids=["wide", "tall"])
def test_jacobian_of_each_row(check, width):
    w = W[:, :width]
    check(free(lambda x, w: jacobian(layer(x, w), x, batch_axis=0)), slopes(ROWS, w), ROWS, w)


@pytest.mark.parametrize(
    ("function", "expected", "given"),
    [
        (lambda x: jacobian((x * x).sum(), x), 2 * X, X),
        (lambda x: jacobian(x * paddle.to_tensor(X), x), X, 2.0),
        (lambda x: jacobian(x.exp(), x), np.diag(np.exp(ROWS).ravel()), ROWS),
        (lambda x: jacobian(x, x)[1], [0.0, 1, 0], X),
        (lambda x: jacobian(x.floor(), x), np.zeros((3, 3)), X),
        (lambda x: jacobian(x.detach() * x, x), np.diag(X), X),
        (lambda x: hessian((x**3).sum(), x), np.diag(6 * X), X),
        (lambda x: hessian(x.sin(), x), -np.sin(2.0), 2.0),
        (lambda x: hessian((x**3).sum(1), x, 0), 6 * ROWS[:, None] * np.eye(3), ROWS),
        (lambda x: static.gradients(jacobian(x**3, x).sum(), x)[0], 6 * X, X),
        (paddle.vmap(lambda x: hessian((x**3).sum(), x).sum()), 6 * ROWS.sum(1), ROWS),
        (lambda x: vjp(paddle.multiply, [x, x], x)[1][1], X * X, X),
        (lambda x: vjp(lambda y: y * x, x)[1], X, X),
        (lambda x: jvp(paddle.multiply, [x, x], [x, x * 2])[1], 3 * X * X, X),
        (lambda x: jvp(lambda y: (y.sum(), y.exp()), x)[1][1], np.exp(X), X),
        (lambda x: jvp(lambda y: vjp(paddle.sin, y)[1], x, x)[1], -np.sin(X) * X, X),
    ],
)
def test_closed_forms(check, function, expected, given):
    check(free(function), expected, given)


def test_through_a_loop_and_inside_a_branch(check):
    def cubed(x):
        return static.nn.while_loop(
            lambda k, y: k < 2, lambda k, y: (k + 1, y * x), [paddle.zeros([]), x]
        )[1]

    def function(x):
        return static.nn.cond(
            x.sum() < 99, lambda: hessian(cubed(x).sum(), x), lambda: jacobian(x, x)
        )

    check(free(function), np.diag(6 * X), X)


def test_a_hand_written_gradient_is_taken_as_it_is(check):
    def function(x):
        return jacobian(static.nn.static_pylayer(lambda x: x * 2, [x], lambda g: g.clip(0, 0.5)), x)

    check(free(function), np.eye(3) / 2, X)


def test_blocks_of_several_tensors(exe):
    x, y = (paddle.to_tensor(array, stop_gradient=False) for array in (X, X[:2]))
    z = x * y.sum()
    (_, by_y), (by_x, unreached) = jacobian([z, x * x], [x, y])
    (_, mixed), (_, in_y) = hessian((z * x).sum(), (x, y))
    got = exe.run(fetch_list=[by_y, by_x, unreached, mixed, in_y])
    ones = np.ones(2)
    expected = (
        np.outer(X, ones),
        np.diag(2 * X),
        np.zeros((3, 2)),
        np.outer(2 * X, ones),
        0 * np.eye(2),
    )
    for array, wanted in zip(got, expected, strict=True):
        np.testing.assert_allclose(array, wanted, strict=True)


@pytest.mark.parametrize(("width", "has_reverse_pass"), [(2, True), (5, False)])
def test_the_mode_with_fewer_sweeps_is_used(main, width, has_reverse_pass):
    x = paddle.to_tensor(X, stop_gradient=False)
    jacobian(x[[0, 1, 2, 0, 1][:width]], x)
    assert ("core.scatter_add" in str(main)) == has_reverse_pass


@pytest.mark.parametrize("function", [vjp, jvp])
def test_products_need_no_flag_and_keep_inner_ones(exe, function):
    def partly_stopped(x):
        factor = x.exp()
        factor.stop_gradient = True
        return factor * x

    value, product = exe.run(fetch_list=function(partly_stopped, paddle.to_tensor(X)))
    np.testing.assert_allclose([value, product], [np.exp(X) * X, np.exp(X)])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jacobian(x, x.detach()), ValueError, "set stop_gradient = False"),
        (lambda x: jacobian(x.argmax(), x), TypeError, "needs floats"),
        (lambda x: jacobian(x, x, 1), ValueError, "batch_axis must be one of"),
        (lambda x: jacobian(x[:2], x, 0), ValueError, "needs one batch size"),
        (lambda x: jacobian("y", x), TypeError, "ys must be given as Tensors"),
        (lambda x: hessian(x, x), ValueError, "needs one number"),
        (lambda x: vjp(paddle.exp, x, [x, x]), ValueError, "needs 1 tensors as v"),
        (lambda x: jvp(paddle.exp, x, x[:2]), ValueError, r"float64\[2\]"),
        (lambda x: gradcheck(paddle.exp, X, order=0), ValueError, "must be positive"),
        (lambda x: gradcheck(paddle.argmax, X), ValueError, "needs a float"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(paddle.to_tensor(X, stop_gradient=False))


def test_gradcheck_to_the_third_order(main):
    assert gradcheck(lambda x, w, at: (layer(x, w)[at], x.sum()), [X, W[:, :2], 1], order=3)
    assert not main.global_block().ops


def test_gradcheck_with_parameters_and_draws(start, parameter):
    outer = parameter(X)
    start()
    paddle.disable_static()
    assert gradcheck(lambda x: (x * outer * parameter(X) * paddle.rand([3], "float64")).sin(), X, 2)
    assert paddle.in_dynamic_mode()


def test_gradcheck_finds_the_first_wrong_order():
    def right_only_once(x):
        return (x * x).detach() + 2 * x.detach() * (x - x.detach())

    assert gradcheck(right_only_once, X)
    assert not gradcheck(right_only_once, X, order=2, raise_exception=False)
    assert gradcheck(right_only_once, X, order=2, atol=2)
    with pytest.raises(AssertionError, match=r"order 2: .* by input 0 at \[0\] is 0, but finite"):
        gradcheck(right_only_once, X, order=2)


def test_gradcheck_takes_its_step_and_tolerance():
    assert not gradcheck(paddle.exp, X, eps=0.5, raise_exception=False)
    assert gradcheck(paddle.exp, X, eps=0.5, rtol=0.1)


def safe_root(x):
    return paddle.where(x > 0, paddle.where(x > 0, x, paddle.ones_like(x)).sqrt(), x * 0)


@pytest.mark.parametrize(
    ("function", "at", "gradient", "curvature"),
    [
        (paddle.max, [2, 2], [0.5, 0.5], 0),
        (lambda x: paddle.maximum(x[0], x[1]) ** 2, [2, 2], [2, 2], 0.5),
        (paddle.abs, [0, -1], [0, -1], 0),
        (lambda x: x**0 + x**1 + x**2, [0, 0], [1, 1], 2 * np.eye(2)),
        (lambda x: x[0] ** x[1], [0, 2], [0, 0], [[2, 0], [0, 0]]),
        (lambda x: x[0] ** x[1].detach(), [0, 0], [0, 0], 0),
        (lambda x: x[0] ** x[1].detach(), [0, 1], [1, 0], 0),
        (paddle.norm, [0, 0], [0, 0], 0),
        (paddle.norm, [0, 2], [0, 1], [[0.5, 0], [0, 0]]),
        (lambda x: x.norm(1.5), [0, 2], [0, 1], 0),
        (lambda x: x.norm(math.inf), [0, 0], [0, 0], 0),
        (safe_root, [0, 1], [0, 0.5], [[0, 0], [0, -0.25]]),
        (lambda x: paddle.where(x > 0, x * x, x + math.nan), [1, 2], [2, 4], 2 * np.eye(2)),
        (paddle.logsumexp, [-math.inf, -math.inf], [0, 0], 0),
        (paddle.logsumexp, [-math.inf, 1], [0, 1], 0),
    ],
)
def test_ties_zeros_and_masks(exe, function, at, gradient, curvature):
    x = static.data("x", [2], "float64")
    x.stop_gradient = False
    y = function(x).sum()
    (first,) = static.gradients(y, x)
    by_reverse = [static.gradients(first[row], x)[0] for row in range(2)]
    rows = paddle.stack([paddle.zeros_like(x) if row is None else row for row in by_reverse])
    got = exe.run(feed={"x": np.array(at, "float64")}, fetch_list=[first, hessian(y, x), rows])
    for array, expected in zip(got, [gradient, curvature, curvature], strict=True):
        np.testing.assert_allclose(array, expected, atol=1e-12)
