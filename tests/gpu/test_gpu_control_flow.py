"""Steps with control flow on a GPU: their graphs, their memory and their failures."""

import itertools
import signal

import numpy as np
import pytest
from control_cases import count, repeat
from differential import assert_close, build, check_compiled
from op_cases import apply

from irgrad import ir
from irgrad.dialects import control
from irgrad.dialects.control import call_host, loop
from irgrad.dialects.errors import BadIndexError, ShapeError
from irgrad.engine.compiler import CompiledFunction
from irgrad_runtime import abi
from irgrad_runtime.cuda import driver, dynamic_step
from irgrad_runtime.cuda.graph import Graph
from irgrad_runtime.cuda.memory import DeviceArray

X = np.linspace(0.1, 0.9, 6)
ROWS = np.linspace(-1, 1, 30, dtype="float32").reshape(5, 6)


def recurrence(rows):
    def trip(state, row):
        return [(state + row).tanh(), state]

    return loop(rows.emitter, trip, [rows.sum([0])], [rows])


def counting_step(body, target):
    """A function that adds 1 to the parameter `steps`, and returns what `body` gives."""
    module = ir.Module()
    with module.function() as f:
        f.set_parameter("steps", f.parameter("steps", [], "float64") + 1)
        f.returns(*body(f.argument([], "int64"), f.constant(X)))
    steps = DeviceArray.copy_of(driver.get_device(0), np.zeros(()))
    function = CompiledFunction(module.op, target=target)
    return lambda number: function.run([count(number)], (steps,)), steps


def test_a_scan_is_one_graph_launch(simulate):
    library, module = simulate(), build(recurrence, ROWS)
    function = module.compile(target="cuda")
    for _ in range(3):
        library.calls.clear()
        assert_close(function(ROWS), module.interpret(ROWS))
    assert [name for name in library.calls if "Graph" in name] == ["cuGraphLaunch"]


def test_a_long_scan_takes_several_graphs(cuda, monkeypatch, tmp_path):
    monkeypatch.setenv("IRGRAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(abi, "TRACE_LIMIT", 40)
    monkeypatch.setattr(dynamic_step, "MAX_GRAPHS", 3)
    rows = np.resize(ROWS, (60, 6))
    check_compiled(build(recurrence, rows), [rows], cuda)


def test_rows_need_no_alignment(cuda):
    """Each row is the state of an inner loop, and a factor whose runs could be read at once."""

    def outer(bytes_, floats, w):
        def trip(row, factor):
            (doubled,) = loop(w.emitter, lambda x, _: [x + x], [row], [w])
            return [doubled, factor.reshape((1, 65)).slice((0, 0), (1, 64)).broadcast((64, 64)) @ w]

        return loop(w.emitter, trip, [], [bytes_, floats])

    arrays = [
        np.arange(111, dtype="int8").reshape(3, 37),
        *(np.resize(ROWS, s) for s in [(3, 65), (64, 64)]),
    ]
    check_compiled(build(outer, *arrays), arrays, cuda)


def test_a_stack_grows_with_the_trips(cuda):
    module = build(lambda n, x: repeat(n, lambda _, y: [y.sin(), y], x), count(0), X)
    function = CompiledFunction(module.op, target=cuda)
    for trips in (3, 0, 40, 1):
        assert_close(function([count(trips), X]), module.interpret(count(trips), X))
    assert function.compilations == 1


def test_a_bad_index_ends_a_loop_and_writes_no_parameter(cuda):
    def total(n, x):
        return repeat(n, lambda trip, y: [y + apply("core.gather", x, trip)], x.sum())

    step, steps = counting_step(total, cuda)
    with pytest.raises(BadIndexError, match="op_cases.py:.*index 6 is out of range"):
        step(10**12)
    assert steps.read() == 0
    np.testing.assert_allclose(step(6), [2 * X.sum()])
    assert steps.read() == 1


def test_sizes_that_the_code_does_not_serve(cuda):
    step, steps = counting_step(lambda n, x: [x.slice((0,), (n,)).broadcast_like(x) + x], cuda)
    assert_close([*step(6), *step(1)], [2 * X, X[0] + X])
    with pytest.raises(ShapeError, match="control_flow.py:.*do not fit"):
        step(7)
    assert steps.read() == 2


def test_ctrl_c_stops_an_endless_loop(cuda, monkeypatch):
    """The signal comes from outside the simulator, whose callbacks would swallow it."""
    started, trips = Graph.start, itertools.count()

    def start(graph):
        started(graph)
        if next(trips) == 5:
            signal.raise_signal(signal.SIGINT)

    def endless(n, x):
        return loop(x.emitter, lambda go, y: [go, y.sin()], [n > 0, x])

    step, steps = counting_step(endless, cuda)
    step(0)
    monkeypatch.setattr(Graph, "start", start)
    with pytest.raises(KeyboardInterrupt):
        step(1)
    assert steps.read() == 1


def test_an_exception_in_a_host_call_writes_no_parameter(cuda, monkeypatch):
    monkeypatch.setitem(control.HOST_FUNCTIONS, "pick", lambda _, n: [np.array([4, 5][n])])
    step, steps = counting_step(lambda n, _: call_host(n.emitter, "pick", [n], [n.spec]), cuda)
    with pytest.raises(IndexError):
        step(2)
    assert steps.read() == 0
    assert step(1) == [5]


def test_profile_adds_up_the_trips(cuda):
    module = build(lambda n, x: repeat(n, lambda _, y: [y.sin()], x), count(0), X)
    function = module.compile(target=cuda)
    assert sum(each.seconds > 0 for each in function.profile(0, X)) < len(function.profile(2, X))
    assert all(each.seconds > 0 for each in function.profile(2, X))
