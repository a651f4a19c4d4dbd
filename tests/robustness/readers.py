"""Each kind of file that irgrad reads: sound samples, how to load one, and how to use it."""

import contextlib
import functools
import io
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import mutations
import numpy as np

import irgrad as paddle
from irgrad import ir, nn, static
from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import functions_of, parameters_of
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import inputs_of
from irgrad.engine import cache
from irgrad.engine.pipeline_text import parse_pipeline
from irgrad.io.files import DataFileError
from irgrad.passes.inline import Inline
from irgrad_tools import run

TESTS = Path(__file__).parents[1]
sys.path += [str(TESTS / folder) for folder in ("", "data", "onnx_out")]


@dataclass(frozen=True)
class Reader:
    write_samples: Callable[[Path], object]
    """Fills an empty folder. Names that start with `_` are not samples."""
    mutate: Callable[..., bytes]
    load: Callable[[Path], object]
    use: Callable[[object], object] = lambda _: None
    errors: tuple[type, ...] = (IRError,)
    """The errors that are clear. What loads may also ask for too much memory or time."""


READERS: dict[str, Reader] = {}


def filled(shape, dtype):
    shape = [size if isinstance(size, int) and size >= 0 else 3 for size in shape]
    if math.prod(max(size, 1) for size in shape) > 2**22:
        raise MemoryError
    return (np.arange(math.prod(shape)) % 3).astype(dtype).reshape(shape)


@functools.cache
def contents_of(pattern):
    return [path.read_bytes() for path in sorted(Path().glob(pattern))]


def write_modules(folder):
    from control_cases import CONTROL_CASES
    from op_cases import CASES

    for at, case in enumerate(x for x in CASES + CONTROL_CASES if x.op != "core.call_host"):
        text = case.module("float32", open_sizes=at % 3 == 0).to_text(generic=at % 5 == 0)
        (folder / f"case{at}.mlir").write_text(text)
    for path in sorted(TESTS.glob("lit/**/*.mlir")):
        for at, part in enumerate(path.read_text().split("// -----")):
            for number, text in enumerate(re.findall(r"(?ms)^func\.func.*?^}", part)):
                if "kernel." not in text:
                    (folder / f"{path.parent.name}{path.stem}{at}-{number}.mlir").write_text(text)


def run_module(module):
    assert str(ir.parse(str(module))) == str(module)
    for name in module.functions[:1]:
        function = functions_of(module.apply([Inline(name)]).op)[name]
        specs = [spec_of(value.type) for value in inputs_of(function)]
        inputs = [filled(spec.shape, spec.dtype) for spec in specs]
        weights = {key: filled(x.shape, x.dtype) for key, x in parameters_of(function).items()}
        module.compile(name)(*inputs, parameters=dict(weights))
        module.interpret(*inputs, func=name, parameters=dict(weights))


def mutate_module(rng, text):
    donor = rng.choice(contents_of("case*.mlir"))
    for _ in range(rng.choice([1, 1, 2, 3])):
        text = mutations.mutate_text(rng, text, donor)
    return text


READERS["ir"] = Reader(write_modules, mutate_module, ir.load, run_module)

LAYER = """func.func @f(%x: tensor<?x3xf32>) -> tensor<f32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<3x2xf32>
  %h = core.matmul %x, %w : tensor<?x2xf32>
  %y = nn.relu %h : tensor<?x2xf32>
  %loss = core.reduce_sum %y {axes = [0, 1]} : tensor<f32>
  func.return %loss : tensor<f32>
}"""


def write_pipelines(folder):
    found = set()
    for path in TESTS.glob("lit/**/*.mlir"):
        found.update(re.findall(r"RUN: irgrad-opt .*?-p '([^']*)'", path.read_text()))
    for at, text in enumerate(sorted(found)):
        (folder / f"{at}.pipeline").write_text(re.sub(r"func=\w+", "func=f", text))


def mutate_pipeline(rng, text):
    other = rng.choice(contents_of("*.pipeline"))
    return mutations.mutate_text(rng, rng.choice([text, text + b"," + other]), other)


READERS["pipeline"] = Reader(
    write_pipelines,
    mutate_pipeline,
    lambda path: parse_pipeline(path.read_text("latin1")),
    lambda passes: ir.parse(str(ir.parse(LAYER).apply(passes))),
)


def training():
    with paddle.utils.unique_name.guard():
        net = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1D(2))
        rate = paddle.optimizer.lr.PiecewiseDecay([2, 4], [0.1, 0.2, 0.3])
        return net, paddle.optimizer.Adam(rate, parameters=net.parameters()), rate


def train(net, optimizer, rate):
    net(paddle.ones([2, 3])).sum().backward()
    optimizer.step()
    rate.step()
    return net[0].weight.numpy()


def write_states(folder, suffixes):
    train(*(parts := training()))
    for part, suffix in zip(parts, suffixes, strict=False):
        paddle.save(part.state_dict(), str(folder / f"state{suffix}"))
        if "safetensors" not in suffix:
            paddle.save(part.state_dict(), str(folder / f"old{suffix}"), protocol=2)


def use_state(state):
    for at in range(2):
        parts = training()
        with contextlib.suppress(ValueError, TypeError):
            parts[at].set_state_dict(state)
        train(*parts)


