"""Reads and writes ONNX models."""

from irgrad_runtime.extras import import_extra

import_extra("onnx", "onnx")

from irgrad.onnx import backend as backend  # noqa: E402
from irgrad.onnx.exporting import export as export  # noqa: E402
from irgrad.onnx.importing.layer import load as load  # noqa: E402
