"""Dropout."""

from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32
from irgrad.dialects.training import DropoutOp
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import reject, require_choice
from irgrad.frontend.recording import operation
from irgrad.tensor.random import rand
from irgrad.tensor.sizes import to_axes

__all__ = ["dropout", "dropout2d", "dropout3d"]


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
    outside training instead.
    """
    reject(inplace=inplace)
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


@operation
def dropout2d(x: Value, p: float = 0.5, training: bool = True, data_format: str = "NCHW") -> Value:
    """`dropout` of whole channels of images."""
    return _drop_channels(x, p, training, data_format, "HW")


@operation
def dropout3d(x: Value, p: float = 0.5, training: bool = True, data_format: str = "NCDHW") -> Value:
    """`dropout` of whole channels of volumes."""
    return _drop_channels(x, p, training, data_format, "DHW")
