"""The mistakes that a new user makes. Each message must say what to do."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import ir, nn, static, to_tensor
from irgrad.nn import functional as F
from irgrad.optimizer import Adam


def x(*shape):
    return paddle.ones(shape)


def second_derivative():
    w = to_tensor(2.0, stop_gradient=False)
    paddle.grad(paddle.grad(w**3, w), w)


def in_program(mistake):
    paddle.enable_static()
    mistake(static.data("x", [2]))


def parse(op):
    ir.parse(f"func.func @f(%x: tensor<2xf32>, %s: tensor<f32>) {{\n%y = {op}\nreturn }}")


MISTAKES = [
    (lambda: nn.Linear(3, 4)(x(2, 5)), "in_features is 3, but the input's last axis has 5"),
    (lambda: nn.Linear(3, 4)(to_tensor(np.ones((2, 3)))), "astype('float32')"),
    (lambda: nn.Linear(4, 2)(nn.LSTM(3, 4)(x(2, 5, 3))), "pick one of its items"),
    (lambda: F.relu([1.0, 2.0]), "use to_tensor"),
    (lambda: nn.Conv2D(3, 4, 3)(x(3, 8, 8)), "add a batch axis"),
    (lambda: nn.Conv2D(3, 4, 3)(x(1, 8, 8, 3)), "it needs 3 on axis 1, or data_format"),
    (lambda: nn.Embedding(5, 2)(x(1)), "embedding: needs integers"),
    (lambda: F.cross_entropy(x(2, 3), x(2)), "astype('int64'), or pass soft_label=True"),
    (lambda: Adam(nn.Linear(2, 2).parameters()), "it comes first"),
    (lambda: Adam(0.1, parameters=nn.Linear(2, 2).parameters), "layer.parameters()"),
    (lambda: nn.Sequential(nn.ReLU), "write ReLU()"),
    (lambda: nn.Sequential([nn.ReLU(), nn.ReLU()]), "write Sequential(*layers)"),
    (lambda: paddle.grad(x(1) * 2, x(1)), "set stop_gradient=False"),
    (second_derivative, "create_graph=True"),
    (lambda: paddle.concat(x(2), x(2)), "as in [a, b]"),
    (lambda: bool(x(3) > 0), "use any() or all()"),
    (lambda: x(3).item(), "use tolist()"),
    (lambda: to_tensor([1], "flaot32"), "use bool, uint8"),
    (lambda: to_tensor([[1], [1, 2]]), "pad them"),
    (lambda: paddle.fluid, "page on porting"),
    (lambda: in_program(lambda y: y.sum() > 0 or None), "use static.nn.cond"),
    (lambda: in_program(lambda y: static.Executor().run(fetch_list=["y"])), "the tensor itself"),
    (lambda: parse("core.mul %x, %x : tensor<2xf32>"), "the nearest are core.multiply"),
    (lambda: parse("core.add %x, %s : tensor<2xf32>"), "broadcast or reshape"),
]


@pytest.mark.parametrize(("mistake", "remedy"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_the_message_leads_to_the_fix(mistake, remedy):
    paddle.disable_static()
    with pytest.raises((ir.IRError, AttributeError, TypeError, ValueError)) as caught:
        mistake()
    assert remedy in str(caught.value)


def test_an_optimizer_of_nothing_warns():
    paddle.disable_static()
    with pytest.warns(UserWarning, match="nn.LayerList") as caught:
        Adam(0.1, parameters=[]).step()
    assert caught[0].filename == __file__


def test_the_class_and_the_module_make_tensors_as_in_paddle():
    paddle.disable_static()
    made = [paddle.Tensor([1, 2]), paddle.Tensor(np.ones(2)), paddle.tensor([1, 2])]
    assert [(str(y.dtype), (y * 2).tolist()) for y in made] == [
        ("float32", [2, 4]),
        ("float64", [2, 2]),
        ("int64", [2, 4]),
    ]
    assert paddle.Tensor(2, 3).shape == [2, 3]
