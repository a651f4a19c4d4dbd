"""Small things that real Paddle scripts rely on."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn


def test_grad_fn_leads_to_the_leaves():
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    square = x * x
    total = square.sum()
    assert total.grad_fn.next_functions == [square.grad_fn]
    assert set(square.grad_fn.next_functions) == {x.grad_fn}
    assert __file__ in square.grad_fn.name()
    assert x.grad_fn.next_functions == []
    assert square.detach().grad_fn is None


def test_member_dicts_are_live():
    net = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    net._sub_layers["1"] = nn.Tanh()
    assert isinstance(net[1], nn.Tanh)
    linear = net._sub_layers["0"]
    linear.register_buffer("scale", paddle.ones([1]))
    del linear._parameters["bias"]
    assert [list(linear._parameters), list(linear._buffers)] == [["weight"], ["scale"]]
    assert list(net.state_dict()) == ["0.weight", "0.scale"]
    linear._buffers = "its own"
    assert linear._buffers == "its own"


def test_to_static_sees_a_change_to_the_member_dict():
    class Chain(nn.Layer):
        def forward(self, x):
            for layer in self._sub_layers.values():
                x = layer(x)
            return x

    chain = paddle.jit.to_static(Chain())
    for layer, expected in [(nn.ReLU(), 0), (nn.Identity(), -1)]:
        chain._sub_layers["only"] = layer
        assert chain(paddle.to_tensor(-1.0)).item() == expected


@pytest.mark.parametrize(
    ("name", "options", "variance"),
    [
        ("kaiming_normal_", {}, 2 / 400),
        ("kaiming_normal_", {"mode": "fan_out"}, 2 / 100),
        ("kaiming_uniform_", {"a": 1.0}, 1 / 400),
        ("xavier_normal_", {}, 2 / 500),
        ("xavier_uniform_", {"gain": 2}, 8 / 500),
        ("normal_", {"std": 3}, 9),
        ("trunc_normal_", {"std": 0.02}, 0.02**2),
        ("uniform_", {"a": -3, "b": 3}, 3),
        ("orthogonal_", {"gain": 2}, 4 / 400),
        ("eye_", {}, 1 / 400),
        ("ones_", {}, 1),
        ("zeros_", {}, 0),
    ],
)
def test_init_fills_a_parameter(name, options, variance):
    weight = paddle.create_parameter([400, 100], "float32")
    getattr(nn.init, name)(weight, **options)
    assert np.square(weight.numpy()).mean() == pytest.approx(variance, rel=0.03)
    assert weight.is_leaf and not weight.stop_gradient


def test_numpy_sums_and_averages_a_tensor():
    x = paddle.to_tensor([[1.0, 2.0], [3.0, 6.0]])
    assert [np.sum(x).item(), np.mean(x, 0).tolist()] == [12, [2, 4]]
    assert paddle.to_tensor([True, False]).mean(dtype="float32").item() == 0.5


def test_where_of_a_condition_alone_gives_indices():
    rows, columns = paddle.where(paddle.to_tensor([[False, True], [True, True]]))
    assert [rows.tolist(), columns.tolist()] == [[0, 1, 1], [1, 0, 1]]


def test_structures_count_none():
    nest = {"b": [1, 2], "a": (3, None)}
    assert paddle.utils.flatten(nest) == [3, None, 1, 2]
    assert paddle.utils.map_structure(str, nest) == {"b": ["1", "2"], "a": ("3", "None")}
    with pytest.raises(ValueError, match="4 items, but 1"):
        paddle.utils.pack_sequence_as(nest, [0])


def test_run_check_leaves_the_mode_as_it_was(capsys):
    paddle.utils.run_check()
    assert "runs on cpu" in capsys.readouterr().out
    assert paddle.in_dynamic_mode()


def test_zero_grad_drops_gradients():
    layer = nn.Linear(1, 1).cpu()
    layer(paddle.ones([1])).backward()
    (optimizer := paddle.optimizer.SGD(parameters=layer.parameters())).zero_grad()
    assert [x.grad for x in optimizer._parameter_list] == [None, None]
    assert layer.weight.place.is_cpu_place() and not layer.weight.place.is_gpu_place()


def test_a_mean_loss_leaves_out_the_labels_of_minus_100():
    loss = nn.functional.cross_entropy(paddle.zeros([2, 4]), paddle.to_tensor([1, -100]))
    assert loss.item() == pytest.approx(np.log(4))


def test_thawing_every_parameter_does_not_train_running_statistics():
    norm = nn.BatchNorm1D(2).eval()
    for parameter in norm.parameters():
        parameter.stop_gradient = False
    norm(paddle.ones([3, 2])).sum().backward()
    paddle.optimizer.AdamW(0.1, parameters=norm.parameters()).step()
    assert [norm._mean.tolist(), norm._variance.tolist()] == [[0, 0], [1, 1]]
    assert norm.bias.grad.tolist() == [3, 3]


def test_a_python_float_does_not_widen_a_list_of_tensors():
    assert paddle.to_tensor([paddle.ones([]), 0.5]).dtype == paddle.float32


def test_a_convolution_shows_its_options_and_follows_a_change():
    conv = nn.Conv2D(2, 4, 3, stride=2, groups=2)
    assert [conv._kernel_size, conv._stride, conv._out_channels] == [[3, 3], [2, 2], 4]
    conv._stride = [1, 1]
    assert conv(paddle.ones([1, 2, 5, 5])).shape == [1, 4, 3, 3]


def sized(x):
    y = x.reshape(x.shape[:1] + (-1,)).reshape(x.shape) / x.size
    rows = paddle.ones([x.shape[0], 1]) * (x.shape[1:] == (3,))
    return y * rows + x.view((1,) + x.shape)[0] * x.shape.numel()


@pytest.mark.parametrize("spec", ["eager", None, [paddle.static.InputSpec([None, 3])]])
def test_a_shape_acts_as_in_paddle(spec):
    function = sized if spec == "eager" else paddle.jit.to_static(sized, spec, full_graph=True)
    for rows in (2, 5):
        want = np.full((rows, 3), 1 / (3 * rows) + 3 * rows)
        np.testing.assert_allclose(function(paddle.ones([rows, 3])).numpy(), want, 1e-6)


def test_a_shape_compares_and_saves_as_plain_data(tmp_path):
    x = paddle.ones([2, 3])
    assert x.shape == (2, 3) == x.shape == [2, 3] and x.shape != (3, 2) and x.shape != 6

    paddle.save({"x": x, "shape": x.shape}, tmp_path / "a.pdparams")
    loaded = paddle.load(tmp_path / "a.pdparams")
    assert (type(loaded["shape"]), loaded["shape"]) == (list, [2, 3])
