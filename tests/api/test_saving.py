"""Checkpoints, chosen variables and inference models, and the files that they refuse."""

import io
import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import irgrad as paddle
from irgrad import nn, static
from irgrad.optimizer import lr
from irgrad_tools import opt, run

X = np.random.default_rng(0).normal(size=(6, 3)).astype("float32")
CHECKPOINT, MODEL = Path("m.checkpoint.safetensors"), Path("m.inference.safetensors")
RELEASED = Path(__file__).parent / "saved" / "version1.safetensors"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def affine(parameter, start):
    """`x @ w + b`, whose parameters have their values."""
    x = static.data("x", [None, 3])
    w = parameter(np.arange(6, dtype="float32").reshape(3, 2), "w")
    b = parameter(np.float32([1, -1]), "b", trainable=False)
    y = paddle.add(x @ w, b, name="y")
    start()
    return SimpleNamespace(x=x, w=w, b=b, y=y, expected=X @ np.arange(6).reshape(3, 2) + [1, -1])


def state():
    scope = static.global_scope()
    return {name: np.array(scope.find_var(name)) for name in scope.local_var_names()}


def zero_state(program):
    static.set_program_state(program, {name: np.zeros_like(x) for name, x in state().items()})
    return state()


def edit(path, header=None, tensors=None, text=None):
    """Rewrites a saved file with safetensors alone. A tensor given as None goes."""
    with safetensors.safe_open(path, "np") as file:
        old = json.loads(file.metadata()["irgrad"])
    arrays = safetensors.numpy.load(path.read_bytes()) | (tensors or {})
    if text:
        arrays["@program"] = np.frombuffer(text(bytes(arrays["@program"]).decode()).encode(), "u1")
    arrays = {name: x for name, x in arrays.items() if x is not None}
    path.write_bytes(safetensors.numpy.save(arrays, {"irgrad": json.dumps(old | (header or {}))}))


def served(exe, path, *arrays):
    with static.scope_guard(static.Scope()):
        program, inputs, outputs = static.load_inference_model(path, exe)
        return exe.run(program, dict(zip(inputs, arrays, strict=True)), outputs)


def trainer():
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup), paddle.utils.unique_name.guard():
        x = static.data("x", [None, 3])
        y = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1D(8), nn.Dropout(0.5), nn.Linear(8, 1))(x)
        loss, optimizer = (y * y).mean(), paddle.optimizer.Adam(0.1)
        optimizer.minimize(loss)
    return SimpleNamespace(main=main, startup=startup, x=x, y=y, loss=loss, optimizer=optimizer)


def test_resuming_a_rebuilt_program_equals_never_stopping(exe):
    def train(model):
        return [exe.run(model.main, {"x": X}, [model.loss])[0] for _ in range(3)], state()

    paddle.seed(-5)
    first = trainer()
    exe.run(first.startup)
    first.optimizer.set_lr(0.03)
    train(first)
    static.save(first.main, "deep/er/m")
    continued = train(first)

    paddle.seed(99)
    with static.scope_guard(static.Scope()):
        second = trainer()
        static.load(second.main, "deep/er/m", exe)
        assert second.optimizer.get_lr() == 0.03
        assert_equal(train(second), continued)


def scheduled(schedule):
    """A program whose parameter goes down by the rate on each run."""
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup), paddle.utils.unique_name.guard():
        w = paddle.create_parameter(
            [], "float64", attr=paddle.ParamAttr("w", nn.initializer.Constant(0))
        )
        paddle.optimizer.SGD(schedule).minimize(w * 1)
    return main, startup


