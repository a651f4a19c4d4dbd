"""Kernels for `neon`, under QEMU, against the interpreter."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from control_cases import CONTROL_CASES
from differential import assert_close, build, with_gradient
from op_cases import CASES, apply

from irgrad.engine.compiler import isolate
from irgrad.engine.objects import build_object
from irgrad.passes.targets import find_target

TOOLS = COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
pytestmark = pytest.mark.skipif(
    not (all(map(shutil.which, TOOLS)) and "linux" in find_target("neon").triple),
    reason=f"needs {COMPILER} and {EMULATOR}",
)


def words(*numbers):
    return np.array(numbers, np.int64).tobytes()


@pytest.fixture
def check(tmp_path):
    def compare(module, arrays):
        code, header = build_object(isolate(module.op, None), "model", {}, target="neon")
        (tmp_path / "model.o").write_bytes(code)
        (tmp_path / "model.h").write_text(header)
        files = [Path(__file__).with_name("run_object.c"), "model.o", "-I.", "-lm", "-pthread"]
        subprocess.run([COMPILER, "-static", *files], cwd=tmp_path, check=True)

        expected, results = module.interpret(*arrays), []
        given = [words(x.ndim, x.itemsize, *x.shape) + x.tobytes() for x in arrays]
        given += [words(y.ndim, y.itemsize) for y in expected]
        printed = subprocess.check_output([EMULATOR, tmp_path / "a.out"], input=b"".join(given))
        for y in expected:
            shape = np.frombuffer(printed, np.int64, y.ndim)
            results.append(np.ndarray(shape, y.dtype, printed, shape.nbytes))
            printed = printed[shape.nbytes + results[-1].nbytes :]
        assert_close(results, expected)

    return compare


@pytest.mark.parametrize("cases", [CASES, CONTROL_CASES[::4]], ids=["ops", "control flow"])
def test_a_case_of_each_op(cases, check):
    cases = [*{case.op: case for case in cases if case.op != "core.call_host"}.values()]

    def apply_all(*values):
        remaining = iter(values)
        return [case.build(*(next(remaining) for _ in case.inputs)) for case in cases]

    arrays = [x for case in cases for x in case.arrays("float32")]
    check(build(apply_all, *arrays), arrays)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_a_product_and_its_gradients(dtype, check):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape).astype(dtype) for shape in ((131, 67), (67, 45))]
    check(*with_gradient(build(lambda x, w: x @ w, *arrays), arrays))


def test_a_convolution_by_winograds_method(check):
    rng, ones = (
        np.random.default_rng(0),
        dict.fromkeys(("stride", "dilation", "low", "high"), (1, 1)),
    )
    arrays = [rng.normal(size=each).astype("float32") for each in ((3, 16, 19, 21), (32, 16, 3, 3))]
    module, arrays = with_gradient(
        build(lambda *x: apply("core.conv", *x, **ones), *arrays), arrays
    )
    assert "winograd = " in str(module.apply("lower{target=neon}"))
    check(module, arrays)
