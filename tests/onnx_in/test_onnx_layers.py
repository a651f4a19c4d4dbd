"""A loaded model is a layer like any other."""

import copy
import importlib
import pickle
import runpy
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import pytest
from onnx_models import assert_as_in_runtime, assert_same, model, normal, runtime_results
from tools.test_ir_docs import blocks

import irgrad as paddle
from irgrad import static
from irgrad.engine.compiler import CompiledFunction
from irgrad_tools import translate

pytestmark = pytest.mark.filterwarnings("error")

HEADS = """
g (float[B, T, 4] x) => (float[B, T, 4] y) {
    shape = Shape(x)
    narrow = Cast<to = 6>(shape)
    lead32 = Slice(narrow, zero, two)
    lead = Cast<to = 7>(lead32)
    width = Gather(shape, two)
    half = Div(width, two)
    split = Concat<axis = 0>(lead, half, minus)
    projected = MatMul(x, "block.0.weight")
    heads = Reshape(projected, split)
    weights = Softmax(heads)
    merged = Reshape(weights, shape)
    is_kept = Equal(shape, minus)
    target = Where(is_kept, one, shape)
    shifts = Expand("block.0.bias", target)
    shifted = Add(merged, shifts)
    y = Mul(shifted, gain)
}"""


def heads():
    numbers = {"zero": [0], "one": [1], "two": [2], "minus": [-1], "gain": np.float32(3)}
    return model(HEADS, **numbers, **{"block.0.weight": normal(4, 4), "block.0.bias": normal(4)})


def by_hand(x, weight, bias):
    rows = paddle.nn.functional.softmax(paddle.matmul(x, weight).unflatten(2, [2, 2]))
    return (rows.flatten(2) + bias) * 3


@pytest.fixture
def static_mode():
    paddle.enable_static()
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
    ):
        yield
    paddle.disable_static()


def test_float_weights_are_parameters_under_their_own_names():
    layer = paddle.onnx.load(heads())
    assert list(layer.state_dict()) == ["block.0.weight", "block.0.bias"]
    assert layer.get_parameter("block.0.bias").trainable and len(layer.block.parameters()) == 2
    assert (layer.input_names, layer.output_names) == (["x"], ["y"])


def test_statistics_options_and_literals_do_not_train():
    text = """g (float[1, 3, 2, 2] x) => (float y) {
        variance = Identity(scale)
        z = BatchNormalization(x, scale, shift, mean, variance)
        large = Resize(z, , scales)
        y = Mul(large, table)
    }"""
    made = model(
        text, scale=normal(3) ** 2, shift=normal(3), mean=normal(3), scales=np.float32([1, 1, 3, 3])
    )
    table = onnx.numpy_helper.from_array(normal(3, 6, 6))
    made.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["table"], value=table))
    layer = assert_as_in_runtime(made, [normal(1, 3, 2, 2)])
    assert {name: x.trainable for name, x in layer.named_parameters()} == {
        "scale": True,
        "shift": True,
        "table": False,
    }
    assert [name for name, _ in layer.named_buffers()] == ["mean", "variance"]


def test_shapes_are_sizes_and_not_data(tmp_path, capsys):
    onnx.save(heads(), file := str(tmp_path / "m.onnx"))
    assert translate.main([file, "--from", "onnx", "-p", "specialize"]) == 0
    text = capsys.readouterr().out
    assert "nn.softmax" in text and "tensor<?x?x2x2xf32" in text
    assert "i64" not in text


def test_new_sizes_compile_nothing():
    layer, compile_ = paddle.onnx.load(heads()), CompiledFunction.__init__
    with patch.object(CompiledFunction, "__init__", autospec=True, side_effect=compile_) as spy:
        for size in range(2, 12):
            x = normal(size, size + 1, 4)
            assert_same(layer(x), runtime_results(heads(), x))
    assert spy.call_count == 2  # for the sizes that it first repeats with, and for all others


