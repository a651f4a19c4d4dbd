"""Programs as views of the IR, and how executors and scopes run them."""

import inspect
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import irgrad as paddle
from irgrad import static
from irgrad.dialects.text import parse

FEED = {"x": np.array([[1.0, 2.0]]), "y": np.array([[1.0]])}


@pytest.fixture
def model(parameter, start):
    """A regression whose prediction is 3, and whose first step takes it to 2."""
    x, y = static.data("x", [None, 2], "float64"), static.data("y", [None, 1], "float64")
    w = parameter(np.ones((2, 1)), "w")
    prediction = x @ w
    loss = paddle.nn.functional.mse_loss(prediction, y)
    paddle.optimizer.Momentum(0.05).minimize(loss)
    start()
    return SimpleNamespace(x=x, w=w, prediction=prediction, loss=loss)


def names(program):
    return [op.name() for op in program.global_block().ops]


def test_ops_show_operands_attributes_and_places(main):
    block = main.global_block()
    x = static.data("x", [None, 3])
    y, line = x.transpose([1, 0]), inspect.currentframe().f_lineno
    data, transpose = block.ops
    assert (data.name(), data.attrs()["name"], data.attrs()["shape"]) == ("core.data", "x", [-1, 3])
    assert transpose.operand(0).source() is x and transpose.result(0) is y is block.var(y.name)
    assert (transpose.attrs(), y.shape, y.name) == ({"perm": [1, 0]}, [3, -1], "transpose.tmp_0")
    assert transpose.location == f"{__file__}:{line}:15"
    assert "core.transpose %x" in repr(transpose)


def test_inner_value_of_a_call_can_be_fetched(exe, main):
    paddle.to_tensor([1.0, 3.0]).mean()
    (total,) = (op for op in main.global_block().ops if op.name() == "core.reduce_sum")
    assert exe.run(fetch_list=total.results()) == [4]


def test_ops_have_roles_and_state_is_read_and_written_once(main, model):
    paddle.assign(model.w * 2, model.w)
    ops = main.global_block().ops
    assert list(dict.fromkeys(op.role for op in ops)) == ["forward", "backward", "update"]
    mentions = [op.name() for op in ops if op.attrs().get("parameter_name") == "w"]
    assert mentions == ["builtin.parameter", "builtin.set_parameter"]
    assert [p.name for p in main.all_parameters()] == ["w"]
    lasting = [tensor.name for tensor in main.list_vars() if tensor.persistable]
    assert lasting == ["w", "learning_rate_0", "w_velocity_0"]


@pytest.mark.parametrize("name", ['a/../"b"\n}', "é 1", "0", "x_1", ""])
def test_any_name_survives_the_text(exe, main, name):
    y = paddle.tanh(static.data(name, [1]), name=name + "out") * 0
    text = str(main)
    loaded = static.Program.from_module(parse(text))
    assert loaded.global_block().ops[0].attrs()["name"] == name
    assert exe.run(loaded, {name: np.ones(1, "f")}, [y.name]) == [0]


def test_training_program_survives_the_text(exe, main, model):
    loaded = static.Program.from_module(parse(str(main)))
    assert [exe.run(loaded, FEED, [model.loss])[0] for _ in range(2)] == pytest.approx([4, 1])
    assert [p.name for p in loaded.all_parameters()] == ["w"]


def test_module_with_arguments_and_calls_becomes_a_program(exe):
    module = parse("""
        func.func @square(%x: tensor<?xf32>) -> tensor<?xf32> {
          %y = core.multiply %x, %x : tensor<?xf32>
          func.return %y : tensor<?xf32>
        }
        func.func @main(%a: tensor<?xf32>) -> tensor<?xf32> {
          %b = func.call @square(%a) : (tensor<?xf32>) -> tensor<?xf32>
          func.return %b : tensor<?xf32>
        }""")
    program = static.Program.from_module(module)
    a = program.global_block().var("a")
    a.stop_gradient = False
    fetches = [program.outputs, static.gradients(program.outputs, a)]
    assert exe.run(program, {"a": [3]}, fetches) == [9, 6]


def test_to_module_is_a_pruned_copy(main):
    x = static.data("x", [2])
    y, _ = x.exp(), x.sin()
    module = main.to_module([y])
    assert names(static.Program.from_module(module)) == ["core.data", "core.exp"]
    module.body.block.first_op.detach()
    assert names(main) == ["core.data", "core.exp", "core.sin"]


def test_clones_grow_on_their_own(exe, main):
    x = static.data("x", [], "float32")
    clone = main.clone()
    with static.program_guard(clone):
        doubled = x * 2
    assert exe.run(clone, {"x": 4}, [doubled]) == [8]
    assert names(main) == ["core.data"]


def test_full_clone_trains(exe, main, model):
    exe.run(main.clone(), FEED)
    assert exe.run(main, FEED, [model.loss]) == pytest.approx([1])


def test_clone_for_test_never_updates(exe, main, model, stored):
    later = model.w.sum()
    test = main.clone(for_test=True)
    assert {op.role for op in test.global_block().ops} == {"forward"}
    for _ in range(2):
        assert exe.run(test, FEED, [model.loss, later]) == [4, 2]
    assert exe.run(main, FEED, [later]) == pytest.approx([1.4])


