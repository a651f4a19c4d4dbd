"""What a compiled function promises its caller: specialization, checks, state and ownership."""

import numpy as np
import pytest
from differential import build

from irgrad import ir
from irgrad.dialects.errors import BadIndexError, DTypeError, IRError, ShapeError
from irgrad.dialects.value import broadcast_together
from irgrad.engine.compiler import CompiledFunction
from irgrad.passes.targets import find_target


def ones(*shape):
    return np.ones(shape, "float32")


def test_new_sizes_compile_only_once_more():
    module = build(
        lambda x, w: (x @ w).tanh().sum([0]), ones(5, 3), ones(3, 20), open_axes=[(0, 0)]
    )
    function = CompiledFunction(module.op)
    for rows in (5, 9, 2, 700, 5, 33):
        (y,) = function([ones(rows, 3), ones(3, 20)])
        np.testing.assert_allclose(y, rows * np.tanh(3), rtol=1e-5)
    assert function.compilations == 2


def test_an_open_size_may_turn_out_to_broadcast():
    def add(x, y):
        x, y = broadcast_together(x, y)
        return x + y

    function = build(add, ones(4), ones(4), open_axes=[(0, 0), (1, 0)]).compile()
    for left, right in [(4, 4), (7, 7), (1, 5), (6, 1), (1, 1), (0, 0), (0, 1), (9, 9)]:
        x, y = np.arange(left, dtype="float32"), ones(right)
        np.testing.assert_array_equal(function(x, y)[0], x + y)
    with pytest.raises(ShapeError, match=r"test_driver.py:\d+.*sizes 3 and 2 do not broadcast"):
        function(ones(3), ones(2))


def test_run_time_extents_refuse_an_image_smaller_than_the_window():
    def pool(x):
        return x.emitter.call("core.windows", x, window=(5,), stride=(2,), dilation=(1,)).sum([1])

    function = build(pool, ones(9), open_axes=[(0, 0)]).compile()
    assert [function(ones(size))[0].tolist() for size in (9, 8, 5)] == [[5] * 3, [5] * 2, [5]]
    with pytest.raises(ShapeError, match="does not fit"):
        function(ones(4))


def test_inputs_are_checked_and_may_be_strided():
    function = CompiledFunction(build(lambda x: x * 2, ones(3, 2)).op)
    strided = np.arange(12, dtype="float32").reshape(4, 3)[::-2].T
    np.testing.assert_array_equal(function([strided])[0], strided * 2)
    with pytest.raises(DTypeError, match="must be float32, but is float64"):
        function([np.ones((3, 2))])
    with pytest.raises(DTypeError, match="must be float32, but is >f4"):
        function([np.ones((3, 2), ">f4")])
    with pytest.raises(ShapeError, match=r"must have shape \[3, 2\], but has \[2, 3\]"):
        function([ones(2, 3)])
    with pytest.raises(IRError, match="takes 1 inputs, but gets 0"):
        function([])


def test_results_share_no_memory():
    x = ones(4)
    function = build(lambda x: [x, x, x.exp(), x.exp()], x).compile()
    arrays = [x, *function(x), *function(x)]
    assert not any(np.shares_memory(a, b) for at, a in enumerate(arrays) for b in arrays[:at])


STATEFUL = """
func.func @step(%labels: tensor<40xi64>) -> tensor<40xf32> {
  %a = builtin.parameter {parameter_name = "a"} : tensor<8xf32>
  %b = builtin.parameter {parameter_name = "b"} : tensor<8xf32>
  %flipped = core.flip %a {axes = [0]} : tensor<8xf32>
  %doubled = core.add %b, %b : tensor<8xf32>
  builtin.set_parameter %doubled {parameter_name = "a"}
  builtin.set_parameter %flipped {parameter_name = "b"}
  %picked = core.gather %doubled, %labels : tensor<40xf32>
  func.return %picked : tensor<40xf32>
}
"""


@pytest.fixture
def stateful():
    state = np.arange(8, dtype="float32"), np.arange(10, 18, dtype="float32")
    return CompiledFunction(ir.parse(STATEFUL, "step.mlir").op), state


def test_parameters_may_trade_places(stateful):
    function, (a, b) = stateful
    function.run([np.zeros(40, "int64")], (a, b))
    np.testing.assert_array_equal([a, b], [np.arange(20, 36, 2), np.arange(8)[::-1]])


@pytest.mark.parametrize("bad", [8, -1, 2**62])
@pytest.mark.parametrize("position", [0, 39])
def test_a_bad_index_names_its_line_and_writes_no_parameter(stateful, bad, position):
    function, state = stateful
    before, labels = np.array(state), np.zeros(40, "int64")
    labels[position] = bad
    with pytest.raises(BadIndexError, match=f"step.mlir:9:.*index {bad} is out of range.*below 8"):
        function.run([labels], state)
    np.testing.assert_array_equal(state, before)
    assert function.run([np.zeros(40, "int64")], state)[0][0] == 20


def test_a_table_with_no_rows_fails_every_index():
    table, rows = ones(0, 5000), np.zeros(3, "int64")
    module = build(lambda table, rows: table.emitter.call("core.gather", table, rows), table, rows)
    with pytest.raises(BadIndexError, match="below 0"):
        module.compile()(table, rows)


def test_a_result_too_large_for_memory_raises():
    module = build(lambda x: x.broadcast([2**25, 2**25]).exp(), ones(1))
    with pytest.raises(MemoryError):
        module.compile()(ones(1))


def test_profile_times_each_kernel_and_changes_nothing(stateful):
    function, (a, b) = stateful
    times = function.profile([np.zeros(40, "int64")], {"a": a, "b": b})
    assert times and all(each.seconds > 0 and each.place.startswith("step.mlir:") for each in times)
    np.testing.assert_array_equal(a, np.arange(8))


def test_a_dump_replays(tmp_path, monkeypatch):
    monkeypatch.setenv("IRGRAD_DUMP", str(tmp_path))
    x = ones(3, 4)
    (expected,) = build(lambda x: x.exp().sum([1]), x, open_axes=[(0, 0)]).compile()(x)
    (path,) = tmp_path.glob("*.mlir")
    replayed = ir.load(path).apply(path.with_suffix(".pipeline").read_text())
    assert "define i64 @step" in str(replayed)
    np.testing.assert_allclose(replayed.interpret(x)[0], expected, rtol=1e-6)


def test_the_environment_chooses_what_host_stands_for(monkeypatch):
    monkeypatch.setenv("IRGRAD_TARGET", "neon")
    assert find_target.__wrapped__("host") == find_target("neon")
    assert find_target.__wrapped__("avx2").name == "avx2"
