"""Optimizers against their textbook forms, on the loss `sum(w ** 2) / 2`."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn, static
from irgrad.optimizer import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Lamb,
    Momentum,
    Optimizer,
    RMSProp,
)
from irgrad.regularizer import L1Decay, L2Decay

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


def adagrad(rate, epsilon, total):
    w = FIRST
    for _ in range(STEPS):
        total = total + w**2
        w = w - rate * w / (np.sqrt(total) + epsilon)
    return w


def rmsprop(rate, rho=0.95, epsilon=1e-6, mu=0.0, centered=False):
    w, mean, square, velocity = FIRST, 0, 0, 0
    for _ in range(STEPS):
        mean, square = rho * mean + (1 - rho) * w, rho * square + (1 - rho) * w**2
        velocity = mu * velocity + rate * w / np.sqrt(square - centered * mean**2 + epsilon)
        w = w - velocity
    return w


def adadelta(rate, epsilon, rho):
    w, square, steps = FIRST, 0, 0
    for _ in range(STEPS):
        square = rho * square + (1 - rho) * w**2
        step = w * np.sqrt((steps + epsilon) / (square + epsilon))
        w, steps = w - rate * step, rho * steps + (1 - rho) * step**2
    return w


def adamax(rate, beta2, epsilon):
    w, mean, peak = FIRST, 0, 0
    for step in range(1, STEPS + 1):
        mean, peak = 0.9 * mean + 0.1 * w, np.maximum(abs(w), beta2 * peak + epsilon)
        w = w - rate * mean / (1 - 0.9**step) / peak
    return w


def lamb(rate, decay):
    w, mean, square = FIRST, 0, 0
    for step in range(1, STEPS + 1):
        mean, square = 0.9 * mean + 0.1 * w, 0.999 * square + 0.001 * w**2
        r = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-6) + decay * w
        w = w - rate * np.linalg.norm(w) / np.linalg.norm(r) * r
    return w


class OwnMomentum(Optimizer):
    def _create_accumulators(self, block, parameters):
        for each in parameters:
            self._add_accumulator("velocity", each)

    def _append_optimize_op(self, block, param_and_grad):
        parameter, gradient = param_and_grad
        velocity = self._get_accumulator("velocity", parameter)
        paddle.assign(0.8 * velocity + gradient, velocity)
        paddle.assign(parameter - self._create_param_lr(param_and_grad) * velocity, parameter)


CASES = {
    "adagrad": (lambda: Adagrad(0.1, 0.01, initial_accumulator_value=2), {}, adagrad(0.1, 0.01, 2)),
    "rmsprop": (lambda: RMSProp(0.01), {}, rmsprop(0.01)),
    "centered": (lambda: RMSProp(0.1, 0.8, 0.1, 0.5, True), {}, rmsprop(0.1, 0.8, 0.1, 0.5, True)),
    "adadelta": (lambda: Adadelta(0.5, 0.01, 0.8), {}, adadelta(0.5, 0.01, 0.8)),
    "adamax": (lambda: Adamax(0.1, beta2=0.9, epsilon=0.1), {}, adamax(0.1, 0.9, 0.1)),
    "lamb": (lambda: Lamb(0.1, 0.5), {}, lamb(0.1, 0.5)),
    "lamb that adapts": (lambda: Lamb(0.1, 0.0, always_adapt=True), {}, lamb(0.1, 0)),
    "lamb that excludes": (
        lambda: Lamb(0.1, exclude_from_weight_decay_fn=lambda p: p.name == "w"),
        {},
        adam(0.1, epsilon=1e-6),
    ),
    "subclass": (
        lambda: OwnMomentum(0.1, weight_decay=0.5),
        {"learning_rate": 2},
        momentum(0.3, 0.8),
    ),
    "clipped before decay": (
        lambda: SGD(0.1, weight_decay=0.5, grad_clip=nn.ClipGradByValue(0.5, -1)),
        {},
        momentum(0.1, gradient=lambda w: w.clip(-1, 0.5) + 0.5 * w),
    ),
    "sgd": (lambda: SGD(0.1), {}, momentum(0.1)),
    "l2": (lambda: SGD(0.1, weight_decay=0.5), {}, momentum(0.15)),
    "l2 as an object": (lambda: Momentum(0.1, weight_decay=L2Decay(0.5)), {}, momentum(0.15, 0.9)),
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


def test_gradients_are_edited_between_the_two_halves(exe, start, stored, parameter):
    w, optimizer = parameter(3.0), SGD(0.5)
    optimizer.apply_gradients([(p, g - 2) for p, g in optimizer.backward(w * w)])
    start()
    exe.run()
    assert stored(w) == 1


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


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (nn.ClipGradByValue(3.5), [3, -3.5, 3.5, 20]),
        (nn.ClipGradByNorm(6), [3, -4, 6, 20]),
        (nn.ClipGradByGlobalNorm(6.5), [1.5, -2, 6, 20]),
        (nn.ClipGradByGlobalNorm(14), [3, -4, 12, 20]),
    ],
)
def test_clipping(exe, start, stored, parameter, clip, expected):
    a, b, free = (
        parameter([0.0, 0.0]),
        parameter(np.float32([0])),
        parameter([0.0], need_clip=False),
    )
    weights = paddle.to_tensor(np.array([3.0, -4.0]))
    SGD(1.0, grad_clip=clip).minimize((a * weights).sum() + (12 * b + 20 * free).sum())
    start()
    exe.run()
    np.testing.assert_allclose(-np.concatenate([stored(x) for x in (a, b, free)]), expected)


def test_a_subclasses_ops_are_left_out_for_evaluation(exe, start, stored, parameter, main):
    w = parameter(1.0)
    ops, _ = OwnMomentum(0.5, grad_clip=nn.ClipGradByNorm(9)).minimize(loss := w * 2)
    assert {op.role for op in ops} == {"update"}
    start()
    assert exe.run(main.clone(for_test=True), fetch_list=[loss]) == [2] and stored(w) == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda w: Adamax(beta1=1), ValueError, "beta1 must be in"),
        (lambda w: RMSProp(0.1, epsilon=-1), ValueError, "epsilon must be at least 0"),
        (lambda w: nn.ClipGradByNorm(0), ValueError, "clip_norm must be positive"),
        (lambda w: nn.ClipGradByValue(-1), ValueError, "min <= max"),
        (lambda w: Optimizer(0.1).minimize(w * w), NotImplementedError, "_append_optimize_op"),
        (lambda w: SGD(0.1)._get_accumulator("peak", w), ValueError, "no accumulator 'peak'"),
    ],
)
def test_bad_use(parameter, call, error, message):
    with pytest.raises(error, match=message):
        call(parameter(1.0))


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
