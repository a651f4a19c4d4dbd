import numpy as np
import pytest
from numpy.testing import assert_allclose

import irgrad as paddle
from irgrad import func, nn


def tensor(values):
    return paddle.to_tensor(values, "float64")


def test_grad_over_nests():
    def energy(nest, scale):
        return (nest["a"] * nest["b"][0]).sum() * scale, "aux"

    nest = {"a": tensor([1, 2]), "b": [tensor([3, 4]), tensor(0)]}
    (value, aux), (slopes, by_scale) = func.value_and_grad(energy, (0, 1), True)(nest, tensor(2))
    assert (value.item(), aux, by_scale.item()) == (22, "aux", 11)
    assert (slopes["a"].tolist(), slopes["b"][0].tolist(), slopes["b"][1].item()) == (
        [6, 8],
        [2, 4],
        0,
    )
    assert value.stop_gradient and by_scale.stop_gradient


def test_grad_nests_and_keeps_its_levels_apart():
    assert_allclose(func.grad(func.grad(func.grad(paddle.sin)))(tensor(1)), -np.cos(1))
    assert func.grad(lambda x: x * func.grad(lambda y: x + y)(x))(tensor(3)).item() == 1
    with paddle.no_grad():
        assert func.grad(paddle.square)(tensor(3)).item() == 6


def test_bad_functions():
    with pytest.raises(ValueError, match=r"test_func.py:\d+.*one number"):
        func.grad(paddle.sin)(tensor([1, 2]))
    with pytest.raises(TypeError, match="floats"):
        func.grad(paddle.sin)(paddle.to_tensor(1))
    with pytest.raises(KeyError, match="no parameter"):
        func.functional_call(nn.Linear(1, 1), {"wieght": tensor([[1]])}, tensor([1]))


def test_functional_call_replaces_tied_weights_and_puts_them_back():
    net = nn.Sequential(nn.Linear(1, 1, bias_attr=False), nn.Linear(1, 1, bias_attr=False))
    net[1].weight = own = net[0].weight
    given = {"0.weight": paddle.to_tensor([[3.0]])}
    assert func.functional_call(net, given, paddle.ones([1])).item() == 9
    with pytest.raises(ValueError):
        func.functional_call(net, given, paddle.ones([2]))
    assert net[0].weight is net[1].weight is own


def test_per_sample_gradients(compiled):
    layer, xs = nn.Linear(3, 1), np.random.default_rng(0).normal(size=(4, 5, 3)).astype("float32")

    def loss(weights, x):
        return func.functional_call(layer, weights, x).square().sum()

    for x in xs:
        found = func.vmap(func.grad(loss), (None, 0))(
            dict(layer.named_parameters()), paddle.to_tensor(x)
        )
        expected = 2 * (x @ layer.weight.numpy() + layer.bias.numpy()) * x
        assert_allclose(found["weight"].numpy()[:, :, 0], expected, 1e-4, 1e-6)
    assert len(compiled) == 1


@pytest.mark.parametrize("batched", [False, True])
def test_meta_gradient_is_second_order_and_one_step(batched, runs, compiled):
    layer, rate = nn.Linear(1, 1, bias_attr=False), 0.05
    optimizer = paddle.optimizer.SGD(0.01, layer.parameters())
    xs, ys = np.array([[1.0], [2.0]], "float32"), np.array([[2.0], [-1.0]], "float32")

    def error(weights, x, y):
        return (func.functional_call(layer, weights, x) - y).square().sum()

    def adapted_error(x, y):
        weights = dict(layer.named_parameters())
        slopes = func.grad(error)(weights, x, y)
        return error({name: w - rate * slopes[name] for name, w in weights.items()}, x, y)

    weight = layer.weight.item()
    for _ in range(4):
        tasks = paddle.to_tensor(xs), paddle.to_tensor(ys)
        errors = (
            func.vmap(adapted_error)(*tasks)
            if batched
            else paddle.stack(list(map(adapted_error, *tasks)))
        )
        errors.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        weight -= 0.01 * (2 * xs * (weight * xs - ys) * (1 - 2 * rate * xs**2) ** 2).sum()
        assert_allclose(layer.weight.item(), weight, 1e-5)
    assert (len(runs), len(compiled)) == (4, 1)


def test_a_gradient_under_vmap_is_never_cut_short():
    weight = paddle.to_tensor(2.0, stop_gradient=False)
    outside = weight * 3
    with pytest.raises(Exception, match="compute that input inside too"):
        func.vmap(lambda x: paddle.grad(x * outside * weight, weight)[0])(paddle.ones([2]))
