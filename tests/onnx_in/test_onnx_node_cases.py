"""ONNX's own tests of single nodes, from the installed package, through the backend interface.

With `IRGRAD_ONNX_COMPILED=1` each also runs as native code, which takes some minutes.
"""

import os
import warnings

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx_models import model, normal

from irgrad.frontend.eager import template
from irgrad.onnx import backend

NAMES = "BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FLOAT16 BFLOAT16 FLOAT DOUBLE"
ORDINARY = {getattr(TensorProto, name) for name in NAMES.split()}
IS_COMPILED = bool(os.environ.get("IRGRAD_ONNX_COMPILED"))


def ordinary_cases():
    with warnings.catch_warnings(action="ignore"):  # some overflow on purpose
        cases = load_model_tests(kind="node")
    for case in cases:
        values = [*case.model.graph.input, *case.model.graph.output]
        if {x.type.tensor_type.elem_type for x in values} <= ORDINARY:
            yield case


def arrays(values):
    return [
        numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in values
    ]


def check(case):
    """Whether it passes. One that expects certain random draws can only come close."""
    prepared, is_random = backend.prepare(case.model), "bernoulli" in case.name
    for inputs, expected in case.data_sets * (1 + IS_COMPILED):  # a trace that recurs is compiled
        results = prepared.run(arrays(inputs))
        assert not is_random or np.isin(results, [0, 1]).all()
        Runner.assert_similar_outputs(
            arrays(expected), results, case.rtol, 1 if is_random else case.atol
        )
    return not is_random


def test_nearly_all_pass_and_the_rest_are_refused(monkeypatch):
    if IS_COMPILED:
        monkeypatch.setattr(template, "EFFORT_OF_A_COMPILE", 0)
    passed, refused, wrong = [], [], []
    for case in (cases := list(ordinary_cases())):
        try:
            passed += [case.name] * check(case)
        except NotImplementedError:
            refused.append(case.name)
        except AssertionError:
            wrong.append(case.name)
    print(f"of {len(cases)}, {len(passed)} pass and {len(refused)} are refused")
    assert not wrong
    assert len(passed) >= 0.9 * len(cases) > 1500


def test_inputs_and_outputs_go_by_position_or_name():
    prepared = backend.prepare(
        model("g (float[N] a, float[N] b) => (float[N] y) { y = Sub(a, b) }")
    )
    a, b = normal(2, 3)
    assert (prepared.run([a, b])[0] == a - b).all()
    assert (prepared.run({"b": b, "a": a})["y"] == a - b).all()
    with pytest.raises(NotImplementedError, match="threads"):
        prepared.run([a, b], threads=2)


def test_a_lone_node_runs_in_the_chosen_opset():
    node, x = helper.make_node("Softmax", ["x"], ["y"], axis=1), normal(2, 3, 4)
    np.testing.assert_allclose(backend.run_node(node, [x]).y.sum(1), 1, rtol=1e-6)
    np.testing.assert_allclose(
        backend.run_node(node, [x], opset_version=11).y.sum((1, 2)), 1, rtol=1e-6
    )


def test_it_says_what_it_can_run():
    text = "g (float[2] x) => (float[2] y) { y = %s(x) }"
    assert backend.is_compatible(model(text % "Relu"))
    assert not backend.is_compatible(model(text % "own.Mystery"))
    assert not backend.is_compatible(model(text % "Relu"), "CUDA")
