"""Recomputation gives the results of plain code, in less memory."""

import numpy as np
import pytest
from amp_programs import static_mode

import irgrad as paddle
from irgrad import nn, static
from irgrad.dialects.literals import from_attribute
from irgrad.distributed.fleet.utils import recompute, recompute_sequential
from irgrad.frontend.eager import running
from irgrad.passes.plan_memory import PlanMemory

pytestmark = pytest.mark.filterwarnings("error")


def plainly(function, *args):
    return function(*args)


class Stack(nn.Layer):
    def __init__(self, call, make_block, depth):
        super().__init__()
        self.call, self.blocks = call, nn.LayerList([make_block() for _ in range(depth)])

    def forward(self, x):
        for block in self.blocks:
            x = self.call(block, x)
        return x


def noisy_block():
    return nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1D(8), nn.Dropout(0.3), nn.Tanh())


def deep_block():
    return nn.Sequential(*(x for _ in range(4) for x in (nn.Linear(16, 16), nn.Tanh())))


def data(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def assert_alike(got, wanted):
    for one, other in zip(got, wanted, strict=True):
        np.testing.assert_allclose(one, other, 1e-4, 1e-5)


@pytest.fixture
def arenas(monkeypatch):
    """The bytes of temporaries that each step plans, as it is compiled."""
    sizes, plan = [], PlanMemory.apply_to

    def plan_and_note(self, function):
        plan(self, function)
        sizes.append(from_attribute(function.attributes["arena"]))

    monkeypatch.setattr(PlanMemory, "apply_to", plan_and_note)
    return sizes


def train(call, convert, make_block, depth, x, reads_early=False):
    running._recent.clear()  # or the same lines would wait longer to be compiled again
    paddle.seed(1)
    net = convert(Stack(call, make_block, depth))
    optimizer, losses = paddle.optimizer.SGD(0.1, net.parameters()), []
    for _ in range(4):
        loss = (net(paddle.to_tensor(x)) - 0.5).square().mean()
        if reads_early:
            float(loss)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(float(loss))
    return [losses, *(each.numpy() for each in net.state_dict().values())]


MODES = pytest.mark.parametrize(
    "convert", [lambda net: net, paddle.jit.to_static], ids=["eager", "converted"]
)


@MODES
@pytest.mark.parametrize("reads_early", [False, True])
def test_draws_and_statistics_are_those_of_a_plain_call(convert, reads_early):
    options = convert, noisy_block, 2, data(6, 8), reads_early
    assert_alike(train(recompute, *options), train(plainly, *options))


@MODES
def test_it_halves_the_memory_of_a_deep_model(convert, arenas):
    options = convert, deep_block, 6, data(2048, 16)
    wanted, plain = train(plainly, *options), arenas[-1]
    assert_alike(train(recompute, *options), wanted)
    assert 0 < arenas[-1] < plain / 2


@MODES
def test_gradients_of_higher_order(convert):
    def wave(x):
        return (x.sin() * x).exp().sum(0, keepdim=True) * x

    def derivatives(function):
        x = paddle.to_tensor(data(3, 2), stop_gradient=False)
        found = [function(x)]
        for _ in range(3):
            found += paddle.grad(found[-1], x, create_graph=True)
        return found

    assert_alike(derivatives(convert(lambda x: recompute(wave, x))), derivatives(wave))


def test_a_graph_that_is_retained_serves_twice_and_outlives_a_write():
    x = paddle.to_tensor([0.5, 1.0], stop_gradient=False)
    weight, calls = paddle.to_tensor([2.0, 3.0]), []

    def function(x, *, power):
        calls.append(float(x.sum()))
        return {"y": recompute(paddle.sin, x * weight) ** power}

    y = recompute(function, x, power=2)["y"]
    weight.zero_()
    y.backward(retain_graph=True)
    y.backward()
    np.testing.assert_allclose(x.grad, 2 * np.sin([2, 6]) * [2, 3], 1e-5)
    assert calls == [1.5]
    with pytest.raises(RuntimeError, match="freed"):
        y.backward()


def test_the_precision_is_that_of_the_forward_pass():
    def gradient(call):
        x = paddle.to_tensor(data(4, 4), stop_gradient=False)
        with paddle.amp.auto_cast(dtype="bfloat16"):
            y = call(lambda x: (x @ x).tanh() @ x, x)
        return paddle.grad(y, x)[0]

    np.testing.assert_array_equal(gradient(recompute), gradient(plainly))


def test_a_sequence_in_segments():
    net, x = deep_block(), paddle.to_tensor(data(3, 16), stop_gradient=False)
    wanted = paddle.grad(net(x), [x, *net.parameters()])
    got = paddle.grad(recompute_sequential({"segments": 3}, net, x), [x, *net.parameters()])
    assert_alike(got, wanted)
    with pytest.raises(ValueError, match="8 functions cannot form 9"):
        recompute_sequential({"segments": 9}, net, x)


def gradients_of_program(has_checkpoints, make_block, depth, x):
    with static_mode():
        paddle.seed(1)
        values = [static.data("x", [None, x.shape[1]])]
        for _ in range(depth):
            values.append(make_block()(values[-1]))
        loss = (values[-1] - 0.5).square().mean()
        pairs = static.append_backward(loss, checkpoints=values[1:] if has_checkpoints else None)
        (executor := static.Executor()).run(static.default_startup_program())
        return executor.run(feed={"x": x}, fetch_list=[gradient for _, gradient in pairs])


def test_checkpoints_keep_the_draws_of_a_program():
    options = noisy_block, 2, data(6, 8)
    assert_alike(gradients_of_program(True, *options), gradients_of_program(False, *options))


def test_checkpoints_halve_the_memory_of_a_deep_program(arenas):
    options = deep_block, 6, data(2048, 16)
    assert_alike(gradients_of_program(True, *options), gradients_of_program(False, *options))
    assert 0 < arenas[0] < arenas[1] / 2


def test_a_checkpoint_must_be_in_the_program():
    with static_mode(), pytest.raises(ValueError, match="no value named 'absent'"):
        static.append_backward(nn.Linear(2, 1)(static.data("x", [1, 2])), checkpoints=["absent"])


@MODES
def test_a_gradient_inside_a_segment(convert):
    def penalty(x):
        (slope,) = paddle.grad(x.exp().sin(), x, create_graph=True)
        return (slope * x).tanh().square()

    def both(x):
        return paddle.grad(recompute(penalty, x), x, create_graph=True)[0]

    x = paddle.to_tensor(data(3), stop_gradient=False)
    got, wanted = convert(both)(x), paddle.grad(penalty(x), x, create_graph=True)[0]
    assert_alike([got, *paddle.grad(got, x)], [wanted, *paddle.grad(wanted, x)])
