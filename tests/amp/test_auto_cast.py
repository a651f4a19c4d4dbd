"""Which dtypes mixed precision chooses, in each mode."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import dtype_cases
import numpy as np
import pytest
from api.paddle_table import python_with_paddle

import irgrad as paddle
from irgrad import amp, nn

pytestmark = pytest.mark.filterwarnings("error")
HALVES = pytest.mark.parametrize("half", ["float16", "bfloat16"])


def data(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def rounded(array, dtype):
    return np.asarray(array).astype(dtype).astype("float32")


@pytest.mark.skipif(not python_with_paddle(), reason="needs Paddle")
def test_the_dtypes_are_paddles():
    printed = subprocess.check_output([python_with_paddle(), dtype_cases.__file__])
    for options, wanted in zip(dtype_cases.OPTIONS, json.loads(printed), strict=True):
        assert len(wanted) > 30
        assert (
            dtype_cases.dtypes(paddle, paddle.ones, options, "bfloat16").items() >= wanted.items()
        )


@HALVES
def test_a_product_rounds_its_factors_and_its_gradient_is_float32(half):
    x, w = paddle.to_tensor(data(3, 2)), paddle.to_tensor(data(2, 4), stop_gradient=False)
    with amp.auto_cast(dtype=half):
        y = x @ w
    y.backward()
    assert (y.dtype, w.grad.dtype) == (half, "float32")
    wanted = rounded(rounded(x, half) @ rounded(w, half), half)
    np.testing.assert_array_equal(y.astype("float32"), wanted)
    np.testing.assert_array_equal(w.grad.T[0], rounded(rounded(x, half).sum(0), half))


@pytest.mark.parametrize("convert", [lambda function: function, paddle.jit.to_static])
def test_one_line_follows_each_mode(convert):
    square, x = convert(lambda x: x @ x), paddle.ones([2, 2])
    modes = [
        (amp.auto_cast(False), "float32"),
        (amp.auto_cast(), "float16"),
        (paddle.autocast("cpu", paddle.bfloat16), "bfloat16"),
        (amp.auto_cast(custom_black_list={"matmul"}), "float32"),
        (amp.auto_cast(level="O0"), "float32"),
    ]
    for mode, dtype in modes * 2:
        with mode:
            assert square(x).dtype == dtype


def test_converted_code_may_enter_it():
    @paddle.jit.to_static
    def both(x):
        with amp.auto_cast(dtype="bfloat16"):
            y = x @ x
        return y, x @ x

    assert [y.dtype for y in both(paddle.ones([2, 2]))] == ["bfloat16", "float32"]
    assert both.get_traced_count() == 1


def test_it_belongs_to_its_thread_and_ends_with_an_error():
    @amp.auto_cast(dtype="bfloat16")
    def fail():
        assert paddle.get_autocast_dtype() == "bfloat16"
        with ThreadPoolExecutor() as pool:
            assert not pool.submit(paddle.is_autocast_enabled).result()
        raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert not paddle.is_autocast_enabled()


def test_without_promotion_a_mix_is_half_but_writes_keep_their_dtype():
    single, half = paddle.full([2], 1.0001), paddle.ones([2], "float16")
    with amp.auto_cast(level="O2", use_promote=False):
        assert (single + half).dtype == "float16"
        single[0] = half[0]
    assert single.tolist() == [1, np.float32(1.0001)]


class Mixed(nn.Layer):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.Flatten(2))
        self.lstm = nn.LSTM(9, 12, proj_size=8)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0)

    def forward(self, x):
        mask = paddle.arange(4) < 3
        return self.encoder(self.lstm(self.image(x))[0], mask)


@pytest.mark.parametrize(
    ("half", "level"), [("float16", "O1"), ("float16", "O2"), ("bfloat16", "O2")]
)
def test_layers_come_close_to_float32(half, level):
    paddle.seed(0)
    net, x = Mixed(), paddle.to_tensor(data(3, 2, 5, 5))
    wanted = net(x)
    amp.decorate(net, level=level, dtype=half)
    with amp.auto_cast(level=level, dtype=half):
        y = net(x)
    y[..., 0].sum().backward()
    np.testing.assert_allclose(y.astype("float32"), wanted, atol=0.01 if half == "float16" else 0.1)
    assert net.image[0].weight.grad.dtype == (half if level == "O2" else "float32")
    assert {x.dtype for x in net.image[1].state_dict().values()} == {paddle.float32}


def test_decorate_keeps_master_weights_and_excluded_layers():
    net = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1), nn.PReLU())
    net[0].weight.set_value(np.ones([1, 1], "float32"))
    optimizer = paddle.optimizer.SGD(2**-12, net.parameters())
    given = amp.decorate(net, optimizer, "O2", "bfloat16", excluded_layers=[net[1], nn.PReLU])
    assert given == (net, optimizer)
    assert [each.dtype for each in net.parameters()[::2]] == ["bfloat16", "float32", "float32"]
    for _ in range(16):  # each step alone is too small for bfloat16
        net[0].weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert float(net[0].weight) == 1 - 2**-8


@pytest.mark.parametrize("configs", ["O1", {"level": "O2", "init_loss_scaling": 8}])
def test_a_model_trains_in_mixed_precision(configs):
    def losses(configs):
        paddle.seed(0)
        model = paddle.Model(nn.Linear(4, 1))
        model.prepare(paddle.optimizer.SGD(0.1, model.parameters()), nn.MSELoss(), None, configs)
        return [model.train_batch(data(8, 4) / 8, data(8, 1) / 8)[0] for _ in range(3)]

    got, wanted = losses(configs), losses(None)
    np.testing.assert_allclose(got, wanted, 0.005)
    assert got != wanted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": "O3"}, "level must be one of"),
        ({"dtype": "float32"}, "dtype must be one of"),
        ({"custom_white_list": ["sum"], "custom_black_list": ["reduce_sum"]}, "in both"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        amp.auto_cast(**options)


def test_a_name_that_means_nothing_is_reported():
    with pytest.warns(UserWarning, match="sofmax"):
        amp.auto_cast(custom_white_list=["sofmax", "lookup_table_v2"])
