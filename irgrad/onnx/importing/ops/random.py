"""Random draws. They come from irgrad's generator, so a node with its own `seed` is refused."""

import numpy as np

from irgrad import tensor
from irgrad.dialects.specs import BOOL, Axes
from irgrad.dialects.value import Value
from irgrad.onnx.importing.errors import require_among
from irgrad.onnx.importing.graph import dtype_of
from irgrad.onnx.importing.registry import convert_each, converts


def _dtype(x: Value, code: int | None) -> np.dtype:
    return x.dtype if code is None else dtype_of(code)


def _normal(shape: Axes, dtype: np.dtype, mean: float, scale: float) -> Value:
    return tensor.randn(shape, dtype) * scale + mean


convert_each(
    {
        "RandomNormal": lambda *, shape, dtype, mean, scale: _normal(
            shape, dtype_of(dtype), mean, scale
        ),
        "RandomNormalLike": lambda x, *, mean, scale, dtype=None: _normal(
            x.sizes, _dtype(x, dtype), mean, scale
        ),
        "RandomUniform": lambda *, shape, dtype, low, high: tensor.uniform(
            shape, dtype_of(dtype), low, high
        ),
        "RandomUniformLike": lambda x, *, low, high, dtype=None: tensor.uniform(
            x.sizes, _dtype(x, dtype), low, high
        ),
        "Bernoulli": lambda x, *, dtype=None: (tensor.rand(x.sizes, x.dtype) < x).astype(
            _dtype(x, dtype)
        ),
    }
)


@converts("Dropout")
def dropout(
    x: Value,
    ratio: np.ndarray | float | None = None,
    training_mode: np.ndarray | None = None,
    *,
    seed: int | None = None,
) -> tuple[Value, Value]:
    chance = 0.5 if ratio is None else np.asarray(ratio).item()
    if training_mode is None or not training_mode.item() or not chance:
        return x, x.full_like(True, BOOL)
    require_among("seed", seed, None)
    is_kept = tensor.rand(x.sizes, "float32") >= chance
    return is_kept.where(x / (1 - chance), 0), is_kept
