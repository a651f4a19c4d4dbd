"""NVIDIA's assembler accepts every kind of kernel."""

import importlib.util
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from control_cases import CONTROL_CASES
from differential import build
from native.test_driver import STATEFUL
from native.test_halves import CHOICES
from native.test_ops import prepare
from op_cases import CASES, describe

from irgrad import ir
from irgrad.engine.artifact import sources_of
from irgrad.passes.targets import GPUS


@pytest.fixture
def assemble(tmp_path):
    """Compiles a module, and gives what `ptxas` says of its waves."""
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations if package else ()
    found = [path for folder in folders for path in Path(folder).glob("*/bin/ptxas")]
    if not (ptxas := next(iter(found), None) or shutil.which("ptxas")):
        pytest.skip("ptxas is not installed")

    def run(module, target):
        _, *waves = sources_of(module.apply(f"compile{{target={target}}}").op)
        report = ""
        for ptx in dict.fromkeys(waves):
            (source := tmp_path / "wave.ptx").write_text(ptx)
            options = ["-v", "-Werror", f"-arch={GPUS[target].architecture}"]
            command = [ptxas, *options, source, "-o", tmp_path / "wave.cubin"]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stderr
            report += done.stderr
        return report

    return run


@pytest.mark.parametrize(
    "case", {case.op: case for case in CASES + CONTROL_CASES}.values(), ids=str
)
def test_each_op(case, assemble):
    report = assemble(prepare(case, "float32")[0], "cuda")
    assert report.count(" 0 bytes spill stores") == report.count("spill stores") > 0


@pytest.mark.parametrize("case", CASES[::8], ids=str)
def test_float64_at_run_time_extents_on_an_older_gpu(case, assemble):
    assert "registers" in assemble(prepare(case, "float64", open_sizes=True)[0], "cuda-sm75")


@pytest.mark.parametrize("target", ["cuda-tf32", "cuda-sm80-tf32"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_tensor_cores(dtype, target, assemble):
    x = np.zeros((2048, 2048), dtype)
    module = build(lambda a, b: a @ b, x, x).apply("autodiff,inline{func=f_grad}")
    report = assemble(module, target)
    assert report.count(" 0 bytes spill stores") == report.count("spill stores") > 0


@pytest.mark.parametrize("target", ["cuda", "cuda-sm75"])
@pytest.mark.parametrize("choice", CHOICES[::40], ids=describe)
def test_half_precision(choice, target, assemble):
    assert "registers" in assemble(prepare(*choice)[0], target)


@pytest.mark.parametrize("target", GPUS)
def test_checks_and_parameter_copies(target, assemble):
    assert "registers" in assemble(ir.parse(STATEFUL), target)
