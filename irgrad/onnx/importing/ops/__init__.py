"""The converters, by family. Importing a module registers those that it has."""

from irgrad.onnx.importing.ops import (  # noqa: F401
    control,
    detection,
    indexing,
    normalization,
    pointwise,
    products,
    quantization,
    random,
    recurrent,
    reductions,
    resizing,
    sequences,
    shapes,
    windows,
)