def test_a_schedule_resumes_at_its_saved_step(exe):
    def warming_up():
        return lr.LinearWarmup(lr.ExponentialDecay(8, 0.5), 2, 0, 8)  # 0, 4, 8, 4, 2, 1

    def train(main, schedule):
        for _ in range(3):
            exe.run(main)
            schedule.step()

    main, startup = scheduled(schedule := warming_up())
    exe.run(startup)
    train(main, schedule)
    static.save(main, "m")
    main, _ = scheduled(schedule := warming_up())
    static.load(main, "m")
    train(main, schedule)
    assert state()["w"] == -19

    before = schedule.state_dict()
    edit(CHECKPOINT, {"schedules": {"learning_rate_0": {"kind": "LinearWarmup", "state": {}}}})
    with pytest.raises(ValueError, match=f"cannot load {CHECKPOINT}: .* lacks"):
        static.load(main, "m")
    assert (state()["w"], schedule.state_dict()) == (-19, before)

    main, _ = scheduled(other := lr.ExponentialDecay(3, 0.5))
    with pytest.warns(UserWarning, match="no state for the ExponentialDecay"):
        static.load(main, "m")
    assert (state()["w"], other()) == (-12, 3)


def test_loading_some_variables_leaves_the_others_and_the_random_numbers(exe, main, affine):
    def draw():
        return exe.run(feed={}, fetch_list=[noise])[0]

    noise = paddle.rand([4])
    static.save(main, Path("m"))
    zero_state(main)
    paddle.seed(7)
    expected = draw()
    paddle.seed(7)
    static.load(main, "m", exe, var_list=[affine.b])
    assert_equal(state(), {"w": np.zeros((3, 2)), "b": [1, -1]})
    assert_array_equal(draw(), expected)
    assert_equal(static.load_program_state("m", [affine.b]), {"b": [1, -1]})
    assert sorted(static.load_program_state(CHECKPOINT)) == ["b", "w"]


def test_every_dtype_and_shape_keeps_its_bits(main):
    arrays = {name: np.arange(3).astype(name) for name in ("bool", "u1", "i1", "i2", "i4", "i8")}
    arrays["special"] = np.float32([np.nan, -0.0, np.inf])
    arrays["scalar"], arrays["empty"] = np.array(0.1), np.zeros((0, 2), "float32")
    arrays["transposed"] = X.T
    for name, x in arrays.items():
        static.create_global_var(x.shape, 0, x.dtype, persistable=True, name=name)
    static.set_program_state(main, arrays)
    static.save(main, "m")
    loaded = static.load_program_state("m")
    assert {name: (x.shape, x.dtype, x.tobytes()) for name, x in loaded.items()} == {
        name: (x.shape, x.dtype, x.tobytes()) for name, x in arrays.items()
    }
    assert all(x.flags.writeable for x in loaded.values())


def test_variables_are_chosen_by_list_or_predicate_and_get_a_file_each(exe, main, affine):
    first = state()
    static.save_vars(exe, "vars", vars=[affine.w])
    static.save_vars(exe, "vars", main, predicate=lambda var: var.name == "b")
    names = sorted(path.name for path in Path("vars").iterdir())
    assert names == ["b.variable.safetensors", "w.variable.safetensors"]
    zeros = zero_state(main)
    static.load_vars(exe, "vars", main, vars=[affine.b])
    assert_equal(state(), zeros | {"b": first["b"]})
    static.load_vars(exe, "vars", predicate=static.is_persistable)
    assert_equal(state(), first)
    assert_equal(static.load_program_state("vars"), first)


def test_variables_can_share_one_file(exe, main, affine):
    first = state()
    static.save_vars(exe, "vars", filename="all")
    assert list(Path("vars").iterdir()) == [Path("vars/all")]
    for load in (
        lambda: static.load_vars(exe, "vars", filename="all"),
        lambda: static.load(main, "vars/all"),
    ):
        zero_state(main)
        load()
        assert_equal(state(), first)


def test_a_missing_or_swapped_variable_file_changes_nothing(exe, main, affine):
    static.save_vars(exe, "vars")
    zeros = zero_state(main)
    Path("vars/b.variable.safetensors").unlink()
    with pytest.raises(ValueError, match=r"vars: it has no tensors named \['b'\]"):
        static.load_vars(exe, "vars")
    Path("vars/b.variable.safetensors").hardlink_to("vars/w.variable.safetensors")
    with pytest.raises(ValueError, match=r"b.variable.safetensors: it is the file for \['w'\]"):
        static.load_vars(exe, "vars")
    assert_equal(state(), zeros)


