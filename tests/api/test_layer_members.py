"""A layer's hooks, buffers and state, and the containers."""

import copy

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn, static


class Add(nn.Layer):
    def forward(self, x, amount=1):
        return x + amount


def test_hooks_run_in_order_until_they_are_removed():
    layer = Add()
    handles = [
        layer.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2),
        layer.register_forward_pre_hook(lambda _, inputs: (inputs[0] + 3,), prepend=True),
        layer.register_forward_pre_hook(lambda _, x, kw: (x, {"amount": 5}), with_kwargs=True),
        layer.register_forward_post_hook(lambda _, x, kw, y: y * kw["amount"], with_kwargs=True),
        layer.register_forward_post_hook(lambda *_: handles[1].remove()),
    ]
    assert [layer(1), layer(1)] == [((1 + 3) * 2 + 5) * 5, (1 * 2 + 5) * 5]
    for handle in handles:
        handle.remove()
    assert layer(1) == Add()(1) == 2


def test_a_hook_can_ask_to_run_after_an_error():
    layer, seen = Add(), []
    layer.register_forward_post_hook(lambda *_: seen.append("plain"))
    layer.register_forward_post_hook(lambda *_: seen.append("always"), always_call=True)
    with pytest.raises(TypeError):
        layer(None)
    assert seen == ["always"]


@pytest.fixture
def net():
    net = nn.Sequential(("fit", nn.Linear(1, 2)), ("act", nn.ReLU()))
    net.fit.register_buffer("count", static.create_global_var([1], 7, "float32", True))
    net.act.register_buffer("table", paddle.ones([2]), persistable=False)
    net.act.cache = paddle.zeros([1])
    return net


def test_only_persistable_buffers_are_in_the_state(net):
    assert [name for name, _ in net.named_buffers()] == ["fit.count", "act.table", "act.cache"]
    assert list(net.state_dict()) == ["fit.weight", "fit.bias", "fit.count"]
    assert len(net.parameters()) == 2 and net.buffers(include_sublayers=False) == []
    for name in "weight", "forward", "a.b":
        with pytest.raises(KeyError, match=name):
            net.fit.register_buffer(name, net.act.cache)


def test_state_dict_options(net):
    net.fit.register_state_dict_hook(lambda state: {k: x for k, x in state.items() if "w" in k})
    assert list(net.state_dict({"w": 0}, structured_name_prefix="a.")) == ["w", "a.fit.weight"]
    assert len(net.state_dict(use_hook=False)) == 3
    assert not net.state_dict(include_sublayers=False)
    assert net.state_dict(keep_vars=False)["fit.weight"].stop_gradient


def test_a_state_is_set_whole_or_not_at_all(net, start, stored):
    start()
    state = {key: np.full(x.shape, 3, "f") for key, x in net.state_dict().items()}
    with pytest.raises(ValueError, match=r"'fit\.count'"):
        net.set_state_dict(state | {"fit.count": np.ones(2, "f")})
    with pytest.raises(RuntimeError, match="other"):
        net.load_state_dict(state | {"other": 1})
    assert not stored(net.fit.bias).any()
    assert net.load_dict(state) == ([], [])
    assert stored(net.fit.count) == 3


def test_members_are_found_by_dotted_names(net):
    assert net.get_parameter("fit.bias") is net.fit.bias
    assert net.get_buffer("act.table") is net[1].table
    net.set_sublayer("act", tanh := nn.Tanh(), strict=True)
    assert list(net.modules()) == [net, net.get_sublayer("fit"), tanh]
    with pytest.raises(AttributeError, match=r"has no buffer 'fit\.bias'"):
        net.get_buffer("fit.bias")
    with pytest.raises(AttributeError, match=r"has no layer 'fit\.bias'"):
        net.set_sublayer("fit.bias", tanh)


@pytest.mark.parametrize("kind", [nn.LayerList, nn.Sequential, nn.ParameterList])
def test_lists_change_as_those_of_python_do(kind):
    make = (lambda: paddle.create_parameter([1], "float32")) if kind is nn.ParameterList else Add
    items = [make() for _ in range(7)]
    ours, plain = kind(), []
    for each in ours, plain:
        each += items[:4]
        each.insert(1, items[4])
        each[-1] = items[5]
        del each[2:4]
        each.append(items[6])
        assert each.pop(0) is items[0]
    assert list(map(id, ours)) == list(map(id, plain))
    members = ours.named_parameters() if kind is nn.ParameterList else ours.named_children()
    assert [name for name, _ in members] == list("143" if kind is nn.Sequential else "012")
    with pytest.raises(TypeError, match="but got int"):
        ours[0] = 1


def test_a_key_does_not_hide_a_method():
    layers = nn.LayerDict({"eval": nn.Linear(1, 1), "head": Add()})
    layers.update([("keys", Add())])
    assert layers.pop("head") and "head" not in layers
    assert list(layers.keys()) == ["eval", "keys"] and not layers.eval()["eval"].training
    weights = nn.ParameterDict({"items": layers["eval"].bias})
    assert list(weights.state_dict()) == [key for key, _ in weights.items()] == ["items"]


def test_a_deep_copy_trains_apart_from_its_source():
    paddle.disable_static()
    first = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1D(2))
    first.tied = nn.ParameterList([first[0].weight])
    first[0].register_forward_post_hook(lambda layer, _, y: y + layer.weight.sum())
    second, before = copy.deepcopy(first), first[0].weight.numpy()
    assert second.tied[0] is second[0].weight
    second[0](paddle.ones([1, 2])).sum().backward()
    paddle.optimizer.Momentum(1, parameters=[*first.parameters(), *second.parameters()]).step()
    np.testing.assert_array_equal(first[0].weight, before)
    np.testing.assert_allclose(second[0].weight, before - 3, 1e-6)
    second.clear_gradients()
    assert not second[0].weight.grad.numpy().any()
    second.zero_grad()
    assert second[0].weight.grad is None


def test_a_conversion_keeps_the_parameters_and_the_integers():
    paddle.disable_static()
    net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1D(2))
    net.register_buffer("order", paddle.arange(2))
    optimizer = paddle.optimizer.SGD(1, net.parameters())
    for dtype in "float32", "float64", "float32":
        before = net.to(dtype=dtype)[1].bias.numpy()
        assert {x.dtype.name for x in net.state_dict().values()} == {dtype, "int64"}
        net(paddle.rand([4, 2], dtype)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        np.testing.assert_array_equal(net[1].bias, before - 4, strict=True)
    assert [x.weight.dtype for x in net.double().float(nn.BatchNorm1D)] == ["f4", "f8"]


def test_a_static_layer_keeps_its_dtype():
    with pytest.raises(TypeError, match="their dtype is fixed"):
        nn.Linear(1, 1).astype("float64")
