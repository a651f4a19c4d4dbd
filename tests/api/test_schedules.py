"""Learning-rate schedules, against their first values."""

import numpy as np
import pytest

from irgrad import static
from irgrad.optimizer import SGD, lr

CASES = {
    "exponential": (lambda: lr.ExponentialDecay(8, 0.5), [8, 4, 2, 1]),
    "natural": (lambda: lr.NaturalExpDecay(8, np.log(2)), [8, 4, 2, 1]),
    "inverse": (lambda: lr.InverseTimeDecay(6, 1), [6, 3, 2, 1.5]),
    "step": (lambda: lr.StepDecay(8, 2, 0.5), [8, 8, 4, 4, 2]),
    "resumed": (lambda: lr.StepDecay(8, 2, 0.5, last_epoch=2), [4, 2, 2, 1]),
    "milestones": (lambda: lr.MultiStepDecay(8, [1, 3], 0.5), [8, 4, 4, 2, 2]),
    "piecewise": (lambda: lr.PiecewiseDecay([1, 3], [5, 7, 2]), [5, 7, 7, 2, 2]),
    "polynomial": (lambda: lr.PolynomialDecay(5, 2, 1, 2), [5, 2, 1, 1]),
    "cycle": (lambda: lr.PolynomialDecay(5, 2, 1, cycle=True), [5, 3, 1, 2, 1]),
    "noam": (lambda: lr.NoamDecay(4, 4, 16), [0, 1, 2, 3, 4, 8 / 5**0.5]),
    "warmup": (lambda: lr.LinearWarmup(9, 2, 0, 8), [0, 4, 9, 9]),
    "nested": (lambda: lr.LinearWarmup(lr.ExponentialDecay(8, 0.5), 2, 0, 8), [0, 4, 8, 4, 2]),
    "linear": (lambda: lr.LinearLR(8, 2, 0.5), [4, 6, 8, 8]),
    "lambda": (lambda: lr.LambdaDecay(2, lambda epoch: epoch + 1), [2, 4, 6, 8]),
    "product": (lambda: lr.MultiplicativeDecay(2, lambda epoch: epoch + 1), [2, 4, 12, 48]),
    "cosine": (lambda: lr.CosineAnnealingDecay(5, 3, 1), [5, 4, 2, 1, 2]),
    "restarts": (lambda: lr.CosineAnnealingWarmRestarts(4, 1, 3), [4, 4, 3, 1, 4]),
    "one cycle": (lambda: lr.OneCycleLR(8, 6, 4, 4, 0.5), [2, 5, 8, 7, 5, 4, 4]),
    "three phases": (lambda: lr.OneCycleLR(8, 5, 2, 0, 0.4, "linear", True), [4, 8, 4, 2, 0]),
    "cyclic": (lambda: lr.CyclicLR(1, 5, 2, 1, "triangular2"), [1, 3, 5, 1, 2, 3]),
    "shrinking": (lambda: lr.CyclicLR(1, 9, 1, None, "exp_range", 0.5), [1, 5, 1, 2]),
}


@pytest.mark.parametrize("case", CASES)
def test_rates_with_a_restart_at_each_step(case):
    make, expected = CASES[case]
    schedule = make()
    for rate in expected:
        assert schedule() == pytest.approx(rate)
        state, schedule = schedule.state_dict(), make()
        schedule.set_state_dict(state)
        schedule.step()


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_plateau(mode, sign):
    def make():
        return lr.ReduceOnPlateau(8, mode, 0.5, 1, 0.5, "abs", cooldown=1, min_lr=3)

    schedule, rates = make(), []
    for metric in [9, 8, 7.9, 7.8, 9, 9, 9]:
        schedule.step(np.array([sign * metric]))
        state, schedule = schedule.state_dict(), make()
        schedule.set_state_dict(state)
        rates.append(schedule())
    assert rates == [8, 8, 8, 4, 4, 4, 3]


def test_each_run_takes_the_rate_and_compiles_nothing(exe, start, stored, parameter, compilations):
    w, schedule = parameter(0.0), lr.ExponentialDecay(8, 0.5)
    (optimizer := SGD(schedule)).minimize(w * 1)
    start()
    for _ in range(3):
        exe.run()
        schedule.step()
    assert (stored(w), optimizer.get_lr()) == (-14, 1)
    optimizer.set_lr_scheduler(lr.ExponentialDecay(100, 0.5))
    exe.run()
    assert (stored(w), compilations()) == (-114, 1)


def test_a_schedule_reaches_clones_and_other_scopes(exe, parameter, main):
    w, schedule, scope = parameter(0.0), lr.ExponentialDecay(8, 0.5), static.Scope()
    SGD(schedule).minimize(w * 1)
    exe.run(static.default_startup_program(), scope=scope)
    schedule.step(2)
    assert exe.run(main.clone(), fetch_list=[w], scope=scope) == [-2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lr.PiecewiseDecay([1, 2], [1, 2]), ValueError, "need 3 values"),
        (lambda: lr.MultiStepDecay(1, [3, 2]), ValueError, "milestones must increase"),
        (lambda: lr.StepDecay(1, 0), ValueError, "step_size must be positive"),
        (lambda: lr.StepDecay(1, 2).set_state_dict({"last_epoch": 3}), ValueError, "last_lr"),
        (lambda: lr.ReduceOnPlateau(1).step([1, 2]), ValueError, "one number"),
        (lambda: SGD(lr.StepDecay(1, 2)).set_lr(1), RuntimeError, "LRScheduler"),
    ],
)
def test_bad_use(call, error, message):
    with pytest.raises(error, match=message):
        call()
