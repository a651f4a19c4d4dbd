"""`static.amp.decorate`, which applies mixed precision to a program that is already built."""

import math

import numpy as np
import pytest
from amp_programs import static_mode

import irgrad as paddle
from irgrad import nn, static


@pytest.fixture(autouse=True)
def fresh_programs():
    with static_mode():
        yield


def summing_layer():
    layer = nn.Linear(2, 1, nn.initializer.Constant(1.0), False)
    return layer, layer(static.data("x", [None, 2]))


def runs(rows, fetches):
    (executor := static.Executor()).run(static.default_startup_program())
    return [executor.run(feed={"x": np.float32([row])}, fetch_list=fetches) for row in rows]


@pytest.mark.parametrize("black", [None, ["matmul_v2"]])
def test_products_are_rounded_and_updates_are_not(black):
    layer, y = summing_layer()
    lists = static.amp.CustomOpLists(custom_black_list=black)
    static.amp.decorate(paddle.optimizer.SGD(2**-12), lists, dtype="bfloat16").minimize(y.sum())
    [(got, weight)] = runs([[1, 2**-12]], [y, layer.weight])
    assert got.item() == (1 + 2**-12 if black else 1)
    assert weight[0, 0] == 1 - 2**-12


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_float16_skips_what_overflows_and_adapts_its_scale(level):
    layer, y = summing_layer()
    options = {"init_loss_scaling": 4096, "decr_ratio": 0.5, "decr_every_n_nan_or_inf": 1}
    optimizer = static.amp.decorate(paddle.optimizer.Momentum(0.25, 0.5), None, level, **options)
    optimizer.minimize(y.sum())
    rows = [[16, 1], [math.nan, 1], [16, 1], [0, 0]]  # 16 * 4096 is too large for float16
    found = runs(rows, [layer.weight, optimizer.get_loss_scaling()])
    assert [weight[0, 0] for weight, _ in found] == [1, 1, 1 - 4, 1 - 4 - 2]
    assert [scale for _, scale in found] == [2048, 1024, 1024, 1024]


def test_a_function_of_many_ops_cannot_be_listed():
    lists = static.amp.CustomOpLists(["layer_norm"])
    with pytest.raises(ValueError, match="'layer_norm' is not one op"):
        static.amp.decorate(paddle.optimizer.SGD(), lists).minimize(summing_layer()[1])


def test_a_lazy_update_still_moves_only_its_rows():
    table = nn.Embedding(2, 1, weight_attr=nn.initializer.Constant(0.0))
    loss = table(static.data("x", [1, 1]).astype("int64")).sum()
    static.amp.decorate(paddle.optimizer.Adam(1.0, lazy_mode=True)).minimize(loss)
    [first], [second] = runs([[0], [1]], [table.weight])
    assert first[0] == second[0] < first[1] == 0 > second[1]
