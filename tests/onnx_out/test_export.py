"""`irgrad.onnx.export`, as its users call it."""

import errno
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from differential import assert_close
from exported import run, session_of
from tools.test_ir_docs import DOCS

import irgrad as paddle
from irgrad import nn, static
from irgrad.dialects.errors import IRError
from irgrad.onnx.exporting import files
from irgrad.static import InputSpec

F = nn.functional
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(DOCS.parent / "examples")
    monkeypatch.chdir(tmp_path)
    paddle.seed(0)
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
    yield
    paddle.disable_static()


def normal(*shape):
    return rng.normal(size=shape).astype("float32")


def check(layer, specs, *feeds, **options):
    """Compares the file with eager mode on each of `feeds`, and counts its nodes."""
    paddle.onnx.export(layer, "model", specs, **options)
    session = session_of("model.onnx")
    if isinstance(layer, nn.Layer):
        layer.eval()
    for arrays in feeds:
        tensors = [paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for x in arrays]
        wanted = paddle.utils.flatten(layer(*tensors))
        for got, y in zip(run(session, *arrays), wanted, strict=True):
            scale = np.nanmax(np.abs(y.numpy()), initial=0)
            np.testing.assert_allclose(got, y.numpy(), 0, 2e-5 * scale, strict=True)
    return Counter(node.op_type for node in onnx.load("model.onnx").graph.node)


def sizes_of(value):
    return [size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim]


def test_the_digits_model():
    from digits import build_network

    feeds = ([normal(batch, 1, 28, 28)] for batch in (1, 7, 50))
    nodes = check(build_network(), [InputSpec([None, 1, 28, 28], name="image")], *feeds)
    assert nodes == {"Conv": 2, "Relu": 3, "MaxPool": 2, "Reshape": 1, "Gemm": 2}
    graph = onnx.load("model.onnx").graph
    assert sizes_of(*graph.input) == ["image_dim0", 1, 28, 28]
    assert sizes_of(*graph.output) == ["image_dim0", 10]


def test_the_ocr_model():
    from ocr import Reader

    reader = Reader()
    reader(paddle.to_tensor(normal(4, 1, 28, 144) + 1))  # moves the running statistics
    feeds = ([normal(batch, 1, 28, width)] for batch, width in [(1, 144), (5, 144), (2, 64)])
    assert check(reader, [InputSpec([None, 1, 28, None])], *feeds)["BatchNormalization"] == 3


class Translator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 16), nn.Embedding(20, 16)
        self.core, self.score = (
            nn.Transformer(16, 4, 2, 1, 32, activation="gelu"),
            nn.Linear(16, 50),
        )

    def embed(self, tokens):
        return self.words(tokens) + self.places(paddle.arange(paddle.shape(tokens)[1]))

    def forward(self, source, target, mask):
        return self.score(self.core(self.embed(source), self.embed(target), mask))


def test_a_transformer():
    specs = [InputSpec([None, None], "int64") for _ in range(2)] + [InputSpec([None] * 4)]
    feeds = [
        [rng.integers(50, size=(batch, n)), rng.integers(50, size=(batch, m)), normal(*mask)]
        for batch, n, m, mask in [
            (1, 5, 1, (1, 4, 5, 5)),
            (3, 9, 4, (3, 1, 1, 9)),
            (8, 2, 20, (1, 1, 2, 2)),
        ]
    ]
    nodes = check(Translator(), specs, *feeds)
    assert [nodes[each] for each in ("LayerNormalization", "Gelu", "Softmax", "Expand")] == [
        9,
        3,
        4,
        0,
    ]
    check(Translator(), specs, feeds[1], opset_version=11)