def test_wrong_arguments_are_named_and_write_nothing(exe, main, affine):
    for call in (static.save_vars, static.load_vars):
        with pytest.raises(TypeError, match="expected a Program, but got str"):
            call(exe, "vars", "program", vars=[affine.w])
        with pytest.raises(ValueError, match=r"\['y'\] are not persistable"):
            call(exe, "vars", vars=[affine.y])
        with pytest.raises(TypeError, match="expected an Executor"):
            call(main, "vars")
    with pytest.raises(ValueError, match="must end in a name"):
        static.save(main, "folder/")
    with pytest.raises(FileNotFoundError, match=CHECKPOINT.name):
        static.load(main, "m")
    with pytest.raises(ValueError, match=r"also need the inputs \['x'\]"):
        static.save_inference_model("m", [], [affine.y], exe)
    with static.scope_guard(static.Scope()), pytest.raises(RuntimeError, match="no value"):
        static.save(main, "m")
    with pytest.warns(UserWarning, match="nothing is saved"):
        static.save_vars(exe, "vars", predicate=lambda var: False)
    assert not list(Path().iterdir())


def test_any_name_stays_a_name(exe, main, parameter, start):
    names = ["../up", "a/b", "..", ".committed", 'say "hi"\\\n', "W", "w", "é\0", "x" * 300]
    names += ["__metadata__", "@program", "@@program"]
    y = x = static.data('in/"put"', [1])
    for at, name in enumerate(names):
        y = y + parameter(np.float32([2**at]), name)
    y = paddle.scale(y, name='../"out"')
    start()
    first = state()
    static.save_vars(exe, "outer/vars")
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert {path.parent for path in files} == {Path("outer/vars")}
    assert len({path.name.lower() for path in files}) == len(names)
    assert_equal(static.load_program_state("outer/vars"), first)
    static.save(main, "m")
    assert_equal(static.load_program_state("m"), first)
    static.save_inference_model("m", x, y, exe)
    assert served(exe, "m", [0.5]) == [2 ** len(names) - 0.5]
    _, inputs, outputs = static.load_inference_model("m", exe)
    assert (inputs, outputs[0].name) == ([x.name], y.name)


def test_an_inference_model_is_the_program_in_evaluation(exe):
    model = trainer()
    exe.run(model.startup)
    exe.run(model.main, {"x": X})
    static.save_inference_model("m", [model.x], [model.y], exe)
    (expected,) = exe.run(model.main.clone(for_test=True), {"x": X}, [model.y])
    for rows in (6, 2):
        assert_allclose(served(exe, "m", X[:rows])[0], expected[:rows], 1e-5, 1e-6)
    assert len(static.load_program_state(MODEL)) == 8  # no optimizer state
    assert b"test_saving.py" in MODEL.read_bytes()
    assert Path(__file__).parent.name.encode() + b"/" not in MODEL.read_bytes()


def test_a_loaded_model_trains_only_what_was_trainable(exe, affine):
    static.save_inference_model("m", affine.x, affine.y, exe)
    with static.scope_guard(static.Scope()):
        program, _, (y,) = static.load_inference_model("m", exe)
        first = state()
        with static.program_guard(program, startup := static.Program()):
            paddle.optimizer.SGD(1.0).minimize(y.sum())
        exe.run(startup)
        exe.run(program, {"x": X})
        assert_allclose(state()["w"], first["w"] - X.sum(0)[:, None], 1e-5)
        assert_array_equal(state()["b"], first["b"])


def test_inputs_and_outputs_keep_their_order(exe):
    a, b, unused = (static.data(name, [1]) for name in ("a", "b", "unused"))
    static.save_inference_model("m", [b, unused, a], [difference := a - b, a, difference], exe)
    assert served(exe, "m", [1.0], [0.0], [5.0]) == [4, 5, 4]


