"""The convolutions of `static.nn`, which create their own parameters."""

from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.frontend import names
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.tensor import Tensor
from irgrad.nn import Conv2D, Conv2DTranspose, Conv3D, Conv3DTranspose
from irgrad.nn import functional as F
from irgrad.nn.functional.activations import activation_named
from irgrad.nn.functional.convolution import deformable_convolution
from irgrad.nn.functional.geometry import CHANNEL_AXES, FORMATS, per_axis
from irgrad.nn.layer import layers_named
from irgrad.nn.parameters import parameter_of
from irgrad.static.sequences import nearby_rows
from irgrad.tensor.manipulation import flatten

__all__ = [
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "deform_conv2d",
    "row_conv",
    "sequence_conv",
]


def count_channels(input: Tensor, data_format: str) -> int:
    require_choice("data_format", data_format, CHANNEL_AXES)
    if input.ndim < 2 or (channels := input.shape[CHANNEL_AXES[data_format]]) < 0:
        raise ShapeError(f"needs a known number of channels in {data_format}, not {input.spec}")
    return channels


def _convolution_function(layer_class: Any, dimensions: int) -> Any:
    def convolution(
        input: Tensor,
        num_filters: int,
        filter_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: str = FORMATS[dimensions][0],
    ) -> Tensor:
        """A new convolution layer applied to `input`, and then the named activation."""
        activate, channels = activation_named(act), count_channels(input, data_format)
        geometry = filter_size, stride, padding, dilation, groups or 1
        attrs = {"weight_attr": param_attr, "bias_attr": bias_attr, "dtype": input.dtype}
        with layers_named(name):
            layer = layer_class(channels, num_filters, *geometry, data_format=data_format, **attrs)
        return activate(layer(input))

    convolution.__name__ = convolution.__qualname__ = f"conv{dimensions}d"
    return convolution


def _filter_size_for(
    input: Tensor, data_format: str, output_size: Any, *geometry: Any
) -> list[int]:
    """The filter with which a transposed convolution gives `output_size`."""
    sizes = [size for size, axis in zip(input.shape, data_format, strict=False) if axis not in "NC"]
    if output_size is None or -1 in sizes or isinstance(geometry[1], str):
        raise ShapeError("needs filter_size, or output_size with known sizes and numeric padding")
    wanted = per_axis("output_size", output_size, len(sizes))
    options = zip(("stride", "padding", "dilation"), geometry, (1, 0, 1), strict=True)
    columns = (per_axis(name, given, len(sizes), least) for name, given, least in options)
    return [
        (out - (size - 1) * step + 2 * side - 1) // gap + 1
        for out, size, step, side, gap in zip(wanted, sizes, *columns, strict=True)
    ]


def _transposed_function(layer_class: Any, dimensions: int) -> Any:
    def transposed(
        input: Tensor,
        num_filters: int,
        output_size: Any = None,
        filter_size: Any = None,
        padding: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: str = FORMATS[dimensions][0],
    ) -> Tensor:
        """A new transposed convolution applied to `input`, and then the named activation."""
        activate, channels = activation_named(act), count_channels(input, data_format)
        if filter_size is None:
            filter_size = _filter_size_for(
                input, data_format, output_size, stride, padding, dilation
            )
        geometry = filter_size, stride, padding, 0, dilation, groups or 1
        with layers_named(name):
            layer = layer_class(
                channels,
                num_filters,
                *geometry,
                param_attr,
                bias_attr,
                data_format,
                dtype=input.dtype,
            )
        return activate(layer(input, output_size))

    transposed.__name__ = transposed.__qualname__ = f"conv{dimensions}d_transpose"
    return transposed


conv2d, conv3d = _convolution_function(Conv2D, 2), _convolution_function(Conv3D, 3)
conv2d_transpose = _transposed_function(Conv2DTranspose, 2)
conv3d_transpose = _transposed_function(Conv3DTranspose, 3)


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    num_filters: int,
    filter_size: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    deformable_groups: int = 1,
    im2col_step: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv2d` whose taps read between the pixels. `im2col_step` does not change a result.

    At each output position, `offset` has a move `(y, x)` for each tap of each of the
    `deformable_groups` of channels, and `mask` may have a factor for each.
    """
    attrs = {"weight_attr": weight_attr, "bias_attr": bias_attr, "dtype": x.dtype}
    with layers_named(name or names.generate("deformable_conv")):
        layer = Conv2D(count_channels(x, "NCHW"), num_filters, filter_size, groups=groups, **attrs)
    options = stride, padding, dilation, groups, deformable_groups
    return deformable_convolution(x, offset, mask, layer.weight, layer.bias, *options)


def row_conv(
    input: Tensor, future_context_size: int, param_attr: Any = None, act: str | None = None
) -> Tensor:
    """Mixes each feature with its next steps, in a ragged tensor or `[batch, steps, features]`."""
    activate, shape = activation_named(act), [future_context_size + 1, count_channels(input, "NLC")]
    weight = parameter_of(names.generate("row_conv"), shape, input.dtype, param_attr, False, None)
    if input.ndim == 2:
        return activate((nearby_rows(input, 0, shape[0]) * weight).sum(1))
    options = {"padding": [0, future_context_size], "groups": shape[1], "data_format": "NLC"}
    return activate(F.conv1d(input, weight.transpose([1, 0]).unsqueeze(1), **options))


def sequence_conv(
    input: Tensor,
    num_filters: int,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool = True,
    padding_start: int | None = None,
    bias_attr: Any = None,
    param_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A dense layer on `filter_size` rows about each row of a ragged tensor, within its sequence.

    They start `padding_start` rows after it, or by default are centred on it.
    """
    require_choice("filter_stride", filter_stride, (1,))
    require_choice("padding", padding, (True,))
    activate, owner = activation_named(act), name or names.generate("sequence_conv")
    shape = [filter_size * count_channels(input, "NC"), num_filters]
    weight = parameter_of(owner, shape, input.dtype, param_attr, False, None)
    bias = parameter_of(owner, [num_filters], input.dtype, bias_attr, True, None)
    first = -(filter_size // 2) if padding_start is None else padding_start
    return activate(F.linear(flatten(nearby_rows(input, first, filter_size), 1), weight, bias))
