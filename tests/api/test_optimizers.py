"""Optimizers against their textbook forms, on the loss `sum(w ** 2) / 2`."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import static
from irgrad.optimizer import SGD, Adam, AdamW, Momentum
from irgrad.regularizer import L1Decay

FIRST = np.array([1.0, -2.0, 0.25])
STEPS = 4


def momentum(rate, mu=0.0, gradient=lambda w: w, nesterov=False):
    w, velocity = FIRST, 0
    for _ in range(STEPS):
        velocity = mu * velocity + gradient(w)
        w = w - rate * (gradient(w) + mu * velocity if nesterov else velocity)
    return w


def adam(rate, beta2=0.999, epsilon=1e-8, l2=0.0, decay=0.0, amsgrad=False):
    w, mean, square, peak = FIRST, 0, 0, 0
    for step in range(1, STEPS + 1):
        gradient = w + l2 * w
        mean, square = 0.9 * mean + 0.1 * gradient, beta2 * square + (1 - beta2) * gradient**2
        peak = np.maximum(peak, square) if amsgrad else square
        direction = mean / (1 - 0.9**step) / (np.sqrt(peak / (1 - beta2**step)) + epsilon)
        w = w - rate * (direction + decay * w)
    return w


CASES = {
    "sgd": (lambda: SGD(0.1), {}, momentum(0.1)),
    "l2": (lambda: SGD(0.1, weight_decay=0.5), {}, momentum(0.15)),
    "own rate": (lambda: SGD(0.1), {"learning_rate": 3}, momentum(0.3)),
    "own regularizer": (
        lambda: SGD(0.1, weight_decay=0.5),
        {"regularizer": L1Decay(0.2)},
        momentum(0.1, gradient=lambda w: w + 0.2 * np.sign(w)),
    ),
    "momentum": (lambda: Momentum(0.1, 0.8), {}, momentum(0.1, 0.8)),
    "nesterov": (lambda: Momentum(0.1, use_nesterov=True), {}, momentum(0.1, 0.9, nesterov=True)),
    "rescaled": (
        lambda: Momentum(0.1, weight_decay=0.1, rescale_grad=0.5),
        {},
        momentum(0.1, 0.9, lambda w: 0.6 * w),
    ),
    "adam": (lambda: Adam(0.1), {}, adam(0.1)),
    "adam l2": (lambda: Adam(0.1, epsilon=0.1, weight_decay=0.5), {}, adam(0.1, 0.999, 0.1, 0.5)),
    "amsgrad": (lambda: Adam(0.5, beta2=0.5, amsgrad=True), {}, adam(0.5, 0.5, amsgrad=True)),
    "adamw": (lambda: AdamW(0.1, weight_decay=0.5), {}, adam(0.1, decay=0.5)),
    "adamw by parameter": (
        lambda: AdamW(0.1, lr_ratio=lambda p: 2, apply_decay_param_fun=lambda name: name != "w"),
        {},
        adam(0.2),
    ),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", CASES)
def test_steps(exe, start, stored, parameter, case, dtype):
    make, options, expected = CASES[case]
    w = parameter(FIRST.astype(dtype), "w", **options)
    make().minimize((w * w).sum() / 2)
    start()
    for _ in range(STEPS):
        exe.run()
    np.testing.assert_allclose(stored(w), expected, 1e-4 if dtype == "float32" else 1e-11)


def test_adam_counts_steps_for_each_set_of_parameters(exe, start, stored, parameter, main):
    a, b, c = (parameter(FIRST) for _ in range(3))
    optimizer = Adam(0.1)
    optimizer.minimize((a * a + b * b).sum() / 2)
    optimizer.minimize((c * c).sum() / 2)
    start()
    for _ in range(STEPS):
        exe.run()
    np.testing.assert_allclose([stored(a), stored(b), stored(c)], [adam(0.1)] * 3)
    assert sum("beta1_pow" in tensor.name for tensor in main.list_vars()) == 2


def test_only_chosen_trainable_parameters_move(exe, start, stored, parameter):
    moved, frozen, left = parameter(1.0, "a"), parameter(1.0, trainable=False), parameter(1.0)
    ops, pairs = SGD(0.5).minimize(moved * frozen * left, parameters=["a", frozen])
    assert [(p.name, g.name) for p, g in pairs] == [("a", "a@GRAD")]
    assert {op.role for op in ops} == {"update"}
    start()
    exe.run()
    assert [stored(each) for each in (moved, frozen, left)] == [0.5, 1, 1]


def test_set_lr_compiles_nothing(exe, start, stored, parameter, main):
    w, optimizer = parameter(0.0), SGD(9.0)
    optimizer.minimize(w * 1)
    optimizer.set_lr(1.0)
    start()
    exe.run()
    plans = dict(main.recorder.plans)
    optimizer.set_lr(0.25)
    exe.run()
    assert (stored(w), optimizer.get_lr()) == (-1.25, 0.25)
    assert main.recorder.plans == plans


def test_no_gradient_passes_through_an_earlier_update(exe, start, parameter):
    a, b = parameter(2.0), parameter(3.0)
    SGD(0.5, [a]).minimize(a * b)
    fetches = static.gradients(a * b, [a, b])
    start()
    assert exe.run(fetch_list=fetches) == [3, 0.5]


def test_small_network_learns(exe, start):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(64, 2)).astype("f")
    feed = {"x": points, "y": (points.prod(1) > 0).astype("int64")}
    hidden = static.nn.fc(static.data("x", [None, 2]), 16, activation="tanh")
    logits, label = static.nn.fc(hidden, 2), static.data("y", [None], "int64")
    accuracy = static.accuracy(logits, label)
    Adam(0.05).minimize(paddle.nn.functional.cross_entropy(logits, label))
    start()
    history = [exe.run(feed=feed, fetch_list=[accuracy])[0] for _ in range(200)]
    assert history[0] < 0.8 and history[-1] == 1
