"""Reads and writes ONNX models."""

from irgrad_runtime.extras import import_extra

import_extra("onnx", "onnx")
