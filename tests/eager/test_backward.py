"""Eager gradients, against closed forms and finite differences."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import irgrad as paddle
from irgrad import autograd, nn
from irgrad.nn import functional as F


def variable(values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def test_gradients_add_up_until_cleared():
    x = variable([1, 2])
    assert x.grad is None
    (x * x).backward()
    held = x.grad
    (x * 3).backward(paddle.to_tensor([1.0, 10.0], "float64"))
    assert held.tolist() == x.grad.tolist() == [5, 34]
    x.clear_grad()
    assert x.grad.tolist() == [0, 0]
    x.clear_gradient(False)
    assert x.grad is None


def test_a_freed_graph_says_so():
    x = variable([1, 2])
    y = (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.tolist() == [4, 8]
    for again in (y.backward, lambda: paddle.grad(y, x)):
        with pytest.raises(RuntimeError, match=r"test_backward.py:\d+.*retain_graph=True"):
            again()


@pytest.mark.parametrize("reads", [False, True])
def test_six_orders(reads):
    y = paddle.sin(2 * (x := variable(0.3)))
    for order in range(1, 7):
        (y,) = paddle.grad(y, x, create_graph=True)
        if reads or order == 6:
            assert_allclose(y, 2**order * np.sin(0.6 + order * np.pi / 2), 1e-12)


def test_grad_options():
    x, unused = variable([1, 2]), variable(1)
    inner = x * 3
    y = inner * x
    assert paddle.grad(y, inner, retain_graph=True)[0].tolist() == [1, 2]
    assert paddle.grad(y, x, retain_graph=True, no_grad_vars=inner)[0].tolist() == [3, 6]
    with pytest.raises(ValueError, match="allow_unused"):
        paddle.grad(y, unused, retain_graph=True)
    slope, missing = paddle.grad(y, [x, unused], allow_unused=True)
    assert (slope.tolist(), slope.stop_gradient, missing, x.grad) == ([6, 12], True, None, None)
    assert paddle.grad(paddle.floor(x), x)[0].tolist() == [0, 0]


def test_grad_by_the_output_gradient():
    x, seed = variable([1, 2]), variable([1, 1])
    (slope,) = paddle.grad(x**3, x, seed, create_graph=True)
    assert_allclose(paddle.grad(slope, seed)[0], [3, 12])


def test_hooks():
    x, seen = variable([1, 2]), []
    inner = x * 2
    inner.retain_grads()
    inner.register_hook(lambda g: g * 10)
    removed = inner.register_hook(lambda g: g * 0)
    x.register_hook(lambda g: seen.append(g.tolist()))
    assert removed.remove() and not removed.remove()
    (inner + x).backward()
    assert (inner.grad.tolist(), x.grad.tolist(), seen) == ([10, 10], [21, 21], [[21, 21]])
    x.register_hook(lambda g: g.sum())
    with pytest.raises(ValueError, match="a hook must give"):
        x.backward()


def test_grad_modes():
    x = variable(1)

    @paddle.no_grad()
    def generate():
        yield (x * 2).stop_gradient

    with paddle.no_grad():
        assert (x * 2).stop_gradient
        with paddle.enable_grad():
            assert not (x * 2).stop_gradient
    assert paddle.no_grad(lambda: x * 2)().stop_gradient
    for stopped in generate():
        assert stopped and paddle.is_grad_enabled()
    with paddle.set_grad_enabled(False):
        assert not paddle.is_grad_enabled()
    assert paddle.is_grad_enabled()


def in_float64(make):
    paddle.set_default_dtype("float64")
    try:
        return make()
    finally:
        paddle.set_default_dtype("float32")


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.GRU(2, 2, direction="bidirectional"), (1, 3, 2)),
        (lambda: nn.LSTMCell(2, 2), (2, 2)),
        (lambda: nn.MultiHeadAttention(2, 1), (1, 2, 2)),
        (lambda: nn.Sequential(nn.Conv1D(1, 2, 2), nn.BatchNorm1D(2), nn.Dropout(0.3)), (2, 1, 3)),
        (lambda: nn.LayerNorm(3), (2, 3)),
    ],
)
def test_layers_to_second_order(make, shape):
    layer = in_float64(make)

    def output(x):
        y = layer(x)
        y = y[0] if isinstance(y, tuple) else y
        y.numpy()  # the forward pass runs on its own, so the reverse works from what it saved
        return y

    assert autograd.gradcheck(output, normal(*shape), order=2)


def test_a_table_that_is_looked_up_and_used_whole():
    table, ids = variable(normal(5, 2)), paddle.to_tensor([3, 1, 3])
    expected = np.zeros((5, 2))
    for passes in range(20):
        loss = F.embedding(ids, table).sum() + table[ids[:1]].sum()
        (loss + table.sum() if passes == 18 else loss).backward()
        expected += np.array([[0], [1], [0], [3], [0]]) + (passes == 18)
    assert_allclose(table.grad, expected)


def test_nothing_outlives_its_graph():
    x = variable(normal(3))
    gc.disable()
    try:
        hidden = paddle.exp(x)
        saved, detached = weakref.ref(hidden._slot), (loss := hidden.sum()).detach()
        del hidden
        assert loss.item() and saved() is not None
        del loss
        assert detached.item() and saved() is None
    finally:
        gc.enable()


class Cube(autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor, sign = factor, (x > 0).astype(x.dtype)
        ctx.save_for_backward(x, y := x**3 * factor)
        ctx.mark_non_differentiable(sign)
        return y, "text", sign

    @staticmethod
    def backward(ctx, gradient, _):
        x, y = ctx.saved_tensor()
        return gradient * 3 * y / x


@pytest.mark.parametrize("reads", [False, True])
def test_py_layer_to_third_order(reads):
    def cube(x):
        y, text, sign = Cube.apply(x, factor=2)
        assert text == "text" and sign.stop_gradient and (not reads or y.tolist())
        return y

    assert autograd.gradcheck(cube, np.array([0.7, -1.2]), order=3)


def test_py_layer_on_numpy():
    class Clipped(autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, y):
            return paddle.to_tensor(x.numpy() + y.numpy())

        @staticmethod
        def backward(ctx, gradient):
            return paddle.to_tensor(gradient.numpy().clip(-1, 1)), None

    x, y = variable([1, 2]), variable([3, 4])
    total = Clipped.apply(x, y)
    assert_allclose(autograd.jacobian(total * 5, x), np.eye(2))
    (total * 5).backward()
    assert (x.grad.tolist(), y.grad) == ([1, 1], None)
    assert not autograd.gradcheck(Clipped.apply, [normal(2), normal(2)], raise_exception=False)


@pytest.mark.parametrize("result", [lambda g: (g, g), lambda g: g.sum(), lambda g: 1.0])
def test_py_layer_checks_its_gradients(result):
    class Wrong(autograd.PyLayer):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, gradient: result(gradient))

    with pytest.raises((ValueError, TypeError), match=r"Wrong\.backward"):
        Wrong.apply(variable([1, 2])).backward()


def test_saved_tensors_hooks():
    x, packed = variable([1, 2]), []

    def pack(tensor):
        packed.append(tensor.numpy())
        return len(packed) - 1

    with autograd.saved_tensors_hooks(pack, lambda at: paddle.to_tensor(packed[at])):
        y = paddle.exp(x) + Cube.apply(x, 1)[0]
    y.backward()
    assert len(packed) >= 3
    assert_allclose(x.grad, np.exp([1, 2]) + np.array([3, 12]))


def test_jacobians():
    weight, x = normal(3, 2), variable(normal(4, 3))
    y = paddle.tanh(x @ paddle.to_tensor(weight))
    slopes = (1 - y.numpy() ** 2)[:, :, None] * weight.T
    assert_allclose(autograd.jacobian(y, x, batch_axis=0), slopes)
    assert_allclose(autograd.hessian((x**3).sum(), x), np.diag(6 * x.numpy().ravel()))

    def function(x):
        return paddle.tanh(x @ paddle.to_tensor(weight))

    assert_allclose(autograd.jvp(function, x)[1], slopes.sum(2))
    assert_allclose(autograd.vjp(function, x)[1], slopes.sum(1))


def test_custom_ops():
    double = paddle.utils.register_op(
        "double", lambda x: x * 2, lambda x, y, g: g * 2, lambda x: (x.shape, x.dtype)
    )
    for _ in range(3):
        x = variable([1, 2])
        (double(x) * x).backward()
        assert x.grad.tolist() == [4, 8]


@pytest.mark.parametrize("convert", [lambda f: f, paddle.jit.to_static, paddle.vmap])
def test_stop_gradient_holds_from_when_it_is_set(convert):
    def function(x):
        doubled = x * 2
        early = doubled * x
        doubled.stop_gradient = True
        return early + doubled * x

    convert(function)(x := variable([1, 2])).backward()
    assert x.grad.tolist() == [6, 12]


def test_a_sparse_gradient_is_read_as_an_array_of_the_users_own():
    table = paddle.nn.Embedding(4, 2, sparse=True)
    for _ in range(3):  # the later reads are compiled
        table(paddle.to_tensor([1, 1, 3])).sum().backward()
        table.weight.grad.numpy().fill(7)
        assert table.weight.grad.numpy()[:, 0].tolist() == [0, 2, 0, 1]
        table.clear_gradients()
