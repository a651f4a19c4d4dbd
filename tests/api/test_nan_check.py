"""`FLAGS_check_nan_inf` in static mode."""

import inspect

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn, static


@pytest.fixture(autouse=True)
def checking():
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    yield
    paddle.set_flags({"FLAGS_check_nan_inf": False})


def here():
    """A pattern for the caller's line."""
    return rf"test_nan_check\.py:{inspect.currentframe().f_back.f_lineno}:"


def test_the_first_op_is_named_and_no_parameter_changes(exe, start, parameter, stored):
    count, w = parameter(0.0), parameter(0.0)
    paddle.assign(count + 1, count)
    inverse, line = 1 / w, here()
    paddle.assign(paddle.tanh(inverse), w)  # finite again
    start()
    with pytest.raises(FloatingPointError, match=f"{line}.*core.divide makes infinity"):
        exe.run()
    assert stored(count) == stored(w) == 0
    paddle.set_flags({"FLAGS_check_nan_inf": False})
    exe.run()
    assert stored(count) == stored(w) == 1


def test_a_gradient_has_the_line_of_its_forward_op(exe, start, parameter):
    w = parameter([0.0, 1.0])
    root, line = (w * 2).sqrt(), here()
    paddle.optimizer.SGD().minimize(root.sum())
    start()
    with pytest.raises(FloatingPointError, match=f"{line}.* in the gradient of this line"):
        exe.run()


def test_an_op_in_a_loop_is_named(exe):
    lines = []

    def body(x):
        y, line = x.log(), here()
        lines.append(line)
        return [y]

    (y,) = static.nn.while_loop(lambda x: x > -5, body, [paddle.full([], 2.0)])
    with pytest.raises(FloatingPointError, match=f"{lines[0]}.*core.log makes NaN"):
        exe.run(fetch_list=[y])


def test_masks_and_padding_are_no_fault(exe, start, parameter, stored):
    w, mask = parameter(np.ones((1, 1, 2), "f")), static.data("mask", [2])
    weights = nn.functional.softmax(nn.functional.max_pool1d(w, 3, 1, 1) + mask)
    paddle.assign(weights, w)
    start()
    exe.run(feed={"mask": [0, -np.inf]})
    assert stored(w).tolist() == [[[1, 0]]]
    with pytest.raises(FloatingPointError, match="from an input"):
        exe.run(feed={"mask": [0, np.nan]})
