"""Mixed precision and recomputation on a GPU."""

import pytest
from numpy.testing import assert_allclose

import irgrad as paddle
from irgrad import amp, nn
from irgrad.distributed.fleet.utils import recompute


def train(device, is_current):
    paddle.set_device(device if is_current else "cpu")
    paddle.seed(0)
    net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Dropout(0.5)).to(device)
    optimizer, x = paddle.optimizer.SGD(0.1, net.parameters()), paddle.ones([2, 4]).to(device)
    scaler = amp.GradScaler(init_loss_scaling=2**16)  # which overflows at first
    for _ in range(4):
        with amp.auto_cast():
            loss = recompute(net, x).mean() * 8
        scaler.scale(loss).backward()
        scaler.minimize(optimizer, loss)
        optimizer.clear_grad()
        float(loss)
    return net[0].weight.cpu().numpy(), scaler.state_dict()["scale"]


@pytest.mark.parametrize("is_current", [True, False])
def test_training_is_as_on_a_cpu(cuda, is_current):
    (got, scale), (wanted, wanted_scale) = train("gpu", is_current), train("cpu", True)
    assert_allclose(got, wanted, atol=2e-3)
    assert scale == wanted_scale < 2**16
