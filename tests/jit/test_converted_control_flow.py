"""Python's own run of each function on NumPy arrays is the answer."""

import inspect

import numpy as np
import pytest
from flow_cases import CASES

import irgrad as paddle
from irgrad import static
from irgrad.jit import ConversionError, to_static

_random = np.random.default_rng(0)
INPUTS = [
    _random.normal(mean, scale, (rows, 3))
    for rows, scale, mean in [(1, 1, 1), (2, 0.1, 0.1), (4, 2, 0), (5, 1, -1), (3, 1, 2)]
]
ROWS = [static.InputSpec([None, 3], "float64")]


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def op_names(function):
    blocks = function.concrete_program.main_program.blocks
    return [op.name().rpartition(".")[2] for block in blocks for op in block.ops]


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_one_program_gives_the_values_and_the_gradients_of_python(function):
    fast = to_static(function, ROWS, full_graph=True)
    for array in INPUTS:
        x = paddle.to_tensor(array, stop_gradient=False)
        results = as_tuple(fast(x))
        for got, wanted in zip(results, as_tuple(function(array)), strict=True):
            assert isinstance(got, int) == isinstance(wanted, int)
            np.testing.assert_allclose(got, wanted, 1e-12)
        (slope,) = paddle.grad(results[0].sum(), x)
        step = 1e-6 * np.cos(np.arange(array.size)).reshape(array.shape)
        above, below = (np.sum(as_tuple(function(array + each))[0]) for each in (step, -step))
        np.testing.assert_allclose(np.sum(slope.numpy() * step), (above - below) / 2, 1e-5, 1e-12)
    assert fast.get_traced_count() == 1


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_known_sizes(function):
    got = as_tuple(to_static(function, full_graph=True)(paddle.to_tensor(INPUTS[2])))
    for pair in zip(got, as_tuple(function(INPUTS[2])), strict=True):
        np.testing.assert_allclose(*pair, 1e-12)


def test_third_derivative_through_a_loop():
    @to_static(full_graph=True)
    def power(x, limit):
        y = x
        while y < limit:
            y = y * x
        return y

    x = paddle.to_tensor(2.0, stop_gradient=False)
    y, found = power(x, paddle.to_tensor(20.0)), []
    for _ in range(3):
        (y,) = paddle.grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == [5 * 2**4, 20 * 2**3, 60 * 2**2]


def test_python_conditions_add_no_ops():
    @to_static(full_graph=True)
    def function(x, count):
        for at in range(count):
            if at % 2 or at == 0:
                x = paddle.tanh(x)
        return x

    function(paddle.ones([2]), 4)
    assert op_names(function) == ["data", "tanh", "tanh", "tanh"]


def test_a_long_tensor_is_scanned_unless_the_body_needs_python_positions():
    def total(x, weights):
        y = 0
        for at, row in enumerate(x):
            y = y + row * (weights[at] if weights else 2)
        return y

    fast, x = to_static(total, full_graph=True), paddle.ones([40, 2])
    assert fast(x, None).tolist() == [80, 80]
    assert op_names(fast).count("scan") == 1
    assert fast(x, list(range(40))).tolist() == [780, 780]
    assert "scan" not in op_names(fast)


def test_a_loop_that_needs_a_first_trip_may_have_none():
    @to_static(input_spec=[static.InputSpec([None])], full_graph=True)
    def last(x):
        found = None
        for element in x:
            found = element
        return found

    assert last(paddle.to_tensor([1.0, 2.0])).item() == 2
    assert last(paddle.zeros([0])) is None


def test_a_state_that_grows():
    @to_static(full_graph=True)
    def doubling(x):
        while x.sum() < 10:
            x = paddle.concat([x, x[-1:] * 2])
        return x

    assert doubling(paddle.ones([1])).tolist() == [1, 2, 4, 8]
    assert doubling(paddle.full([1], 4.0)).tolist() == [4, 8]


def test_items_assigned_in_a_loop():
    @to_static(input_spec=[static.InputSpec([None])], full_graph=True)
    def running(x):
        sums = paddle.zeros([len(x) + 1])
        for at in range(len(x)):
            sums[at + 1] = sums[at] + x[at]
        return sums

    assert running(paddle.to_tensor([1.0, 2.0, 4.0])).tolist() == [0, 1, 3, 7]


def test_an_open_list_is_returned_as_a_list():
    @to_static(full_graph=True)
    def halves(x):
        found = []
        while x > 1:
            x = x / 2
            found.append(x)
        return found

    assert [x.item() for x in halves(paddle.to_tensor(8.0))] == [4, 2, 1]
    assert halves(paddle.to_tensor(0.5)) == []


def test_each_trip_and_each_call_draws_anew():
    @to_static(full_graph=True)
    def draws(count):
        found = []
        for _ in range(count):
            found.append(paddle.rand([]))
        return paddle.stack(found)

    count = paddle.to_tensor(5)
    assert len({*draws(count).tolist(), *draws(count).tolist()}) == 10