@pytest.mark.parametrize(
    ("layer", "nodes"),
    [
        (nn.ReLU6, ["Clip"]),
        (lambda: nn.GELU(True), ["Gelu"]),
        (lambda: nn.AvgPool2D(2), ["AveragePool"]),
        (lambda: nn.AvgPool2D(3, 2, 1, ceil_mode=True), None),
        (lambda: nn.AdaptiveAvgPool2D(1), ["GlobalAveragePool"]),
        (lambda: nn.AdaptiveAvgPool2D(2), None),
        (lambda: nn.Conv2DTranspose(4, 6, 3, 2, 1, 1, groups=2), ["ConvTranspose"]),
        (lambda: nn.LayerNorm(8), ["LayerNormalization"]),
        (lambda: nn.GroupNorm(2, 4), None),
        (lambda: nn.Linear(8, 3), ["MatMul", "Add"]),
        (lambda: nn.Sequential(nn.Dropout(), nn.Softmax(1)), ["Softmax"]),
        (lambda: nn.Sequential(nn.ZeroPad2D(1), nn.MaxPool2D(3)), None),
        (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), None),
        (lambda: nn.Sequential(nn.Flatten(2), nn.LSTM(48, 5, 2, "bidirect")), None),
    ],
)
def test_layers(layer, nodes):
    layer = layer()
    for weight in layer.parameters():
        weight.set_value(normal(*weight.shape) / 4)
    found = check(layer, [InputSpec([None, 4, 6, 8])], [normal(3, 4, 6, 8) - 1])
    assert nodes is None or list(found.elements()) == nodes


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_recurrent_layers_take_their_own_node_where_it_is_right(kind):
    layer, holed = getattr(nn, kind)(3, 5, direction="bidirect"), normal(2, 4, 3)
    holed[0, 1, 2] = np.nan

    def from_states(x, h):
        return layer(x, h if kind == "GRU" else (h, h.sin()))

    check(
        from_states,
        [InputSpec([2, 4, 3]), InputSpec([2, 2, 5])],
        [normal(2, 4, 3), normal(2, 2, 5)],
    )
    assert str(onnx.load("model.onnx")).count(f'op_type: "{kind}"') == 2
    feeds = [normal(3, 6, 3)], [holed], [normal(0, 2, 3)], [normal(2, 0, 3)]
    assert "MatMul" not in check(layer, [InputSpec([None, None, 3])], *feeds)


def test_an_exported_model_loads_again_and_exports_again():
    from ocr import Reader

    reader, x = Reader(), normal(2, 1, 28, 40)
    check(reader, [InputSpec([None, 1, 28, None])])
    loaded = paddle.onnx.load("model.onnx")
    np.testing.assert_allclose(loaded(x).numpy(), reader(paddle.to_tensor(x)).numpy(), 0, 2e-5)
    check(loaded, loaded.input_spec, [x])


def test_a_function_with_second_derivatives_and_control_flow():
    conv = nn.Conv2D(2, 3, 3, stride=2)

    def penalty_gradients(x):
        y = conv(x).tanh()
        while y.abs().mean() > 0.05:
            y = y.sin() / 2
        (slope,) = paddle.grad(y.sum(), x, create_graph=True)
        return paddle.grad(slope.square().sum(), [x, conv.weight])

    check(
        penalty_gradients,
        [InputSpec([None, 2, None, 7])],
        [normal(2, 2, 8, 7)],
        [normal(1, 2, 5, 7)],
    )


def test_a_program_with_gradients():
    paddle.enable_static()
    main, startup, executor = static.Program(), static.Program(), static.Executor()
    with static.program_guard(main, startup), static.scope_guard(static.Scope()):
        x, label = static.data("x", [None, 3]), static.data("label", [None], "int64")
        linear = nn.Linear(3, 4)
        scores = linear(x)
        loss = F.cross_entropy(scores, label)
        fetches = [loss, *static.gradients(loss, [linear.weight]), x]
        test = main.clone()
        paddle.optimizer.SGD(0.5).minimize(loss)
        executor.run(startup)
        feed = {"label": np.array([3, 0]), "x": normal(2, 3)}
        executor.run(main, feed)
        wanted = executor.run(test, feed, fetches)
        paddle.onnx.export(main, "gradient", [label, x], output_spec=fetches)
        paddle.onnx.export(main, "scores", output_spec=scores)
    assert_close(run(session_of("gradient.onnx"), *feed.values()), wanted)
    graph = onnx.load("scores.onnx").graph
    assert [each.name for each in (*graph.input, *graph.output)] == ["x", scores.name]


