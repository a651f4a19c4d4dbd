"""Each op's NumPy meaning, before and after each front pass, and through its text form."""

import numpy as np
import pytest
from control_cases import CONTROL_CASES
from op_cases import CASES

from irgrad import ir
from irgrad.dialects.op import OPS

every_case = pytest.mark.parametrize("case", CASES + CONTROL_CASES, ids=str)
both_shapes = pytest.mark.parametrize("open_sizes", [False, True], ids=["static", "open"])


def assert_gives_expected(module, case, floats="float64"):
    inputs = case.arrays(floats)
    (result,) = module.interpret(*inputs)
    tolerance = 1e-12 if floats == "float64" else 2e-5
    np.testing.assert_allclose(result, case.expected(*inputs), tolerance, tolerance, strict=True)


def test_every_op_has_a_case():
    registered = {name for name in OPS if name.startswith(("core.", "nn."))}
    assert registered - {"core.data", "core.yield"} == {case.op for case in CASES + CONTROL_CASES}


@every_case
def test_a_case_holds_its_op(case):
    assert case.op in {op.name for op in case.module().op.walk()}


@every_case
@pytest.mark.parametrize("floats", ["float32", "float64"])
def test_meaning(case, floats):
    assert_gives_expected(case.module(floats), case, floats)


@every_case
@both_shapes
def test_front_passes_and_text_keep_the_meaning(case, open_sizes):
    module = case.module(open_sizes=open_sizes)
    opened = [x for at, x in enumerate(case.inputs) if open_sizes and at not in case.fixed]
    sizes = ",".join(str(size) for x in opened for size in x.shape)
    specialize = f"specialize{{sizes={sizes} symbolic}}" if sizes else "specialize"
    for step in ("", "simplify", "decompose", specialize, "simplify"):
        text = module.apply(step).to_text(locations=True)
        module = ir.parse(ir.parse(text).to_text(generic=True, locations=True))
        assert module.to_text(locations=True) == text
        assert_gives_expected(module, case)