def test_a_variable_that_the_path_did_not_assign_fails_the_run():
    @to_static(full_graph=True)
    def function(x):
        if x > 0:
            y = x
        return y

    assert function(paddle.to_tensor(1.0)).item() == 1
    with pytest.raises(IndexError, match="test_converted_control_flow.py"):
        function(paddle.to_tensor(-1.0)).item()


def checked_division(x, steps):
    assert (x * 2).shape == x.shape
    for row in x:
        if row < 0:
            raise ValueError(f"{row.item()} is negative")
    assert steps.min() > 0, "no progress"
    while x.max() > 1:
        x = x - steps
    return x * 2 ** (len(x) - 2)


def test_checks_on_tensors_raise_as_in_python(tmp_path):
    specs = [static.InputSpec([None]), static.InputSpec([])]
    fast, x, one = to_static(checked_division, specs), paddle.to_tensor([2.0, 3.0]), paddle.ones([])
    assert fast(x, one).tolist() == [0, 1]
    assert fast(x[:1], one).tolist() == [0.5]
    with pytest.raises(ValueError, match="-2.0 is negative"):
        fast(-x, one)
    with pytest.raises(AssertionError, match="no progress"):
        fast(x, -one)
    assert fast.get_traced_count() == 1

    paddle.jit.save(fast, tmp_path / "f")
    loaded = paddle.jit.load(tmp_path / "f")
    assert loaded(x, one).tolist() == [0, 1]
    with pytest.raises(IndexError):
        loaded(-x, one).numpy()


def test_a_failed_check_does_not_repeat_a_change():
    @to_static(full_graph=True)
    def function(x):
        x.add_(paddle.ones([]))
        assert x < 0

    with pytest.raises(AssertionError, match="enable_to_static"):
        function(x := paddle.zeros([]))
    assert x.item() == 1


def test_in_a_static_program():
    paddle.enable_static()
    try:
        with static.program_guard(static.Program()):
            y = to_static(CASES[0])(static.data("x", [None, 3], "float64"))
            (got,) = static.Executor().run(None, {"x": INPUTS[3]}, [y])
    finally:
        paddle.disable_static()
    np.testing.assert_allclose(got, CASES[0](INPUTS[3]))


def different_kinds(x):
    y = None
    if x.sum() > 0:
        y = x
    return x if y is None else -y  # at fault


def python_index(x):
    return x * [2, 3][int(x.sum() > 0)]  # at fault


def reads_a_value(x):
    return x * float(x.numpy().sum())  # at fault


def catches_a_read(x):
    try:
        return x * x.tolist()[0]  # at fault
    except TypeError:
        return x * 0


def raises_in_a_branch(x):
    try:
        if x.sum() > 0:
            x = x * 2
            raise KeyError  # at fault
    except KeyError:
        return x * 5
    return x


def changes_an_alias(x):
    first, second = x * 1, x * 2
    chosen = first if x.sum() > 0 else second  # at fault
    chosen[0] = 7.0
    return first + second


def pops_an_open_list(x):
    found = [x]
    if x.sum() > 0:
        found.append(x * 2)
    return found.pop()  # at fault


def changes_a_chosen_list(x):
    first, second = [x], [x * 2]
    chosen = first if x.sum() > 0 else second
    chosen.append(x)  # at fault
    return sum(first)


def steps_an_iterator(x):
    numbers = iter([1, 2, 3])
    if x.sum() > 0:  # at fault
        x = x + next(numbers)
    return x * next(numbers)


def resumes_an_iterator(x):
    numbers = iter([1, 2, 3])
    for number in numbers:
        if x.sum() > number:
            break
    return x * next(numbers, 9)  # at fault


def looks_up_a_number(x):
    return x * {1: 5}.get(int(x.sum() > 0), 3)  # at fault


@pytest.mark.parametrize(
    "function",
    [
        different_kinds,
        python_index,
        reads_a_value,
        catches_a_read,
        raises_in_a_branch,
        changes_an_alias,
        pops_an_open_list,
        changes_a_chosen_list,
        steps_an_iterator,
        resumes_an_iterator,
        looks_up_a_number,
    ],
)
def test_what_cannot_be_converted_raises_with_its_line_or_runs_eagerly(function):
    lines, start = inspect.getsourcelines(function)
    line = start + ["# at fault" in x for x in lines].index(True)
    place = rf"test_converted_control_flow.py:{line}\b"
    x = paddle.to_tensor([1.0, 2.0])
    with pytest.raises(ConversionError, match=place):
        to_static(function, full_graph=True)(x)
    lenient = to_static(function)
    with pytest.warns(UserWarning, match=place):
        assert lenient(x).tolist() == function(x).tolist()
    assert lenient(-x).tolist() == function(-x).tolist()
