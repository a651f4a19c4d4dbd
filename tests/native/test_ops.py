"""Every op and its gradient, compiled, against the interpreter."""

import numpy as np
import pytest
from control_cases import CONTROL_CASES
from differential import (
    build,
    check_compiled,
    check_each_pass,
    cpu_targets,
    symbolic,
    with_gradient,
)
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


@pytest.mark.parametrize(
    ("wide", "narrow"), [("float32", "bfloat16"), ("float32", "int16"), ("int64", "int32")]
)
def test_narrowing_a_row_with_one_lane_over_spares_the_next_row(wide, narrow):
    def put(table, rows, indices):
        return table.emitter.call("core.scatter_set", table, rows.astype(table.dtype), indices)

    arrays = [np.ones((2000, 17), narrow), np.full((2, 17), 3, wide), np.array([4, 1])]
    check_compiled(build(put, *arrays), arrays)
