"""IREE compiles what `convert-to-linalg` prints. `sweep.py` does so for every op case."""

import subprocess
import sys

import numpy as np
import pytest
from control_cases import CONTROL_CASES, count
from differential import assert_close, build, with_gradient
from iree.compiler import ir as mlir
from op_cases import CASES, apply, floats
from runners import PIPELINE, compile_in_iree
from tools.test_ir_docs import DOCS, blocks, run_commands

import irgrad as paddle
from irgrad import ir, static
from irgrad.dialects.value import broadcast_together

BY_NAME = {str(case): case for case in CASES + CONTROL_CASES if case.op != "core.call_host"}
AT_OPEN_SIZES = [
    *("core.sum_to", "core.reshape-split-and-join", "core.pad-stepped", "core.concat-columns"),
    *("core.flip", "core.reduce_max-02", "core.gather-batched", "core.scatter_max-segments"),
    *("core.scatter_set-last_row_stays", "core.conv-grouped", "core.windows-overlapping"),
    *("core.floor_divide-int8", "core.shift_right", "core.cast-uint8-float32", "core.atan2"),
    *("core.constant", "core.if-sizes_differ", "core.while-stacks", "core.slice-size_from_data"),
]
AT_KNOWN_SIZES = ["core.scan-scanned_recurrence", "core.while-array_is_written_in_a_branch"]


def with_inputs(name, open_sizes):
    case = BY_NAME[name]
    return with_gradient(case.module("float32", open_sizes), case.arrays("float32"))


def test_ops_and_their_gradients():
    names = AT_OPEN_SIZES + AT_KNOWN_SIZES
    cases = [with_inputs(name, name in AT_OPEN_SIZES) for name in names]
    functions = compile_in_iree([module for module, _ in cases])
    for name, function, (module, arrays) in zip(names, functions, cases, strict=True):
        assert_close(function(*arrays), module.interpret(*arrays), name)


@pytest.mark.parametrize("name", {case.op: name for name, case in BY_NAME.items()}.values())
def test_mlir_reads_and_verifies_each_op(name):
    with mlir.Context():
        text = str(with_inputs(name, open_sizes=True)[0].apply(PIPELINE))
        assert mlir.Module.parse(text).operation.verify()


def test_constants_keep_their_bits():
    numbers = np.array([np.nan, np.inf, -0.0, 1e-45, 1 / 3, 3.4028235e38, 16777215] * 20, "f")
    tables = [numbers, numbers[:7], numbers.astype("d") / 7, numbers < 1, numbers.view("u1")[:20]]

    def constants(x):
        filled = [x.full_like(number) for number in numbers[:7].tolist()]
        return [*(x.emitter.call("core.constant", value=table) for table in tables), *filled]

    module = build(constants, numbers[:2])
    got = compile_in_iree([module])[0](numbers[:2])
    assert [y.tobytes() for y in got] == [y.tobytes() for y in module.interpret(numbers[:2])]


def test_sizes_of_one_broadcast_and_bad_input_fails():
    def picked(x, y, index):
        x, y = broadcast_together(x, y)
        return apply("core.gather", x * y, index)

    x = floats(3).astype("float32")
    module = build(picked, x, x, count(0), open_axes={(0, 0), (1, 0)})
    module, _ = with_gradient(module, [x, x, count(0)])
    (function,), seed = compile_in_iree([module]), np.array(2, "float32")
    for arrays in ([x, x, count(2), seed], [x[:1], x, count(1), seed]):
        assert_close(function(*arrays), module.interpret(*arrays))
    for y, index, message in [
        (x, 3, "out of range"),
        (x, -1, "out of range"),
        (x[:2], 0, "shapes"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            function(x, y, count(index), seed)


def test_the_gradient_of_the_digits_model(monkeypatch):
    monkeypatch.syspath_prepend(DOCS.parent / "examples")
    from digits import build_network

    paddle.seed(0)
    rng, main, startup = np.random.default_rng(0), static.Program(), static.Program()
    paddle.enable_static()
    try:
        with static.program_guard(main, startup), static.scope_guard(scope := static.Scope()):
            logits = build_network()(static.data("image", [None, 1, 28, 28]))
            loss = paddle.nn.functional.cross_entropy(logits, static.data("label", [None], "int64"))
            gradients = static.gradients(loss, main.all_parameters())
            static.Executor().run(startup)
    finally:
        paddle.disable_static()
    module = ir.Module(main.to_module([loss, *gradients])).apply("lift-parameters")
    notes = module.op.ops.first.arg_attrs.data[2:]
    weights = [np.array(scope.find_var(note.data["irgrad.parameter"].data)) for note in notes]
    (function,) = compile_in_iree([module])
    for batch in (1, 6):
        arrays = [rng.random((batch, 1, 28, 28), "f"), rng.integers(10, size=batch), *weights]
        assert_close(function(*arrays), module.interpret(*arrays))


def test_the_tools_start_without_the_upstream_dialects():
    script = "import sys, irgrad_tools.opt; print('xdsl.dialects.linalg' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_the_example_of_the_page(tmp_path):
    (tmp_path / "layer.mlir").write_text(*blocks("mlir.md", "mlir"))
    (script,) = blocks("mlir.md", "sh")
    assert script.partition("# ")[2] in run_commands(script, tmp_path)
