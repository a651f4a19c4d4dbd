"""Models that are unsupported, damaged or out of proportion."""

import subprocess
import sys
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_models import assert_same, model, normal, runtime_results
from test_onnx_layers import heads

import irgrad as paddle
from irgrad import ir
from irgrad.dialects.errors import IRError
from irgrad_tools import translate

DENSE = "g (float[N, 3] x) => (float[N, 3] y) { y = MatMul(x, w) }"


def test_one_error_lists_all_that_is_missing():
    text = """g (bool c, uint32[2] x) => (y) {
        a = own.Mystery(x)
        y = If(c) <then_branch = t () => (p) { p = own.Inner(a) },
                   else_branch = e () => (q) { q = Nonsense(a) }>
    }
    <domain: "own", opset_import: ["": 18]>
    Inner (x) => (y) { y = TfIdfVectorizer(x) }"""
    with pytest.raises(NotImplementedError) as caught:
        paddle.onnx.load(model(text))
    for name in "'own.Mystery'", "'Nonsense'", "'TfIdfVectorizer'", "UINT32":
        assert name in str(caught.value)


def test_what_is_pruned_away_need_not_be_supported():
    made = model("g (float[2] x) => (y) { h = Neg(x)  y = own.Mystery(h) }")
    assert paddle.onnx.load(made, outputs="h")([1, 2]).tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("node", "opset", "error", "message"),
    [
        ('Pad<mode = "mirror">(x, pads)', 18, NotImplementedError, "Pad node 'y': mode='mirror'"),
        ("RandomUniformLike<seed = 1.0>(x)", 18, NotImplementedError, "attribute 'seed'"),
        ("Clip<min = 0.0>(x)", 9, NotImplementedError, "'Clip' of opset 9"),
        ("Relu(x)", 999, NotImplementedError, "'Relu' of opset 999"),
        ("Relu<slope = 2.0>(x)", 18, ValueError, r"no such attributes \['slope'\]"),
        ('Softmax<axis = "last">(x)', 18, ValueError, r"no such attributes \['axis'\]"),
        ("Softmax<axis = 5>(x)", 18, ValueError, "Softmax node 'y': axis 5"),
        ("Relu(z)", 18, ValueError, "nothing gives 'z'"),
        ("Relu(y)", 18, ValueError, "nothing gives 'y'"),
        ("Add(x)", 18, ValueError, "Add node 'y'"),
        ("Add(x, x, x)", 18, ValueError, "Add node 'y'"),
        ("Expand(x, huge)", 18, ValueError, r"2\*\*56 elements"),
    ],
)
def test_a_bad_node_is_named_when_it_is_loaded(node, opset, error, message):
    made = model(
        f"g (float[2] x) => (y) {{ y = {node} }}", opset, pads=[1, 1], huge=[2**40, 2**40, 2]
    )
    with pytest.raises(error, match=message):
        paddle.onnx.load(made)


@pytest.mark.parametrize("content", [b"", b"no model", heads().SerializeToString()[:-30]], ids=len)
def test_a_damaged_file_is_named(content, tmp_path, capsys):
    (file := tmp_path / "broken.onnx").write_bytes(content)
    with pytest.raises(ValueError, match="broken.onnx is damaged"):
        paddle.onnx.load(file)
    assert translate.main([str(file), "--from", "onnx"]) == 1
    assert "broken.onnx is damaged" in capsys.readouterr().err


def test_changed_bytes_give_a_model_or_an_error_that_names_the_file(tmp_path):
    whole, rng = heads().SerializeToString(), np.random.default_rng(0)
    for _ in range(400):
        content = bytearray(whole)
        content[rng.integers(len(whole))] = rng.integers(256)
        (file := tmp_path / "changed.onnx").write_bytes(content)
        try:
            layer = paddle.onnx.load(file)
        except IRError as error:
            assert "changed.onnx" in str(error)
        else:
            with suppress(IRError):
                layer(*[normal(2, 3, 4)] * len(layer.input_names)).numpy()


def with_external(folder, **entries):
    made = model(DENSE)
    tensor = made.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[3, 3])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "m.onnx").write_bytes(made.SerializeToString())
    return folder / "m.onnx"


@pytest.fixture
def folder(tmp_path):
    (inside := tmp_path / "model").mkdir()
    (inside / "data").write_bytes(bytes(8) + normal(3, 3).tobytes())
    (tmp_path / "outside").write_bytes(normal(3, 3).tobytes())
    (inside / "link").symlink_to(tmp_path / "outside")
    (inside / "up").symlink_to(tmp_path)
    return inside