def test_gradients_of_second_order_are_those_of_the_same_model_by_hand():
    layer, x = paddle.onnx.load(heads()), paddle.to_tensor(normal(2, 3, 4), stop_gradient=False)
    found = []
    for y in layer(x), by_hand(x, *layer.parameters()):
        (slope,) = paddle.grad((y * y).sum(), x, create_graph=True)
        found.append(
            [g.numpy() for g in paddle.grad((slope * slope).sum(), [x, *layer.parameters()])]
        )
    for ours, wanted in zip(*found, strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=1e-3, atol=1e-3)


def test_freezing_takes_effect_between_calls():
    layer, x = paddle.onnx.load(heads()), normal(2, 3, 4)
    weight, bias = layer.parameters()
    layer(x)
    weight.trainable = False
    layer(x).sum().backward()
    assert weight.grad is None and bias.grad.tolist() == [18] * 4


def test_it_converts_copies_and_saves(tmp_path):
    layer, x = paddle.onnx.load(heads()), normal(2, 3, 4)
    layer(x)
    layer.set_state_dict({"block.0.weight": normal(4, 4) * 2, "block.0.bias": normal(4) + 1})
    expected = by_hand(paddle.to_tensor(x), *layer.parameters()).numpy()
    paddle.jit.save(layer, tmp_path / "m", layer.input_spec)
    others = [
        layer,
        pickle.loads(pickle.dumps(layer)),
        paddle.jit.to_static(copy.deepcopy(layer), full_graph=True),
        paddle.jit.to_static(lambda x: layer(x=x), full_graph=True),
        paddle.jit.load(tmp_path / "m"),
        lambda x: paddle.vmap(layer)(paddle.to_tensor(x)[None])[0],
    ]
    for each in others:
        assert_same(each(x), [expected])


def test_it_trains_in_a_static_program(static_mode):
    layer = paddle.onnx.load(heads())
    loss = layer(static.data("x", [None, None, 4])).square().mean()
    paddle.optimizer.SGD(0.1).minimize(loss)
    (executor := static.Executor()).run(static.default_startup_program())
    losses = [executor.run(None, {"x": normal(2, 3, 4)}, [loss])[0] for _ in range(10)]
    np.testing.assert_allclose(
        losses[0], (runtime_results(heads(), normal(2, 3, 4))[0] ** 2).mean(), 1e-5
    )
    assert losses[-1] < losses[0] / 10


def test_inner_values_become_outputs_or_inputs():
    x, front = normal(2, 3, 4), paddle.onnx.load(heads(), outputs=["projected", "split"])
    back = paddle.onnx.load(heads(), inputs="projected")
    projected, split = front(x)
    assert split.tolist() == [2, 3, 2, -1] and list(front.state_dict()) == ["block.0.weight"]
    assert back.input_names == ["projected", "x"] and list(back.state_dict()) == ["block.0.bias"]
    assert_same(back(projected, x), runtime_results(heads(), x))
    with pytest.raises(ValueError, match=r"no values named \['nowhere'\]"):
        paddle.onnx.load(heads(), outputs="nowhere")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f: f(), TypeError, r"takes \['x'\]"),
        (lambda f: f(z=normal(1, 1, 4)), TypeError, r"takes \['x'\]"),
        (lambda f: f(normal(1, 1, 5)), ValueError, r"test_onnx_layers.py:\d+.*'x' is declared as"),
        (lambda f: f(np.zeros((1, 1, 4))), TypeError, "'x' is declared as float32"),
    ],
)
def test_wrong_inputs_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(paddle.onnx.load(heads()))


SUM = "g (float[2, 3] x, int64[1] axes) => (float[N] y) { y = ReduceSum<keepdims = 0>(x, axes) }"


def test_an_input_may_act_as_an_option_in_eager_mode():
    assert_as_in_runtime(model(SUM), *([normal(2, 3), np.array([axis])] for axis in (0, 1, 0)))