def test_loops_ragged_rows_and_sizes_from_data_are_saved(exe):
    x = static.data("x", [None, 1], lod_level=1)
    sums = static.nn.sequence_pool(x, "sum")
    (grown,) = static.nn.while_loop(lambda s: s.sum() < 20, lambda s: [s * 2], [sums])
    static.save_inference_model("m", x, [grown, x[x > 1]], exe)
    rows = paddle.create_lod_tensor(np.float32([[1], [2], [4]]), [[2, 1]], paddle.CPUPlace())
    assert_equal(served(exe, "m", rows), [[[12], [16]], [2, 4]])


def test_a_loaded_model_draws_the_same_numbers(exe, main):
    noise, _ = paddle.rand([3]), paddle.rand([3])
    runs = []
    for program in (main, static.deserialize_program(static.serialize_program([], noise))):
        paddle.seed(1)
        runs.append([exe.run(program, {}, [noise.name])[0] for _ in range(2)])
    assert_equal(*runs)
    assert not np.array_equal(*runs[0])


def test_a_serialized_program_has_no_weights(exe, affine):
    data = static.serialize_program([affine.x], [affine.y])
    assert list(safetensors.numpy.load(data)) == ["@program"]
    program = static.deserialize_program(data)
    assert_allclose(exe.run(program, {"x": X}, program.outputs)[0], affine.expected, 1e-5)
    for size in range(0, len(data), 7):
        with pytest.raises(ValueError, match="cut short"):
            static.deserialize_program(data[:size])


def replace_by(data):
    return lambda path: path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:30]), "cut short"),
        (replace_by(b""), "not a safetensors file"),
        (replace_by(pickle.dumps({"w": X})), "not a safetensors file"),
        (replace_by(safetensors.numpy.save({"w": X})), "irgrad did not save it"),
        (lambda path: edit(path, {"version": 2}), "format version 2, but .* up to 1"),
        (lambda path: edit(path, {"schedules": [1]}), "schedules are damaged"),
        (lambda path: edit(path, {"version": "1"}), "not a format version"),
        (lambda path: edit(path, tensors={"b": None}), r"no tensors named \['b'\]"),
        (lambda path: edit(path, tensors={"b": X}), r"'b' must have shape \[2\], but has \[6, 3\]"),
        (lambda path: edit(path, tensors={"b": np.ones(2)}), "'b' must be float32"),
        (lambda path: edit(path, tensors={"b": np.ones(2, "u2")}), "'U16', which irgrad lacks"),
        (lambda path: edit(path, tensors={"b": np.uint8([2]).view(bool)}), "other than 0 and 1"),
        (lambda path: edit(path, tensors={"@random_state": X}), "the random state must be"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(exe, main, affine, damage, message):
    static.save(main, "m")
    static.save_inference_model("m", affine.x, affine.y, exe)
    zeros = zero_state(main)
    for path, load in [
        (CHECKPOINT, lambda: static.load(main, "m")),
        (MODEL, lambda: static.load_inference_model("m", exe)),
    ]:
        damage(path)
        with pytest.raises(ValueError, match=f"cannot load {path}: .*{message}"):
            load()
        assert_equal(state(), zeros)


def returning_x(line, size="4"):
    return (
        f"func.func @main() -> tensor<{size}xf32> {{\n"
        f'%x = core.data {{name = "x"}} : tensor<{size}xf32>\n'
        f"{line}\nfunc.return %x : tensor<{size}xf32> }}\n"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (returning_x('%y = core.call_host %x {callee = "f"} : tensor<f32>'), "Python function 'f'"),
        (returning_x("kernel.require {margin = 0}"), "kernel.require: .* cannot hold this op"),
        (returning_x("func.call @main() : () -> tensor<4xf32>"), "func.call: .* cannot hold"),
        (returning_x('%y = core.data {name = "x"} : tensor<f32>'), "more than one .* 'x'"),
        (returning_x('%y = core.data {name = "@random_state"} : tensor<f32>'), "must be an input"),
        (returning_x('"os.system"() : () -> ()'), "@program:3:.*os.system"),
        (returning_x("") + "func.func @g() { func.return }", "exactly one function"),
        (returning_x("").replace('"x"', '"z"'), "does not describe its program"),
    ],
)
def test_a_model_holds_only_what_is_safe_to_run(exe, affine, text, message):
    static.save_inference_model("m", affine.x, affine.y, exe)
    edit(MODEL, text=lambda _: text)
    with pytest.raises(ValueError, match=f"cannot load {MODEL}: .*{message}"):
        static.load_inference_model("m", exe)