def test_each_run_draws_new_random_numbers():
    paddle.onnx.export(lambda x: x + paddle.randn(paddle.shape(x)), "model", [InputSpec([None])])
    session, zeros = session_of("model.onnx"), np.zeros(20000, "float32")
    (first,), (second,) = run(session, zeros), run(session, zeros)
    assert abs(first.std() - 1) < 0.05 and abs(np.corrcoef(first, second)[0, 1]) < 0.06


def test_one_error_lists_each_op_with_its_line():
    def function(x):
        inverse = paddle.linalg.inv(x)
        return paddle.linalg.svd(inverse)[1], x.astype("int32") & 3

    with pytest.raises(IRError) as caught:
        paddle.onnx.export(function, "model", [InputSpec([3, 3])], opset_version=17)
    line, faults = function.__code__.co_firstlineno, str(caught.value).splitlines()[1:]
    wanted = [(1, "inv"), (2, "svd"), (2, "BitwiseAnd, from opset 18")]
    for fault, (offset, word) in zip(faults, wanted, strict=True):
        assert f"{__file__}:{line + offset}:" in fault and word in fault
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"input_spec": None}, ValueError, "onnx.export needs an input_spec"),
        ({"opset_version": 9}, ValueError, "opset_version must be from 11"),
        ({"path": "folder/"}, ValueError, "must end in a name"),
        ({"layer": 3}, TypeError, "must be a function"),
        ({"layer": static.Program()}, ValueError, "output_spec"),
        ({"output_spec": [0]}, NotImplementedError, "output_spec"),
    ],
)
def test_bad_arguments(arguments, error, message):
    usual = {"layer": nn.ReLU(), "path": "model", "input_spec": [InputSpec([2])]}
    with pytest.raises(error, match=message):
        paddle.onnx.export(**usual | arguments)


def test_names_stay_text_and_never_clash():
    names = ['a "b"\n../é', "output_0", "Add_0", "input_4", None]
    linear = nn.Linear(2, 2, paddle.ParamAttr(name="constant_1/%"))
    feed = [normal(3, 2) for _ in names]
    check(lambda *xs: linear(sum(xs)), [InputSpec([None, 2], name=n) for n in names], feed)
    graph = onnx.load("model.onnx").graph
    assert [each.name for each in graph.input[:4]] == names[:4]
    assert "constant_1/%" in [each.name for each in graph.initializer]
    assert str(Path(__file__).parent) not in str(graph)


def test_large_weights_go_beside_the_model(monkeypatch):
    monkeypatch.setattr(files, "MAX_MODEL_BYTES", 5000)
    layer, x = nn.Sequential(nn.Linear(33, 40), nn.Linear(40, 50)), normal(2, 33)
    check(layer, [InputSpec([None, 33])], [x])
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert len(before) == 2 and len(before[Path("model.onnx")]) < 2000

    def fail(*_):
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="model.onnx"):
        patch.setattr(np, "ascontiguousarray", fail)
        paddle.onnx.export(layer, "model", [InputSpec([None, 33])])
    assert {file: file.read_bytes() for file in Path().iterdir()} == before

    check(nn.Linear(33, 60), [InputSpec([None, 33])], [x])
    assert len(list(Path().iterdir())) == 2
    check(nn.Linear(33, 1), [InputSpec([None, 33])], [x])
    assert list(Path().iterdir()) == [Path("model.onnx")]
