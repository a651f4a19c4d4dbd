"""From an ONNX file to a layer: `reading` gives a `Model`, which a `Scope` records as ops."""
