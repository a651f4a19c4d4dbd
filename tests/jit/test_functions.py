"""The options of `to_static`, and saving and loading."""

import importlib.util
import re
import runpy
import traceback
from pathlib import Path

import numpy as np
import pytest

import irgrad as paddle
from irgrad import jit, nn, static
from irgrad.static import InputSpec


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Dropout(0.5))
        self.head, self.shift = nn.Linear(4, 2), paddle.to_tensor([1.0, 2.0])

    def forward(self, x, gain=1):
        hidden = self.body(x)
        while hidden.abs().max() > 0.5:
            hidden = hidden * 0.5
        return self.head(hidden) * gain / len(x) + (0 if self.training else self.shift)


def rows(count):
    return paddle.to_tensor(np.random.default_rng(count).normal(size=(count, 3)), "float32")


def load_module(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_input_spec():
    spec = InputSpec([None, 3], "float64", "x")
    assert (spec.shape, spec.dtype, spec.name) == ((-1, 3), paddle.float64, "x")
    assert spec == InputSpec((-1, 3), np.float64, "x")
    assert InputSpec.from_numpy(np.ones((2, 3))).batch(4).shape == (4, 2, 3)
    assert InputSpec.from_tensor(rows(2)).unbatch().shape == (3,)
    with pytest.raises(ValueError, match="a size must be"):
        InputSpec([-2])


def test_calls_are_checked_against_the_input_spec():
    @jit.to_static(input_spec=[{"x": InputSpec([None, 3], name="x")}, InputSpec([])])
    def function(batch, gain):
        return batch["x"].sum() * gain / batch["x"].shape[0]

    assert [x.shape for x in function.concrete_program.inputs] == [[-1, 3], []]
    for count in (2, 5):
        got = function(gain=paddle.full([], 2), batch={"x": paddle.ones([count, 3])})
        assert got.item() == 6
    assert function.get_traced_count() == 1
    with pytest.raises(ValueError, match=r"test_functions.py.*declared as float32\[\?, ?3\]"):
        function({"x": paddle.ones([2, 4])}, paddle.ones([]))
    with pytest.raises(TypeError, match="declared as"):
        function({"x": paddle.ones([2, 3], "int64")}, paddle.ones([]))


def test_concrete_program():
    layer = jit.to_static(nn.Linear(3, 2))
    with pytest.raises(ValueError, match="no program yet"):
        _ = layer.forward.concrete_program
    layer(rows(4))
    program = layer.forward.concrete_program
    assert [x.shape for x in (*program.inputs, *program.outputs)] == [[4, 3], [4, 2]]
    assert set(program.parameters) == set(layer.parameters())
    assert "matmul" in str(program.main_program)


@pytest.mark.parametrize("full_graph", [True, False])
def test_an_error_names_the_line(full_graph):
    def function(x):
        for _ in range(2):
            x = x @ x
        return x

    line = function.__code__.co_firstlineno + 2
    with pytest.raises(ValueError, match=f"test_functions.py:{line}:") as caught:
        jit.to_static(function, full_graph=full_graph)(rows(2))
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert ("function", "x = x @ x") in [(frame.name, frame.line) for frame in frames]


def test_not_to_static_and_the_switch():
    @jit.not_to_static
    def plain(x):
        if x.sum() > 0:
            return x
        return -x

    fast = jit.to_static(lambda x: (plain(x), paddle.in_dynamic_mode()), full_graph=True)
    with pytest.raises(jit.ConversionError, match="needs a tensor's value"):
        fast(paddle.ones([]))
    jit.enable_to_static(False)
    try:
        assert fast(-paddle.ones([])) == (1, True)
    finally:
        jit.enable_to_static(True)


def test_rollback():
    layer = jit.to_static(nn.Linear(3, 2))
    layer.forward.rollback()
    assert not isinstance(layer.forward, jit.StaticFunction)


def test_source_that_is_missing_or_has_changed_is_not_used(tmp_path):
    module = load_module(tmp_path / "edited.py", "def f(x):\n    return x + 1\n")
    (tmp_path / "edited.py").write_text("def f(x):\n    return x - 1\n")
    for function, reason in ((module.f, "has changed"), (eval("lambda x: x + 1"), "source")):
        with pytest.warns(UserWarning, match=reason):
            assert jit.to_static(function)(paddle.ones([])).item() == 2


def test_ignore_module(tmp_path):
    module = load_module(tmp_path / "trusted.py", "def f(x):\n    print(end='')\n    return -x\n")
    jit.ignore_module([module])
    assert jit.to_static(lambda x: module.f(x), full_graph=True)(paddle.ones([])).item() == -1


def test_a_saved_layer_predicts_as_in_evaluation_and_can_be_trained(tmp_path):
    net = Net()
    net(rows(8))
    jit.save(net, tmp_path / "net", [InputSpec([None, 3], name="x"), 3])
    assert net.training and net.body[2].training
    loaded = jit.load(tmp_path / "net")
    net.eval()
    for count in (1, 5):
        np.testing.assert_allclose(loaded(rows(count)), net(rows(count), 3), 1e-5)
    for layer, more in ((net, [3]), (loaded, [])):
        optimizer = paddle.optimizer.SGD(0.1, parameters=layer.parameters())
        layer(rows(4), *more).square().sum().backward()
        optimizer.step()
    np.testing.assert_allclose(loaded(rows(5)), net(rows(5), 3), 1e-5)

    jit.save(loaded, tmp_path / "again", [InputSpec([None, 3], name="x")])
    with static.scope_guard(static.Scope()):
        program, inputs, outputs = static.load_inference_model(tmp_path / "again", None)
        (got,) = static.Executor().run(program, {"x": rows(2).numpy()}, outputs)
    assert inputs == ["x"]
    np.testing.assert_allclose(got, net(rows(2), 3), 1e-5)


def test_an_earlier_call_gives_the_signature(tmp_path):
    fast = jit.to_static(lambda x, *, gain: {"same": x, "more": (x * gain + paddle.rand([1]), 3)})
    with pytest.raises(ValueError, match="needs an input_spec"):
        jit.save(fast, tmp_path / "f")
    fast(rows(2), gain=0)
    jit.save(fast, tmp_path / "f")
    loaded = jit.load(tmp_path / "f")
    (same, first), (_, second) = loaded(rows(2)), loaded(rows(2).numpy())
    assert same.tolist() == rows(2).tolist()
    assert first[0, 0] != second[0, 0] and 0 <= first.min() == first.max() < 1
    with pytest.raises(ValueError, match="declared as"):
        loaded(rows(3))
    with pytest.raises(TypeError, match="gets 2 inputs"):
        loaded(rows(2), rows(2))


def test_a_side_effect_cannot_be_saved(tmp_path):
    with pytest.raises(jit.ConversionError, match=r"test_functions.py.*it calls rand"):
        jit.save(lambda x: x + np.random.rand(), tmp_path / "f", [InputSpec([2])])
    assert not list(tmp_path.iterdir())


def test_the_examples_of_the_manual(tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs" / "to-static.md").read_text("utf-8")
    script = "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    (tmp_path / "manual.py").write_text(script)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(tmp_path / "manual.py"))
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", script)
