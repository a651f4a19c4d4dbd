"""Convolutions in one to three dimensions, and their transposes."""

from typing import Any

from irgrad.dialects.core import ConvInputGradOp, ConvOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import Axes, common_shape, may_equal
from irgrad.dialects.value import Value, add_sizes, known_size
from irgrad.frontend.recording import operation
from irgrad.nn.functional.geometry import channels_first, divided, in_format, per_axis, read_padding
from irgrad.nn.functional.padding import padded
from irgrad.nn.functional.sampling import sample
from irgrad.tensor.manipulation import flatten, moveaxis, unstack
from irgrad.tensor.sizes import product, replaced

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


def _geometry(
    x: Value, weight: Value, stride: Any, padding: Any, dilation: Any, data_format: str
) -> tuple[dict[str, Any], Axes]:
    """The attributes of a convolution op, and how far its filter spans on each axis."""
    stride, dilation = (
        per_axis("stride", stride, x.rank - 2),
        per_axis("dilation", dilation, x.rank - 2),
    )
    if weight.rank != x.rank or not weight.spec.is_static:
        raise ShapeError(
            f"needs a filter of {x.rank} known sizes for {x.spec}, but gets {weight.spec}"
        )
    spans = tuple(
        (size - 1) * gap + 1 for size, gap in zip(weight.sizes[2:], dilation, strict=True)
    )
    low, high = read_padding(padding, x, spans, stride, data_format)
    return {"stride": stride, "low": low, "high": high, "dilation": dilation}, spans


def with_bias(y: Value, weight: Value, bias: Value | None) -> Value:
    if bias is None:
        return y
    if bias.shape != y.shape[1:2]:
        raise ShapeError(f"a bias of {bias.spec} does not fit a filter of {weight.spec}")
    return y + bias.unsqueeze(tuple(range(1, y.rank - 1))).broadcast_like(y)


def convolve(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str,
    dimensions: int,
    padding_mode: str = "zeros",
) -> Value:
    x = channels_first(x, data_format, dimensions)
    geometry, _ = _geometry(x, weight, stride, padding, dilation, data_format)
    if padding_mode != "zeros":
        sides = zip(geometry["low"], geometry["high"], strict=True)
        x = padded(x, dict(enumerate(sides, 2)), padding_mode)
        geometry["low"] = geometry["high"] = (0,) * dimensions
    y = x.emitter.emit(ConvOp, x, weight, **geometry, groups=groups)
    return in_format(with_bias(y, weight, bias), data_format)


def _convolve_transposed(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    output_padding: Any,
    dilation: Any,
    groups: int,
    output_size: Any,
    data_format: str,
    dimensions: int,
) -> Value:
    x = channels_first(x, data_format, dimensions)
    geometry, spans = _geometry(x, weight, stride, padding, dilation, data_format)
    if not may_equal(x.shape[1], weight.shape[0]):
        raise ShapeError(f"a filter of {weight.spec} does not fit {x.shape[1]} channels")
    stride, low, high = (geometry[key] for key in ("stride", "low", "high"))
    least = [
        add_sizes(size * step, span - step - before - after)
        for size, span, step, before, after in zip(
            x.sizes[2:], spans, stride, low, high, strict=True
        )
    ]
    extra = per_axis("output_padding", output_padding, dimensions, least=0)
    if output_size is None:
        sizes = tuple(map(add_sizes, least, extra))
    elif any(extra):
        raise ShapeError("takes output_padding or output_size, but gets both")
    else:
        sizes = per_axis("output_size", output_size, dimensions)
        extra = tuple(a - b if isinstance(b, int) else 0 for a, b in zip(sizes, least, strict=True))
    if not all(0 <= added < step for added, step in zip(extra, stride, strict=True)):
        raise ShapeError(
            f"the output may grow by less than the stride {list(stride)}, not by {list(extra)}"
        )
    shape = (x.size(0), weight.size(1) * groups, *sizes)
    y = x.emitter.emit(ConvInputGradOp, x, weight, **geometry, groups=groups, shape=shape)
    return in_format(with_bias(y, weight, bias), data_format)


@operation
def conv1d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCL",
) -> Value:
    """`conv2d` for sequences."""
    return convolve(x, weight, bias, stride, padding, dilation, groups, data_format, 1)


@operation
def conv2d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCHW",
) -> Value:
    """Correlates images with a filter of shape `[out, in / groups, height, width]`.

    `padding` is "SAME", "VALID", one number, `[height, width]`, `[top, bottom, left, right]`,
    or a pair for each of the four axes.
    """
    return convolve(x, weight, bias, stride, padding, dilation, groups, data_format, 2)


@operation
def conv3d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
) -> Value:
    """`conv2d` for volumes."""
    return convolve(x, weight, bias, stride, padding, dilation, groups, data_format, 3)


@operation
def conv1d_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    output_size: Any = None,
    data_format: str = "NCL",
) -> Value:
    """`conv2d_transpose` for sequences."""
    options = stride, padding, output_padding, dilation, groups, output_size
    return _convolve_transposed(x, weight, bias, *options, data_format, 1)


@operation
def conv2d_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    output_size: Any = None,
    data_format: str = "NCHW",
) -> Value:
    """The gradient of `conv2d` by its images, for a filter of `[in, out / groups, height, width]`.

    A stride leaves several output sizes possible. `output_size` picks one, or `output_padding`
    adds to the smallest.
    """
    options = stride, padding, output_padding, dilation, groups, output_size
    return _convolve_transposed(x, weight, bias, *options, data_format, 2)


@operation
def conv3d_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    output_size: Any = None,
    data_format: str = "NCDHW",
) -> Value:
    """`conv2d_transpose` for volumes."""
    options = stride, padding, output_padding, dilation, groups, output_size
    return _convolve_transposed(x, weight, bias, *options, data_format, 3)


@operation
def deformable_convolution(
    x: Value,
    offset: Value,
    mask: Value | None,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    parts: int,
) -> Value:
    """`conv2d` whose taps are moved by `offset` and scaled by `mask`, for `parts` of channels."""
    x = channels_first(x, "NCHW", 2)
    geometry, _ = _geometry(x, weight, stride, padding, dilation, "NCHW")
    space = x.emitter.emit(ConvOp, x, weight, **geometry, groups=groups).sizes[2:]
    window, batch = weight.sizes[2:], x.size(0) * parts
    taps = (x.size(0), parts * product(window), *space)
    if common_shape(offset.shape, tuple(map(known_size, replaced(taps, 1, taps[1] * 2)))) is None:
        raise ShapeError(f"needs two offsets for each of {taps[1]} taps, but gets {offset.spec}")
    places = []
    for axis, moves in enumerate(unstack(offset.reshape([batch, *window, 2, *space]), 3)):
        start = moves.positions(3 + axis) * geometry["stride"][axis] - geometry["low"][axis]
        usual = start + moves.positions(1 + axis) * geometry["dilation"][axis]
        places.append(usual.astype(moves.dtype) + moves)
    columns = sample(x.reshape([batch, divided(x, 1, parts), *x.sizes[2:]]), places)
    if mask is not None:
        columns = columns * spread(mask.reshape(places[0].sizes), (5,), columns)
    columns = moveaxis(columns, -1, 1).reshape([x.size(0), x.size(1) * product(window), *space])
    return conv2d(columns, flatten(weight, 1).unsqueeze((2, 3)), bias, groups=groups)
