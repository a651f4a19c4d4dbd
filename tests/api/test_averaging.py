"""Averages of a parameter that takes the values 1, 2, 3, ..."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import static
from irgrad.incubate import ModelAverage


@pytest.fixture
def w(parameter):
    paddle.optimizer.SGD(1.0).minimize(-(counter := parameter(np.float32([0]))).sum())
    return counter


def moving(**options):
    average = static.ExponentialMovingAverage(**options)
    average.update()
    return average


def averages(average, exe, read, steps):
    for step in range(1, steps + 1):
        exe.run()
        with average.apply(exe):
            found = read().item()
        assert read() == step
        yield found


def test_moving_average(exe, start, stored, w):
    average = moving(decay=0.5)
    start()
    expected = [np.average(range(1, n + 1), weights=2.0 ** np.arange(n)) for n in (1, 2, 3)]
    assert list(averages(average, exe, lambda: stored(w), 3)) == pytest.approx(expected)


def test_moving_average_that_starts_with_a_low_decay(exe, start, stored, w):
    average = moving(decay=0.9, thres_steps=w)
    start()
    expected = [1, np.average([1, 2], weights=[9 / 11 * 3 / 12, 9 / 12])]
    assert list(averages(average, exe, lambda: stored(w), 2)) == pytest.approx(expected)


def test_model_average_covers_the_last_two_windows(exe, start, stored, w):
    average = ModelAverage(0.5, min_average_window=2, max_average_window=3)
    start()
    firsts = [1, 1, 1, 3, 3, 3, 5, 5, 5, 8]  # windows end at the steps 2, 4, 7 and 10
    expected = [(first + last) / 2 for last, first in enumerate(firsts, 1)]
    assert list(averages(average, exe, lambda: stored(w), 10)) == expected


def test_apply_and_restore(exe, start, stored, parameter, main, w):
    left, unused = parameter(0.0, do_model_average=False), parameter(5.0)
    paddle.increment(left)
    average = ModelAverage(1)
    start()
    exe.run(main.clone(for_test=True))
    with average.apply(exe):
        assert stored(unused) == 5  # there is no average yet
    exe.run()
    exe.run()
    with pytest.raises(KeyError), average.apply(exe):
        raise KeyError
    with average.apply(exe, need_restore=False):
        pass
    assert (stored(w), stored(left)) == (1.5, 3)
    average.restore(exe)
    assert stored(w) == 2
    with pytest.raises(RuntimeError, match="nothing to restore"):
        average.restore(exe)


def test_an_average_needs_parameters():
    with pytest.raises(ValueError, match="build the model first"):
        static.ExponentialMovingAverage()


@pytest.mark.parametrize("averaged", [True, False])
def test_running_statistics(exe, start, stored, main, averaged):
    options = {"moving_mean_name": "mean", "do_model_average_for_mean_and_var": averaged}
    static.nn.batch_norm(paddle.full([2, 1], 4.0), momentum=0.5, **options)
    average = ModelAverage(1)
    start()
    exe.run()
    exe.run()
    with average.apply(exe):
        assert stored(main.global_block().var("mean")) == (2.5 if averaged else 3)