for kind, suffixes, mutate in (
    ("pickle", [".pdparams", ".pdopt"], mutations.mutate_bytes),
    ("safetensors", [".safetensors", ".opt.safetensors"], mutations.mutate_safetensors),
):
    READERS[kind] = Reader(partial(write_states, suffixes=suffixes), mutate, paddle.load, use_state)


class Mixture(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.loop, self.conv = (
            nn.Embedding(5, 4),
            nn.SimpleRNN(4, 4),
            nn.Conv1D(4, 2, 2),
        )

    def forward(self, words):
        hidden = self.conv(self.loop(self.table(words))[0].transpose([0, 2, 1]))
        pooled = nn.functional.max_pool1d(hidden, 2)
        return pooled[pooled > 0] if pooled.sum() > 0 else paddle.rand([2]).cumsum(0)


def write_models(folder):
    paddle.jit.save(Mixture(), str(folder / "mixture"), [static.InputSpec([None, 4], "int64")])
    paddle.jit.save(training()[0], str(folder / "plain"), [static.InputSpec([None, 3])])


def feed_of(program, names):
    declared = map(program.global_block().var, names)
    return {x.name: filled(x.shape, x.dtype) for x in declared}


def run_model(loaded):
    program, names, outputs = loaded
    static.Executor().run(program, feed_of(program, names), outputs)


def run_layer(layer):
    outputs = layer(*feed_of(layer.program(), layer._inputs).values())
    return [y.numpy() for y in paddle.utils.flatten(outputs)]


def load_model(path):
    paddle.enable_static()
    return static.load_inference_model(str(path), static.Executor())


READERS["static-model"] = Reader(write_models, mutations.mutate_safetensors, load_model, run_model)
READERS["jit-model"] = Reader(
    write_models,
    mutations.mutate_safetensors,
    lambda path: paddle.jit.load(str(path)),
    run_layer,
    (IRError, NotImplementedError),
)


def static_training():
    paddle.enable_static()
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup):
        net, optimizer, rate = training()
        with paddle.utils.unique_name.guard():
            optimizer.minimize(nn.functional.dropout(net(paddle.ones([2, 3]))).sum())
    static.Executor().run(startup)
    return program, rate


def load_checkpoint(path):
    static.load((parts := static_training())[0], str(path))
    return parts


READERS["checkpoint"] = Reader(
    lambda folder: static.save(static_training()[0], str(folder / "m")),
    mutations.mutate_safetensors,
    load_checkpoint,
    lambda parts: [(static.Executor().run(parts[0]), parts[1].step()) for _ in range(2)],
)


def run_layer_text():
    ones = np.ones((3, 3), "float32")
    assert ir.parse(LAYER).compile()(ones, parameters={"w": ones[:, :2]}) == [18]


def write_entries(folder):
    run_layer_text()
    for path in cache.folder().glob("*.irgrad"):
        path.rename(folder / path.name)


def load_entry(path):
    cache.folder().mkdir(exist_ok=True)
    for other in cache.folder().glob("*.irgrad"):
        other.unlink()
    (cache.folder() / path.name).write_bytes(path.read_bytes())
    run_layer_text()


READERS["cache"] = Reader(write_entries, mutations.mutate_any, load_entry, errors=())


def write_arrays(folder):
    (folder / "_layer.mlir").write_text(LAYER)
    np.save(folder / "x.npy", np.ones((4, 3), "float32"))
    np.savez(folder / "w.npz", w=np.ones((3, 2), "float32"))
    np.savez_compressed(folder / "packed.npz", w=np.ones((3, 2), ">f4"))


def run_tool(path):
    given = ["-i", str(path), "--parameter", "w=1"]
    if path.suffix == ".npz":
        given = ["-i", "2x3=1", "--parameters", str(path)]
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        if run.main(["_layer.mlir", "--interpret", "-o", "/dev/null", *given]):
            assert "out of memory" not in errors.getvalue() and "None" not in errors.getvalue()
            raise IRError(errors.getvalue())


READERS["arrays"] = Reader(write_arrays, mutations.mutate_any, run_tool)


def write_data_sets(folder):
    import sample_files

    Path(sample_files.write_mnist(folder)[1]).rename(folder / "_labels.gz")
    for name in ("cifar", "movielens", "wmt14"):
        getattr(sample_files, f"write_{name}")(folder)


def load_data_set(path):
    return {
        "images.gz": partial(paddle.vision.datasets.MNIST, label_path="_labels.gz"),
        "cifar.tar.gz": paddle.vision.datasets.Cifar10,
        "films.zip": paddle.text.Movielens,
        "wmt14.tgz": partial(paddle.text.WMT14, dict_size=5),
    }[path.name](str(path))


READERS["data"] = Reader(
    write_data_sets, mutations.mutate_any, load_data_set, list, (DataFileError,)
)


def write_onnx(folder):
    from control_cases import CONTROL_CASES
    from exported import model_of
    from op_cases import CASES

    for at, case in enumerate((CASES + CONTROL_CASES)[::4]):
        with contextlib.suppress(IRError):  # ONNX lacks some ops
            model = model_of(case.module("float32", open_sizes=at % 3 == 0))
            (folder / f"{at}.onnx").write_bytes(model.SerializeToString())


def run_onnx(layer):
    outputs = layer(*(filled(spec.shape, spec.dtype) for spec in layer.input_spec))
    return [y.numpy() for y in paddle.utils.flatten(outputs)]


READERS["onnx"] = Reader(
    write_onnx, mutations.mutate_onnx, lambda path: paddle.onnx.load(path), run_onnx
)
