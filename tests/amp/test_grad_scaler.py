"""Loss scaling, and the steps that it skips."""

import inspect
import math

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn
from irgrad.amp import GradScaler
from irgrad.frontend.eager.trace import Trace
from irgrad.optimizer import LBFGS, SGD, Adam, Optimizer


class Counting(SGD):
    """Keeps state in Python, so a skipped step must not call it."""

    steps = 0

    def step(self):
        self.steps += 1
        self.set_lr(0.1 / self.steps)
        super().step()


def lazy_adam(parameters, learning_rate):
    return Adam(learning_rate, parameters=parameters, lazy_mode=True)


def grouped_and_clipped(parameters, learning_rate):
    groups = [{"params": parameters[:1]}, {"params": parameters[1:], "weight_decay": 0.1}]
    return Adam(learning_rate, parameters=groups, grad_clip=nn.ClipGradByGlobalNorm(0.1))


OPTIMIZERS = [
    kind
    for _, kind in inspect.getmembers(paddle.optimizer, inspect.isclass)
    if issubclass(kind, Optimizer) and kind not in (Optimizer, LBFGS)
]


def train(make, scaler, factors):
    paddle.seed(0)
    net = nn.Sequential(nn.Embedding(5, 2), nn.Linear(2, 1))
    optimizer = make(parameters=net.parameters(), learning_rate=0.1)
    for row, factor in factors:
        loss = net(paddle.to_tensor([row])).sum() * paddle.to_tensor(factor)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
    return [x.tolist() for x in (*net.parameters(), *optimizer.state_dict().values())]


@pytest.mark.parametrize("make", [*OPTIMIZERS, Counting, lazy_adam, grouped_and_clipped])
def test_a_step_that_overflows_leaves_no_mark(make):
    steps = [(0, math.inf), (1, 1.0), (2, math.nan), (3, 2.0)]
    assert train(make, GradScaler(), steps) == train(make, GradScaler(False), steps[1::2])


def test_a_compiled_step_is_one_trace_and_skips_too(monkeypatch):
    net, scaler, runs, run = nn.Linear(2, 1), GradScaler(init_loss_scaling=4), [], Trace.settle
    optimizer = Adam(parameters=net.parameters())
    inputs = [paddle.full([1, 2], x).cpu() for x in (1, 1, 1, 1, math.inf)]
    inputs[-1].numpy()
    monkeypatch.setattr(Trace, "settle", lambda *args: runs.append(run(*args)))
    weights = []
    for x in inputs:
        with paddle.amp.auto_cast():
            loss = net(x).sum()
        scaler.scale(loss).backward()
        scaler.minimize(optimizer, loss)
        optimizer.clear_grad()
        assert len(runs) == len(weights)
        weights.append(net.weight.tolist())
    assert weights[2] != weights[3] == weights[4]


def scale_after(scaler, gradients):
    x = paddle.create_parameter([1], "float32")
    optimizer = SGD(parameters=[x])
    for gradient in gradients:
        x.grad = paddle.to_tensor([gradient])
        scaler.step(optimizer)
        scaler.update()
    return scaler.state_dict()["scale"].item()


def test_the_scale_follows_runs_of_steps():
    scaler = GradScaler(True, 8, 4, 0.5, incr_every_n_steps=2, decr_every_n_nan_or_inf=2)
    gradients = [1.0, math.inf, 1.0, 1.0, math.nan, math.inf, math.inf]
    assert [scale_after(scaler, [x]) for x in gradients] == [8, 8, 8, 32, 32, 16, 16]
    (resumed := GradScaler()).load_state_dict(scaler.state_dict())
    assert scale_after(resumed, [math.inf]) == 8


def test_the_scale_stays_usable_or_fixed():
    assert scale_after(GradScaler(True, 2.0**127, incr_every_n_steps=1), [1.0]) == 2.0**127
    assert scale_after(GradScaler(True, 2.0**-126), [math.nan]) == 2.0**-126
    assert scale_after(GradScaler(True, 8, use_dynamic_loss_scaling=False), [math.nan]) == 8


def test_gradients_are_unscaled_once():
    x, scaler = paddle.to_tensor([1.0], stop_gradient=False), GradScaler()
    optimizer = SGD(1.0, [x])
    scaler.scale(x * 3).backward()
    scaler.unscale_(optimizer)
    assert x.grad.tolist() == [3]
    with pytest.raises(RuntimeError, match="already unscaled"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="already stepped"):
        scaler.step(optimizer)
    assert x.tolist() == [-2]


@pytest.mark.parametrize(
    "options", [{"init_loss_scaling": 0}, {"incr_ratio": 1}, {"decr_ratio": np.nan}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match="must be between"):
        GradScaler(**options)
