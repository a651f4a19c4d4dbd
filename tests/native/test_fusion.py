"""Random graphs mean the same after layout and fusion."""

import pytest
from differential import check_compiled, check_each_pass, cpu_targets
from random_programs import random_program


@pytest.mark.parametrize("target", cpu_targets("avx512", "avx2", "neon"))
@pytest.mark.parametrize("seed", range(60))
def test_compiled(seed, target):
    check_compiled(*random_program(seed), target)


@pytest.mark.parametrize("seed", range(100, 120))
def test_each_pass(seed):
    check_each_pass(*random_program(seed))


@pytest.mark.parametrize("seed", [*range(12), 44, 96, 137])
def test_compiled_with_control_flow(seed):
    check_compiled(*random_program(seed, control_flow=True))