def test_clone_for_test_keeps_gradients_and_assignments_of_the_forward_pass(
    exe, start, main, parameter
):
    counter = static.create_global_var([1], 0, "int64", persistable=True)
    paddle.increment(counter)
    w = parameter(3.0)
    loss = static.gradients(w * w, w)[0] ** 2
    paddle.optimizer.SGD(0.1).minimize(loss)
    test = main.clone(for_test=True)
    start()
    assert [exe.run(test, fetch_list=[loss, counter]) for _ in range(2)] == [[36, 1], [36, 2]]


def test_normalize_program_keeps_only_inference(exe, main, model):
    pruned = static.normalize_program(main, [model.x], [model.prediction])
    assert names(pruned) == ["core.data", "builtin.parameter", "core.matmul"]
    assert "-> tensor<?x1xf64>" in str(pruned)
    assert exe.run(pruned, {"x": FEED["x"]}, pruned.outputs) == [3]


def test_edits_after_a_run_are_seen(exe, start, parameter):
    w = parameter(2.0)
    loss = w * w
    start()
    assert exe.run(fetch_list=[loss]) == exe.run(fetch_list=[loss]) == [4]
    paddle.assign(w + 1, w)
    assert [exe.run(fetch_list=[loss])[0] for _ in range(2)] == [4, 9]
    paddle.assign(-loss, loss)
    assert exe.run(fetch_list=[loss]) == [-16]


def test_assignment_takes_effect_in_program_order(exe, start, stored, parameter):
    w = parameter([1.0, 2.0])
    before = w.sum()
    paddle.assign(static.data("new", [None], "float64"), w)
    fetches = [before, w.sum()]
    start()
    assert exe.run(feed={"new": np.array([5.0, 6.0])}, fetch_list=fetches) == [3, 11]
    assert stored(w).tolist() == [5, 6]


def test_run_needs_only_the_feeds_that_it_uses(exe, main):
    x, _ = static.data("x", [2], "int32"), static.data("unused", [1])
    compiled = static.CompiledProgram(main)
    for feed in ({"x": [1, 2]}, {"x": np.array([1, 2], "int32"), "unused": None}):
        first, second = exe.run(compiled, feed, (x.sum(), [x.name]))
        assert (first, second.tolist()) == (3, [1, 2])


def test_results_alias_nothing(exe, start, stored, parameter):
    x, w = static.data("x", [2], "float64"), parameter([1.0, 2.0])
    start()
    fed = np.zeros(2)
    results = exe.run(feed={"x": fed}, fetch_list=[x, x, w])
    results[0] += 9
    results[2] += 9
    np.asarray(static.global_scope().find_var(w.name).get_tensor())[:] = 9
    assert (fed.tolist(), results[1].tolist(), stored(w).tolist()) == ([0, 0], [0, 0], [1, 2])


def test_scopes_hold_separate_state(exe, place, main, model):
    other = static.Scope()
    exe.run(static.default_startup_program(), scope=other)
    assert other.find_var("missing") is None
    other.find_var("w").get_tensor().set(np.zeros((2, 1)), place)
    losses = [exe.run(main, FEED, [model.loss], scope=scope)[0] for scope in (None, other) * 2]
    assert losses == pytest.approx([4, 1, 1, 0.25])


def test_startup_and_set_program_state_reach_compiled_code(exe, start, main, model):
    exe.run(main, FEED, [model.loss])
    start()
    assert exe.run(main, FEED, [model.loss]) == [4]
    weights = np.array([[3.0], [1.0]])
    with pytest.warns(UserWarning, match="'other'"):
        static.set_program_state(main, {"w": weights, "other": 0})
    assert exe.run(main, FEED, [model.loss]) == [16]
    assert weights.tolist() == [[3], [1]]


def test_name_guard_restarts_and_restores_the_numbering():
    unique_name = paddle.utils.unique_name
    made = [unique_name.generate("fc")]
    with unique_name.guard("inner_"):
        made.append(unique_name.generate("fc"))
    assert [*made, unique_name.generate("fc")] == ["fc_0", "inner_fc_0", "fc_1"]


def test_values_under_two_name_guards_stay_distinct(exe):
    values = []
    for number in (1, 2):
        with paddle.utils.unique_name.guard():
            values.append(paddle.full([], number))
    assert exe.run(fetch_list=values) == [1, 2]


@pytest.mark.parametrize(
    "page",
    [
        "static-api.md",
        "tensor-api.md",
        "control-flow.md",
        "layers.md",
        "nn-functions.md",
        "custom-ops.md",
        "optimizers.md",
        "ragged.md",
        "editing.md",
        "profiler.md",
        "eager.md",
        "data.md",
        "model.md",
    ],
)
def test_manuals_examples_print_what_they_say(capsys, page):
    manual = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    code = "\n".join(part.split("```")[0] for part in manual.split("```python\n")[1:])
    said = [line.rpartition("# ")[2] for line in code.splitlines() if line.startswith("print(")]
    paddle.disable_static()
    exec(code, {})  # noqa: S102
    assert said and capsys.readouterr().out.splitlines() == said