def test_external_data_is_read_from_beside_the_model(folder):
    file, x = with_external(folder, location="data", offset=8, length=36), normal(2, 3)
    assert_same(paddle.onnx.load(file)(x), [x @ normal(3, 3)])
    with pytest.raises(ValueError, match="give the model's path"):
        paddle.onnx.load(onnx.load(file, load_external_data=False))


@pytest.mark.parametrize(
    "location", ["../outside", "{}/outside", "link", "up/outside", "", "missing"]
)
def test_external_data_stays_in_the_folder(folder, location):
    with pytest.raises(ValueError, match="m.onnx"):
        paddle.onnx.load(with_external(folder, location=location.format(folder.parent)))


@pytest.mark.parametrize(
    ("offset", "length"), [(-8, 36), (16, 36), (2**62, 36), (8, 2**62), (8, 8), ("x", 36)]
)
def test_external_data_stays_in_its_file(folder, offset, length):
    with pytest.raises(ValueError, match="m.onnx"):
        paddle.onnx.load(with_external(folder, location="data", offset=offset, length=length))


def test_sizes_out_of_proportion_are_refused():
    made = model(DENSE, w=normal(3, 3))
    made.graph.initializer[0].dims[:] = [2**20, 2**20]
    with pytest.raises(ValueError, match="damaged"):
        paddle.onnx.load(made)
    with pytest.raises(ValueError, match=r"2\*\*56 elements"):
        paddle.onnx.load(model(f"g (float[{2**40}, {2**40}] x) => (y) {{ y = Relu(x) }}"))
    copies = " ".join(f"w{at + 1} = Identity(w{at})" for at in range(100))
    with pytest.raises(ValueError, match="16 times the size"):
        paddle.onnx.load(model(f"g () => (w100) {{ {copies} }}", w0=normal(100, 100)))


def functions(count, body, last="y = Relu(x)"):
    header = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    bodies = [*(body.replace("Next", f"own.F{at + 1}") for at in range(count)), last]
    texts = [f"{header} F{at} (x) => (y) {{ {each} }}" for at, each in enumerate(bodies)]
    return model("g (float[2] x) => (y) { y = own.F0(x) }" + "\n".join(texts))


def nested_loops(depth):
    body = "y = Relu(x)"
    for _ in range(depth):
        body = f"y = Loop(n, , x) <body = b (t, c, x) => (c, y) {{ {body} }}>"
    return model(f"g (float[2] x) => (y) {{ {body} }}", n=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: functions(2, "y = Next(x)", "y = own.F1(x)"), "'F1' calls itself"),
        (lambda: functions(2000, "y = Next(x)"), "more than 24 deep"),
        (lambda: functions(20, "a = Next(x)  b = Next(a)  y = Next(b)"), "more than 1000000 nodes"),
        (lambda: nested_loops(21), "more than 1000000 nodes"),
        (lambda: nested_loops(26), "more than 24 deep"),
    ],
)
def test_endless_or_vast_expansions_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        paddle.onnx.load(make())


def test_the_deepest_nesting_runs():
    assert paddle.onnx.load(functions(22, "y = Next(x)"))([-1, 2]).tolist() == [0, 2]


def test_names_stay_text(tmp_path, capsys):
    names = [
        "forward",
        "training",
        "__class__",
        "_hooks",
        "a",
        "a.b",
        "a..",
        ".",
        "x." * 2000,
        '"} %0\n\\',
        "é",
    ]
    values = [onnx.numpy_helper.from_array(normal(2) + at, name) for at, name in enumerate(names)]
    fed, result = (
        helper.make_tensor_value_info(x, TensorProto.FLOAT, [2]) for x in ('in"\n', "}out")
    )
    graph = helper.make_graph(
        [helper.make_node("Sum", [fed.name, *names], [result.name])], "g", [fed], [result], values
    )
    made = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(made, file := str(tmp_path / "m.onnx"))
    layer = paddle.onnx.load(file).eval()
    assert len(layer.parameters()) == len(layer.state_dict()) == len(names)
    assert_same(layer(**{fed.name: normal(2)}), runtime_results(file, normal(2)))
    assert translate.main([file, "--from", "onnx"]) == 0
    assert str(ir.parse(capsys.readouterr().out)).count("core.add") == len(names)


def test_onnx_is_imported_only_on_use_and_its_absence_is_explained():
    script = "import sys, irgrad; assert sys.modules.setdefault('onnx') is None; irgrad.onnx"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert done.stderr.rstrip().endswith("run pip install '.[onnx]'")
