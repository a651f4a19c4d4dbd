"""Control flow, sizes from data and host calls in native code."""

import signal
import threading

import numpy as np
import pytest
from control_cases import CONTROL_CASES, count, repeat
from differential import build, check_compiled, symbolic, with_gradient
from op_cases import apply

from irgrad import ir
from irgrad.dialects import control
from irgrad.dialects.control import call_host, cond, loop
from irgrad.dialects.errors import BadIndexError, ShapeError
from irgrad.dialects.kernel import LaunchOp
from irgrad.engine.compiler import CompiledFunction

X = np.linspace(0.1, 0.9, 6)


@pytest.mark.parametrize("case", [case for case in CONTROL_CASES if case.smooth], ids=str)
def test_second_derivatives(case):
    module, arrays = with_gradient(case.module(open_sizes=True), case.arrays())
    module = ir.parse(str(module).replace("@f_grad", "@f"))
    module, arrays = with_gradient(module, arrays)
    check_compiled(symbolic(module, arrays), arrays)


def test_any_trip_count_is_one_compilation():
    module = build(lambda n, x: repeat(n, lambda _, y: [y.sin(), y], x), count(0), X)
    function = CompiledFunction(module.op)
    for trips in (3, 0, 5000, 1, 70):
        arrays = [count(trips), X]
        for got, expected in zip(function(arrays), module.interpret(*arrays), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-11, strict=True)
    assert function.compilations == 1


def test_state_values_may_trade_places():
    module = build(
        lambda n, x: repeat(n, lambda _, a, b, c: [b, c, a + b], x, x * 2, x * 3), count(0), X
    )
    check_compiled(module, [count(7), X])


@pytest.mark.parametrize("label", ["array_is_read_and_written", "array_is_written_in_a_branch"])
def test_a_loop_that_fills_an_array_works_only_on_its_rows(label):
    case = next(case for case in CONTROL_CASES if case.label == label)
    module, _ = with_gradient(case.module(), case.arrays())
    for op in module.apply("lower").op.walk():
        if isinstance(op, LaunchOp) and isinstance(op.parent_op(), control.RegionOp):
            sizes = [*op.attrs["space"], *(n for loop in op.loops for n in loop.attrs["over"])]
            assert all(isinstance(size, int) for size in sizes)
            assert not op.attrs["inherits"] or op.attrs["places"][0].startswith("state")


def test_a_size_of_zero_from_data():
    def head(n, x):
        rows = x.reshape((3, 2)).slice((0, 0), (n, 2)).exp()
        return [rows, rows.sum([0]), rows.mT @ rows, rows @ rows.mT]

    for length in (0, 1, 3):
        check_compiled(build(head, count(0), X), [count(length), X])


@pytest.mark.parametrize(
    "length, message",
    [
        (7, "do not fit"),
        (-1, "do not fit|cannot make"),
        (2**40, "do not fit"),
        (0, "has no answer"),
    ],
)
def test_a_bad_size_from_data_names_its_line(length, message):
    function = build(lambda n, x: x.slice((0,), (n,)).max(), count(0), X).compile()
    with pytest.raises(ShapeError, match=f"test_control_flow.py:.*({message})"):
        function(length, X)
    assert function(2, X) == [X[1]]


def test_a_size_from_data_may_turn_out_to_broadcast():
    function = build(lambda n, x: x.slice((0,), (n,)).broadcast_like(x) + x, count(0), X).compile()
    np.testing.assert_array_equal(function(6, X)[0], 2 * X)
    np.testing.assert_array_equal(function(1, X)[0], X[0] + X)


def test_sizes_that_multiply_past_any_memory_raise():
    function = build(lambda n, x: x.sum().broadcast((n, n, n)).exp(), count(0), X).compile()
    for size in (2**31 - 1, 2**17):
        with pytest.raises((ShapeError, MemoryError)):
            function(size, X)
    assert function(2, X)[0].shape == (2, 2, 2)


def test_shapes_may_clash_in_a_branch_that_is_not_taken():
    def choose(flag, x, y):
        return cond(x.emitter, flag, lambda: [x + y], lambda: [x])

    arrays = [np.array(False), X, X[:4]]
    module = build(choose, *arrays, open_axes=[(1, 0), (2, 0)])
    check_compiled(module, arrays)
    with pytest.raises(ShapeError, match=r"test_control_flow.py:.*float64\[6\] and float64\[4\]"):
        module.compile()(True, X, X[:4])


def counting_step(body):
    """A compiled function that adds 1 to the parameter `steps`, and returns what `body` gives."""
    module = ir.Module()
    with module.function() as f:
        f.set_parameter("steps", f.parameter("steps", [], "float64") + 1)
        f.returns(*body(f.argument([], "int64"), f.constant(X)))
    steps = np.zeros(())
    function = CompiledFunction(module.op)
    return lambda number: function.run([count(number)], (steps,)), steps


def test_a_bad_index_in_a_loop_writes_no_parameter():
    def total(n, x):
        return repeat(n, lambda trip, y: [y + apply("core.gather", x, trip)], x.sum())

    step, steps = counting_step(total)
    with pytest.raises(BadIndexError, match="index 6 is out of range"):
        step(10**12)
    assert steps == 0
    np.testing.assert_allclose(step(6), [2 * X.sum()])
    assert steps == 1


def test_ctrl_c_stops_an_endless_loop():
    step, steps = counting_step(
        lambda n, x: loop(x.emitter, lambda go, y: [go, y.sin()], [n > 0, x])
    )
    step(0)
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        step(1)
    assert steps == 1


def test_an_exception_in_a_host_call_reaches_the_caller_intact(monkeypatch):
    error = LookupError("from the callback")

    def double(_, number):
        if number < 0:
            raise error
        return [number * 2]

    monkeypatch.setitem(control.HOST_FUNCTIONS, "double", double)
    step, steps = counting_step(lambda n, _: call_host(n.emitter, "double", [n], [n.spec]))
    with pytest.raises(LookupError) as raised:
        step(-1)
    assert raised.value is error and steps == 0
    assert step(21) == [42]


def test_a_host_call_that_gives_the_wrong_shape_names_its_line(monkeypatch):
    monkeypatch.setitem(control.HOST_FUNCTIONS, "short", lambda _, x: [x[:2]])
    module = build(lambda x: call_host(x.emitter, "short", [x + 1], [x.spec]), X)
    with pytest.raises(ShapeError, match=r"test_control_flow.py:.*must have shape \[6\]"):
        module.compile()(X)


def test_profile_adds_up_the_trips():
    function = build(lambda n, x: repeat(n, lambda _, y: [y.sin()], x), count(0), X).compile()
    assert sum(each.seconds > 0 for each in function.profile(0, X)) < len(function.profile(2, X))
    assert all(each.seconds > 0 for each in function.profile(2, X))
