"""Builds small ONNX models, and runs them in ONNX Runtime for an independent answer."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper, parser

import irgrad as paddle
from irgrad.frontend.arguments import as_list

onnxruntime.set_default_logger_severity(4)


def model(text, opset=18, **stored):
    """A model from ONNX's text form, with `stored` as its initializers."""
    made = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}')
    made.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(x), name) for name, x in stored.items()
    )
    return made


def single(op, x, *others, outputs=1, opset=19, is_open=True, **attributes):
    """A model of one node. `x` is its input, and the others are stored, or None."""
    names = ["" if each is None else f"c{at}" for at, each in enumerate(others)]
    stored = [
        numpy_helper.from_array(np.asarray(y), name)
        for name, y in zip(names, others, strict=True)
        if name
    ]
    results = [f"y{at}" for at in range(outputs)]
    shape = [None] * x.ndim if is_open else x.shape
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], results, **attributes)],
        op,
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), shape)],
        list(map(helper.make_empty_tensor_value_info, results)),
        stored,
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def runtime_results(made, *inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(
        made if isinstance(made, str) else made.SerializeToString(), options
    )
    return session.run(None, {x.name: y for x, y in zip(session.get_inputs(), inputs, strict=True)})


def assert_same(results, expected):
    for result, wanted in zip(as_list(results), expected, strict=True):
        np.testing.assert_allclose(np.asarray(result), wanted, rtol=1e-4, atol=2e-5, strict=True)


def assert_as_in_runtime(made, *calls):
    layer = paddle.onnx.load(made)
    for inputs in calls:
        assert_same(layer(*inputs), runtime_results(made, *inputs))
    return layer


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")