def test_an_input_that_acts_as_an_option_cannot_lose_its_gradient_unseen():
    text = "g (float[2] x) => (y) { y = Resize<axes = [0, 1]>(table, , x) }"
    layer, x = paddle.onnx.load(model(text, table=normal(2, 2))), paddle.to_tensor([2.0, 3.0])
    assert layer(x).shape == [4, 6]
    x.stop_gradient = False
    with pytest.raises(NotImplementedError, match="can have no gradient"):
        layer(x)


def test_a_program_refuses_an_input_that_acts_as_an_option(static_mode):
    with pytest.raises(NotImplementedError, match="ReduceSum node 'y': its input 'axes' must not"):
        paddle.onnx.load(model(SUM))(static.data("x", [2, 3]), static.data("a", [1], "int64"))


def test_a_shape_from_data_may_hold_0_and_minus_1():
    made = model("g (float[N, 6] x, int64[3] shape) => (float y) { y = Reshape(x, shape) }")
    assert_as_in_runtime(
        made, *([normal(4, 6), np.array(s)] for s in ([0, -1, 2], [-1, 0, 2], [2, 3, 4]))
    )


def test_the_example_learns_from_a_small_encoder(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    example = importlib.import_module("finetune_minilm")
    text = """g (int64[B, T] input_ids, int64[B, T] attention_mask) => (float[B, T, 32] y) {
        words = Gather(table, input_ids)
        placed = Add(words, places)
        last = Transpose<perm = [0, 2, 1]>(placed)
        mixed = Conv<pads = [3, 3]>(last, taps)
        rows = Transpose<perm = [0, 2, 1]>(mixed)
        y = Relu(rows)
    }"""
    stored = {"table": normal(64, 16), "places": normal(10, 16), "taps": normal(32, 16, 7) / 10}
    ids = dict.fromkeys(example.DRINKS, 1) | dict.fromkeys(example.DISHES, 2)

    def tokenize(texts):
        rows = [[ids.setdefault(word.strip(","), len(ids)) for word in x.split()] for x in texts]
        padded = np.array([row + [0] * (10 - len(row)) for row in rows])
        return {"input_ids": padded, "attention_mask": np.minimum(padded, 1)}

    paddle.seed(0)
    classifier = example.Classifier(paddle.onnx.load(model(text, **stored)), 32)
    assert example.train(classifier, tokenize, 1e-2, 150) > 0.9
    assert (classifier.encoder.taps.numpy() != stored["taps"]).any()


def test_minilm_agrees_with_onnx_runtime():
    hub = pytest.importorskip("huggingface_hub")
    try:
        with warnings.catch_warnings(action="ignore"):
            file = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    ids = np.random.default_rng(0).integers(30_000, size=(3, 9))
    mask = (np.arange(9) < [[9], [4], [1]]).astype("int64")
    with paddle.no_grad():
        assert_as_in_runtime(file, [ids, mask, mask * 0], [ids[:1], mask[:1], mask[:1]])


def test_the_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(blocks("onnx.md", "python")))
    runpy.run_path(str(tmp_path / "page.py"))  # a function is recorded from its source


def test_auto_cast_rounds_the_products_alone():
    w, x = normal(8, 4), normal(3, 8)
    text = "g (float[N, 8] x) => (float[N, 4] y) { h = MatMul(x, w) y = Exp(h) }"
    layer = paddle.onnx.load(model(text, w=w))

    def rounded(array):
        return array.astype("bfloat16").astype("float32")

    for _ in range(2):
        with paddle.amp.auto_cast(dtype="bfloat16"):
            y = layer(x).numpy()
        np.testing.assert_allclose(y, np.exp(rounded(rounded(x) @ rounded(w))), 1e-5)
        np.testing.assert_allclose(layer(x).numpy(), np.exp(x @ w), 1e-5)
