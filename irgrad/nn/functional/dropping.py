"""Dropout."""

from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32
from irgrad.dialects.training import DropoutOp
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.recording import operation
from irgrad.nn.functional.activations import SELU_ALPHA, SELU_SCALE
from irgrad.nn.functional.wrappers import honouring_inplace, until_evaluated
from irgrad.tensor.random import rand
from irgrad.tensor.sizes import to_axes

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]


@honouring_inplace
@operation
def dropout(
    x: Value,
    p: float = 0.5,
    axis: Any = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
) -> Value:
    """In `training`, zeroes each element with chance `p`. With `axis`, one draw serves the others.

    `upscale_in_train` divides the rest by `1 - p`. `downscale_in_infer` multiplies by `1 - p`
    outside training instead. With `inplace`, the result also replaces `x`.
    """
    require_choice("mode", mode, ("upscale_in_train", "downscale_in_infer"))
    attrs: dict[str, Any] = {"p": float(p), "upscale": mode == "upscale_in_train"}
    DropoutOp.infer(x.spec, x.spec, **attrs)
    axes = to_axes(axis, x)
    if not training:
        return DropoutOp.in_evaluation(x, **attrs)
    noise = rand([size if at in axes else 1 for at, size in enumerate(x.sizes)], FLOAT32)
    return x.emitter.emit(DropoutOp, x, noise.broadcast_like(x), **attrs)


def _drop_channels(x: Value, p: float, training: bool, data_format: str, space: str) -> Value:
    require_choice("data_format", data_format, (f"NC{space}", f"N{space}C"))
    if x.rank != len(data_format):
        raise ShapeError(f"needs a tensor in the format {data_format}, but gets {x.spec}")
    return dropout(x, p, [0, data_format.index("C")], training)


@honouring_inplace
@operation
def dropout1d(input: Value, p: float = 0.5, training: bool = True, inplace: bool = False) -> Value:
    """`dropout` of whole channels of `[batch, channels, steps]`, or of `[channels, steps]`."""
    if input.rank == 2:
        return dropout(input, p, 0, training)
    return _drop_channels(input, p, training, "NCL", "L")


@operation
def dropout2d(x: Value, p: float = 0.5, training: bool = True, data_format: str = "NCHW") -> Value:
    """`dropout` of whole channels of images."""
    return _drop_channels(x, p, training, data_format, "HW")


@operation
def dropout3d(x: Value, p: float = 0.5, training: bool = True, data_format: str = "NCDHW") -> Value:
    """`dropout` of whole channels of volumes."""
    return _drop_channels(x, p, training, data_format, "DHW")


def _drop_to_saturation(x: Value, p: float, axis: Any, training: bool) -> Value:
    kept = dropout(x.full_like(1), p, axis, training, mode="downscale_in_infer") > 0
    if not training:
        return x
    lowest = -SELU_SCALE * SELU_ALPHA
    factor = ((1 - p) * (1 + p * lowest**2)) ** -0.5 if p < 1 else 0
    return until_evaluated((kept.where(x, lowest) - lowest * p) * factor, x)


@operation
def alpha_dropout(x: Value, p: float = 0.5, training: bool = True) -> Value:
    """Dropout to the lowest value of `selu`, scaled to keep a mean of 0 and a variance of 1."""
    return _drop_to_saturation(x, p, None, training)


@operation
def feature_alpha_dropout(x: Value, p: float = 0.5, training: bool = True) -> Value:
    """`alpha_dropout` of whole channels, which are on axis 1."""
    return _drop_to_saturation(x, p, [0, 1], training)
