"""Runs modules in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from differential import assert_close
from onnx import numpy_helper

from irgrad.dialects.functions import find_function, return_of
from irgrad.onnx.exporting import DEFAULT_OPSET
from irgrad.onnx.exporting.exporter import to_model


def session_of(model):
    """A session for a model or a file, which must also pass ONNX's strictest check."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options)


def run(session, *arrays):
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))


def model_of(module, opset=DEFAULT_OPSET):
    function = find_function(module.op)
    inputs = [f"x{at}" for at in range(len(function.args))]
    model, constants = to_model(
        module, inputs, ["y"] * len(return_of(function).operands), {}, opset
    )
    model.graph.initializer.extend(
        numpy_helper.from_array(x, name) for name, x in constants.items()
    )
    return model


def check_exported(module, *feeds, opset=DEFAULT_OPSET):
    """Each of `feeds` is a list of inputs for the one exported model."""
    session = session_of(model_of(module, opset))
    for arrays in feeds:
        assert_close(run(session, *arrays), module.interpret(*arrays))
