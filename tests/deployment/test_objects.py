"""Building objects, and serving them from Python."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from control_cases import CONTROL_CASES, count, repeat
from differential import assert_close, build

import irgrad as paddle
from irgrad import ir, nn
from irgrad.codegen import standalone
from irgrad.passes.targets import find_target, runs_here
from irgrad.static import InputSpec
from irgrad_runtime.model import Model
from irgrad_tools import translate

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=shape).astype("float32")


def main(arguments):
    return translate.main(shlex.split(f"--to object {arguments}"))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def served(module, options=""):
    Path("f.mlir").write_text(module.to_text(locations=True))
    assert main(f"f.mlir -o f.o {options}") == 0
    return Model("f.o")


def saved(function, *specs, options=""):
    paddle.jit.save(function, "m", [InputSpec(*spec) for spec in specs])
    assert main(f"m.inference.safetensors -o m.o {options}") == 0
    return Model("m.o")


@pytest.mark.parametrize("case", [x for x in CONTROL_CASES if x.op != "core.call_host"], ids=str)
def test_control_flow(case):
    model, arrays = served(module := case.module()), case.arrays()
    assert_close(model(*arrays), module.interpret(*arrays))


def test_a_saved_network_takes_any_batch_and_length():
    paddle.seed(0)
    net = nn.Sequential(nn.Embedding(20, 128), nn.Linear(128, 256), nn.LayerNorm(256))
    model = saved(net, ([None, None], "int64", "ids"))
    assert [(port.name, str(port)) for port in model.inputs] == [("ids", "int64[?, ?]")]
    for shape in [(1, 1), (1, 9), (7, 1), (33, 5), (0, 4)]:
        ids = rng.integers(20, size=shape)
        assert_close(model(ids.T.copy().T), [net(paddle.to_tensor(ids)).numpy()])
    with pytest.raises(IndexError, match=r"test_objects.py:\d+:\d+: index 20 is out of range"):
        model(np.array([[3, 20]]))
    with pytest.raises(
        ValueError, match=r"'ids' is \[2, 0\], but the model was built for \[n0, n1"
    ):
        model(np.zeros((2, 0), "int64"))
    with pytest.raises(TypeError, match=r"'ids' must be int64\[\?, \?\], but is int32\[1, 1\]"):
        model(np.zeros((1, 1), "int32"))
    with pytest.raises(ValueError, match=r"but is int64\[1\]"):
        model(np.zeros(1, "int64"))
    with pytest.raises(TypeError, match=r"takes the inputs \['ids'\], but gets 0"):
        model()


def test_a_size_of_one_broadcasts_only_if_it_was_built_for():
    specs, x, y = [([None, 3], "float32", name) for name in "xy"], floats(4, 3), floats(1, 3)
    with pytest.raises(ValueError, match=r"'x' is \[4, 3\], 'y' is \[1, 3\], but"):
        saved(lambda x, y: x + y, *specs)(x, y)
    model = saved(lambda x, y: x + y, *specs, options="--sizes ?,? --sizes ?,1")
    assert_close([*model(x, y), *model(x, x)], [x + y, x + x])
    with pytest.raises(ValueError, match=r"built for \[4, 3\], \[4, 3\]$"):
        saved(lambda x, y: x + y, *specs, options="--sizes 4,4")(y, y)


def test_a_guard_is_checked():
    model = served(build(lambda x: x.slice((2,), (3,)), floats(9), open_axes=[(0, 0)]))
    assert_close(model(x := floats(5)), [x[2:]])
    with pytest.raises(
        ValueError, match=r"is \[4\], but the model was built for \[n0\], n0 - 5 >= 0"
    ):
        model(floats(4))


def test_sizes_from_data_are_right_or_refused():
    model = saved(lambda x, y: x[x > 0] + y, ([None], "float32", "x"), ([2], "float32", "y"))
    y = floats(2)
    assert_close(model(np.float32([3, -1, 4]), y), [y + np.float32([3, 4])])
    for x in ([1, 2, 3], [1, -2], [-1]):
        with pytest.raises(ValueError, match="a size that depends on data"):
            model(np.float32(x), y)


def test_sizes_that_would_overflow_are_refused():
    def power(x):
        return x.reshape((1, 1, 1, x.size(0))).broadcast((x.size(0),) * 4)

    model = served(build(power, floats(2), open_axes=[(0, 0)]))
    with pytest.raises(ValueError, match="too large for any machine"):
        model(floats(2**16))
    with pytest.raises(MemoryError, match="needs a workspace of at least"):
        model(floats(2**12))
    assert model(floats(2))[0].shape == (2, 2, 2, 2)


def test_many_threads_call_one_model():
    x, w = floats(64, 96), floats(96, 96) / 10
    module = build(lambda n, x, w: repeat(n, lambda _, y: [(y @ w).tanh(), y], x), count(0), x, w)
    model, trips = served(module), [*range(12)] * 4
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda n: model(count(n), x, w), trips))
    _, path = module.interpret(count(12), x, w)
    for n, got in zip(trips, results, strict=True):
        assert_close(got, [path[n], path[:n]])


SCALE = """\
func.func @f(%x: tensor<2xbf16>) -> tensor<2xbf16> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<2xf32>
  %v = core.cast %w : tensor<2xbf16>
  %y = core.multiply %x, %v : tensor<2xbf16>
  func.return %y : tensor<2xbf16>
}"""
WRITE = SCALE.replace("  func.r", '  builtin.set_parameter %w {parameter_name = "w"}\n  func.r')
CALL = SCALE.replace("core.cast %w", 'core.call_host %w {callee = "irgrad.svd"}')


def test_ir_text_takes_its_weights_from_a_file():
    np.savez("w.npz", w=np.float32([2, 3]))
    model = served(ir.parse(SCALE), "--parameters w.npz")
    assert [port.name for port in (*model.inputs, *model.outputs)] == ["x", "y"]
    assert model(np.array([4, 5], "bfloat16"))[0].tolist() == [8, 15]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (SCALE, "-o f.o", "parameter 'w' is read, but has no value"),
        (SCALE, "-o f.o --parameters long.npz", "parameter 'w' must have shape [2]"),
        (SCALE, "--parameters w.npz", "needs -o NAME.o"),
        (SCALE, "-o no/f.o --parameters w.npz", "no: No such file"),
        (SCALE, "-o f.o --parameters w.npz --target cuda", "is a GPU"),
        (SCALE, "-o f.o --parameters w.npz --sizes 3", "has 0 open sizes"),
        (SCALE, "-o f.o --parameters w.npz -p lower", "as it was before lowering"),
        (SCALE, "--to asm --parameters w.npz", "only --to object takes --parameters"),
        (
            WRITE,
            "-o f.o --parameters w.npz",
            "f.mlir:5:3: error: builtin.set_parameter: writes 'w'",
        ),
        (CALL, "-o f.o --parameters w.npz", "f.mlir:3:3: error: an object cannot call Python, but"),
        (CALL, "-o f.o --parameters w.npz", "needs ['irgrad.svd']"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_build_that_fails_says_why_and_writes_nothing(source, options, message, capsys):
    Path("f.mlir").write_text(source)
    np.savez("w.npz", w=floats(2))
    np.savez("long.npz", w=floats(3))
    assert main(f"f.mlir {options}") == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["f.mlir", "long.npz", "w.npz"]


def test_weights_past_the_limit_are_refused(monkeypatch, capsys):
    monkeypatch.setattr(standalone, "MAX_EMBEDDED_BYTES", 4000)
    paddle.jit.save(nn.Linear(40, 40), "m", [InputSpec([1, 40])])
    assert main("m.inference.safetensors -o m.o") == 1
    assert "at most 4,000 bytes of weights" in capsys.readouterr().err


def test_other_files_are_not_loaded():
    saved(nn.Linear(2, 2), ([1, 2], "float32", "x"))
    whole = Path("m.o").read_bytes()
    Path("short.o").write_bytes(whole[:-100])
    Path("newer.o").write_bytes(whole.replace(b'"irgrad_object": 1', b'"irgrad_object": 2'))
    files = {"m.inference.safetensors": "not a whole file", "short.o": "", "newer.o": "version 2"}
    if not runs_here(find_target("neon")):
        assert main("m.inference.safetensors -o neon.o --target neon") == 0
        files["neon.o"] = "it is for aarch64"
    for file, reason in files.items():
        with pytest.raises(ValueError, match=f"cannot load {file}: .*{reason}"):
            Model(file)