@pytest.mark.parametrize("pipeline", ["inline,decompose,specialize", "compile"])
def test_lowered_ir_is_refused(exe, affine, pipeline):
    static.save_inference_model("m", affine.x, affine.y, exe)
    assert opt.main([str(MODEL), "-p", pipeline, "-o", "lowered.mlir"]) == 0
    edit(MODEL, text=lambda _: Path("lowered.mlir").read_text())
    with pytest.raises(ValueError, match="saved model cannot have (symbolic|arguments or attr)"):
        static.load_inference_model("m", exe)


def test_a_python_call_is_refused_when_saving_but_not_in_a_checkpoint(exe, main, affine):
    double = paddle.utils.register_op("double", lambda x: 2 * x, None, lambda x: (x.shape, x.dtype))
    with pytest.raises(Exception, match=r"test_saving.py:\d+.*Python function 'double"):
        static.save_inference_model("m", affine.x, double(affine.y), exe)
    static.save(main, "m")
    assert list(Path().iterdir()) == [CHECKPOINT]
    with pytest.raises(ValueError, match="holds no program"):
        static.load_inference_model(CHECKPOINT, exe)


def test_the_tools_read_a_saved_model(exe, main, affine, capsys, monkeypatch):
    static.save_inference_model("m", affine.x, affine.y, exe)
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=io.BytesIO(MODEL.read_bytes())))
    assert opt.main(["-p", "simplify"]) == 0
    assert "core.matmul %x, %w" in capsys.readouterr().out
    zero_state(main)
    static.save(main, "m")
    for options, result in [
        ([], "7, 8"),
        (["--parameter", "b=0"], "6, 9"),
        (["--parameters", str(CHECKPOINT)], "0, 0"),
    ]:
        assert run.main([str(MODEL), "-i", "1x3=1", *options]) == 0
        assert capsys.readouterr().out == f"result 0: float32[1, 2] = [[{result}]]\n"
    MODEL.write_bytes(MODEL.read_bytes()[:-1])
    assert run.main([str(MODEL)]) == 1
    assert capsys.readouterr().err.startswith(f"irgrad-run: error: cannot load {MODEL}: it is cut")


def test_the_manuals_example_runs(capsys):
    manual = (Path(__file__).parents[2] / "docs" / "saving.md").read_text("utf-8")
    paddle.disable_static()
    for example in manual.split("```python")[1:]:
        exec(example.split("```")[0], {})  # noqa: S102
    assert capsys.readouterr().out == "(1, 1)\n"


def test_a_file_of_version_1_still_loads(exe):
    """Never write this file again: it stands for those that users have."""
    image = np.random.default_rng(1).normal(size=(2, 1, 5, 5)).astype("float32")
    ids = np.int64([2, 0])
    probabilities, grown = served(exe, RELEASED, image, ids)

    weights = static.load_program_state(RELEASED)
    assert_array_equal(weights["@table"], np.arange(6).reshape(3, 2) / 4)
    windows = np.lib.stride_tricks.sliding_window_view(image[:, 0], (2, 2), (1, 2))
    features = np.einsum("nhwij,cij->nchw", windows, weights["filter"][:, 0])
    pooled = np.maximum(features, 0).max((2, 3))
    normal = (pooled - weights["mean"]) / np.sqrt(weights["variance"] + 1e-5)
    scores = np.exp(normal @ weights["w"] + weights["@table"][ids] + [0.5, -0.5])
    assert_allclose(probabilities, scores / scores.sum(1, keepdims=True), 1e-5)
    assert_array_equal(grown, [16, 0])
