"""Every op and its gradient, compiled, against the interpreter."""

import pytest
from control_cases import CONTROL_CASES
from differential import check_compiled, check_each_pass, cpu_targets, symbolic, with_gradient
from op_cases import CASES

from irgrad.engine.translate import translate

cases = pytest.mark.parametrize("case", CASES + CONTROL_CASES, ids=str)


def prepare(case, floats, open_sizes=False):
    module, arrays = case.module(floats, open_sizes), case.arrays(floats)
    if case.op != "core.call_host":
        module, arrays = with_gradient(module, arrays)
    return symbolic(module, arrays), arrays


@cases
@pytest.mark.parametrize("target", cpu_targets("avx512", "avx2", "neon"))
def test_float32_at_constant_extents(case, target):
    check_compiled(*prepare(case, "float32"), target)


@cases
def test_float64_at_run_time_extents(case):
    check_compiled(*prepare(case, "float64", open_sizes=True))


@cases
def test_each_pass_keeps_the_meaning(case):
    check_each_pass(*prepare(case, "float64", open_sizes=True))


@cases
def test_neon_code_is_generated(case):
    module, _ = prepare(case, "float32")
    assert "\tret" in translate(module.op, "asm", target="neon")
