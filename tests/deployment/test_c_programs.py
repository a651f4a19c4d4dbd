"""Objects, linked into C programs."""

import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from control_cases import repeat
from differential import cpu_targets

from irgrad import ir
from irgrad.engine.objects import build_object
from irgrad_runtime.model import Status

PROGRAM = Path(__file__).with_name("two_models.c")
WEIGHT = np.random.default_rng(0).normal(0, 0.2, (64, 256)).astype("float32")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 machine")


def needs(*tools):
    return pytest.mark.skipif(not all(map(shutil.which, tools)), reason=f"needs {tools}")


def link(folder, target, *compiler):
    dense, walk = ir.Module(), ir.Module()
    with dense.function() as f:
        f.returns((f.argument([None, 64], name="x") @ f.parameter("w", WEIGHT.shape)).tanh())
    with walk.function() as f:
        trips, table, picks = (
            f.argument([], "int64"),
            f.argument([None]),
            f.argument([None], "int64"),
        )
        f.returns(*repeat(trips, lambda _, y: [y.sin(), y], f.op("core.gather", table, picks)))
    for name, module in (("dense", dense), ("walk", walk)):
        code, header = build_object(module.op, name, {"w": WEIGHT}, target=target)
        (folder / f"{name}.o").write_bytes(code)
        (folder / f"{name}.h").write_text(header)
    files = [PROGRAM, "-x", "none", "dense.o", "walk.o", "-I.", "-lm", "-pthread"]
    subprocess.run([*compiler, *STRICT, *files], cwd=folder, check=True)
    return folder / "a.out"


def check(*command):
    printed = np.frombuffer(subprocess.check_output(command), "float32")
    rows = np.arange(40 * 64).reshape(40, 64) % 37 / 37
    path = [rows[0, [5, 0, 9]]]
    while len(path) < 300:
        path.append(np.sin(path[-1]))
    expected = np.concatenate([np.tanh(rows @ WEIGHT), path], None)
    np.testing.assert_allclose(printed, expected, atol=1e-5)


@needs("cc")
@pytest.mark.parametrize("target", cpu_targets("avx512", "sse2", "neon"))
def test_from_c(tmp_path, target):
    check(link(tmp_path, target, "cc", "-std=c99"))


@needs("c++")
def test_from_cpp(tmp_path):
    check(link(tmp_path, "host", "c++", "-std=c++11", "-x", "c++"))


@needs("cc", "valgrind")
@pytest.mark.parametrize("target", cpu_targets("avx2"))
def test_valgrind_finds_nothing(tmp_path, target):
    options = ["-q", "--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=all"]
    check("valgrind", "--fair-sched=yes", *options, link(tmp_path, target, "cc"))


@on_x86
@needs("cc", "valgrind")
def test_a_processor_without_the_instructions_gets_a_status(tmp_path):
    command = ["valgrind", "-q", "--tool=none", link(tmp_path, "avx512", "cc")]  # it has no AVX-512
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == Status.BAD_CPU
    assert run.stderr == "this processor cannot run code for the target 'avx512'"


@on_x86
@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_neon_under_emulation(tmp_path):
    check("qemu-aarch64", link(tmp_path, "neon", "aarch64-linux-gnu-gcc", "-static"))


@needs("cc", "c++")
def test_names_stay_text(tmp_path):
    names = ["*/ #error", "a\\\n#error", "class", "CLASS", "class!", "7", "", "é%s%n\0", "??/"]
    module = ir.Module()
    with module.function() as f:
        f.returns(*(f.op("core.data", name=name, shape=[1], dtype="bool") for name in names))
    code, header = build_object(module.op, "2 */ odd", {}, output_names=names)
    (tmp_path / "odd.o").write_bytes(code)
    (tmp_path / "main.c").write_text(
        header
        + """#include <stdio.h>
        static irgrad_workspace work;
        static model_2_odd_inputs in;
        int main(void) {
          model_2_odd_outputs out;
          in.class_2_shape[0] = 4;
          model_2_odd_run(&work, &in, &out);
          puts(work.message);
        }"""
    )
    for compiler in ("cc", "c++"):
        subprocess.run([compiler, *STRICT, "main.c", "odd.o", "-pthread"], cwd=tmp_path, check=True)
        printed = subprocess.check_output(tmp_path / "a.out", text=True)
        assert r"'class!' is [4], '7' is [0], '' is [0], '\xe9%s%n\x00' is [0]" in printed


@needs("cc")
def test_a_call_fits_in_the_stack_that_the_header_asks_for(tmp_path):
    module, ones = ir.Module(), (1, 1)
    with module.function() as f:
        x, w = f.argument([1, 64, 56, 56]), f.constant(np.ones((64, 64, 3, 3), "float32"))
        f.returns(f.op("core.conv", x, w, stride=ones, low=ones, high=ones, dilation=ones))
    code, header = build_object(module.op, "m", {})
    (tmp_path / "m.o").write_bytes(code)
    (tmp_path / "main.c").write_text(
        header
        + """#include <pthread.h>
        static float x[64 * 56 * 56];
        static irgrad_workspace work;
        static m_outputs out;
        static void *call(void *in) { return m_run(&work, in, &out) ? 0 : in; }
        int main(void) {
          m_inputs in = {x, {1, 64, 56, 56}};
          pthread_attr_t small;
          pthread_t thread;
          pthread_attr_init(&small);
          pthread_attr_setstacksize(&small, m_stack_bytes);
          pthread_attr_setguardsize(&small, 1 << 22);
          pthread_create(&thread, &small, call, &in);
          pthread_join(thread, 0);
          return !out.output_0_data;
        }"""
    )
    subprocess.run(["cc", "main.c", "m.o", "-lm", "-pthread"], cwd=tmp_path, check=True)
    assert subprocess.run(tmp_path / "a.out", check=False).returncode == 0
