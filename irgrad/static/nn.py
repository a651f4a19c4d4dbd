"""Layer functions that create their own parameters, control flow and custom operations."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.frontend import names
from irgrad.frontend.arguments import as_list, reject, require_choice
from irgrad.frontend.tensor import Tensor
from irgrad.nn import (
    BatchNorm,
    Conv2D,
    Conv3D,
    Embedding,
    GroupNorm,
    LayerNorm,
)
from irgrad.nn import functional as F
from irgrad.nn.functional.activations import activation_named
from irgrad.nn.functional.geometry import CHANNEL_AXES, FORMATS, per_axis
from irgrad.nn.functional.normalization import normalize_by_totals
from irgrad.nn.initializer import Constant
from irgrad.nn.layer import layers_named
from irgrad.nn.parameters import ParamAttr, parameter_of
from irgrad.static.custom import py_func, static_pylayer
from irgrad.static.sequences import *
from irgrad.tensor.arithmetic import add, add_n, multiply
from irgrad.tensor.control_flow import case, cond, scan, switch_case, while_loop
from irgrad.tensor.linalg import matmul
from irgrad.tensor.manipulation import flatten

__all__ = [
    "batch_norm",
    "case",
    "cond",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "data_norm",
    "embedding",
    "fc",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "py_func",
    "scan",
    "static_pylayer",
    "switch_case",
    "while_loop",
]


def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A dense layer on the axes after the first `num_flatten_dims`, then the named activation.

    Several inputs each get a weight, and their products are added.
    """
    activate = activation_named(activation)
    owner, inputs, products = name or names.generate("fc"), as_list(x), []
    attrs = weight_attr if isinstance(weight_attr, list | tuple) else [weight_attr] * len(inputs)
    for each, attr in zip(inputs, attrs, strict=True):
        features = each.shape[num_flatten_dims:]
        if not features or -1 in features:
            raise ShapeError(
                f"fc needs known sizes after the first {num_flatten_dims} axes of {each.spec}"
            )
        weight = parameter_of(owner, [math.prod(features), size], each.dtype, attr, False, None)
        products.append(matmul(flatten(each, num_flatten_dims), weight))
    result = add_n(products)
    if (bias := parameter_of(owner, [size], result.dtype, bias_attr, True, None)) is not None:
        result = add(result, bias)
    return activate(result)


def _channels(input: Tensor, data_format: str) -> int:
    require_choice("data_format", data_format, CHANNEL_AXES)
    if input.ndim < 2 or (channels := input.shape[CHANNEL_AXES[data_format]]) < 0:
        raise ShapeError(f"needs a known number of channels in {data_format}, not {input.spec}")
    return channels


def embedding(
    input: Tensor,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: Any = "float32",
) -> Tensor:
    """Looks `input` up in a new table of shape `size`."""
    reject(is_distributed=is_distributed)
    rows, width = size
    options = {"sparse": is_sparse, "dtype": dtype, "weight_attr": param_attr}
    return Embedding(rows, width, padding_idx, **options)(input)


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
        activate, channels = activation_named(act), _channels(input, data_format)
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


def _transposed_function(dimensions: int) -> Any:
    kind = f"conv{dimensions}d_transpose"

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
        """A transposed convolution with a new filter and bias, and then the named activation."""
        activate, channels = activation_named(act), _channels(input, data_format)
        if filter_size is None:
            filter_size = _filter_size_for(
                input, data_format, output_size, stride, padding, dilation
            )
        owner, groups = name or names.generate(kind), groups or 1
        if groups < 1 or num_filters % groups:
            raise ValueError(f"{groups} groups do not divide {num_filters} filters")
        shape = [channels, num_filters // groups, *per_axis("filter_size", filter_size, dimensions)]
        weight = parameter_of(owner, shape, input.dtype, param_attr, False, None)
        bias = parameter_of(owner, [num_filters], input.dtype, bias_attr, True, None)
        options = {"dilation": dilation, "groups": groups, "output_size": output_size}
        function = getattr(F, kind)
        return activate(
            function(input, weight, bias, stride, padding, data_format=data_format, **options)
        )

    transposed.__name__ = transposed.__qualname__ = kind
    return transposed


conv2d, conv3d = _convolution_function(Conv2D, 2), _convolution_function(Conv3D, 3)
conv2d_transpose, conv3d_transpose = map(_transposed_function, (2, 3))


def batch_norm(
    input: Tensor,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Tensor:
    """A new `BatchNorm` applied to `input`."""
    with layers_named(name):
        layer = BatchNorm(
            _channels(input, data_layout),
            *(act, is_test, momentum, epsilon, param_attr, bias_attr, input.dtype, data_layout),
            moving_mean_name=moving_mean_name,
            moving_variance_name=moving_variance_name,
            do_model_average_for_mean_and_var=do_model_average_for_mean_and_var,
            use_global_stats=use_global_stats,
        )
    return layer(input)


def layer_norm(
    input: Tensor,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A new `LayerNorm` of the axes from `begin_norm_axis` on, and then the named activation."""
    activate = activation_named(act)
    attrs: dict[str, Any] = {"weight_attr": scale and param_attr, "bias_attr": shift and bias_attr}
    with layers_named(name):
        layer = LayerNorm(input.shape[begin_norm_axis:], epsilon, dtype=input.dtype, **attrs)
    return activate(layer(input))


def group_norm(
    input: Tensor,
    groups: int,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """A new `GroupNorm` applied to `input`, and then the named activation."""
    activate, channels = activation_named(act), _channels(input, data_layout)
    attrs = {"weight_attr": param_attr, "bias_attr": bias_attr, "dtype": input.dtype}
    with layers_named(name):
        layer = GroupNorm(groups, channels, epsilon, data_format=data_layout, **attrs)
    return activate(layer(input))


def instance_norm(
    input: Tensor,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    name: str | None = None,
) -> Tensor:
    """`functional.instance_norm` with a new scale and bias."""
    owner, shape = name or names.generate("instance_norm"), [_channels(input, "NCHW")]
    scale = parameter_of(owner, shape, input.dtype, param_attr, False, Constant(1))
    bias = parameter_of(owner, shape, input.dtype, bias_attr, True, None)
    return F.instance_norm(input, weight=scale, bias=bias, eps=epsilon)


def data_norm(
    input: Tensor,
    act: str | None = None,
    epsilon: float = 1e-5,
    param_attr: Mapping[str, float] | None = None,
    *,
    name: str | None = None,
    summary_decay_rate: float = 0.9999999,
    enable_scale_and_shift: bool = False,
) -> Tensor:
    """Standardises the columns of a matrix by the totals of the earlier batches.

    The totals are a count, a sum, and a sum of squared deviations with `epsilon` added for each
    row. Each run multiplies them by `summary_decay_rate` and adds its batch, except in a clone for
    testing. `param_attr` may give first values for `batch_size`, `batch_sum`, `batch_square`,
    `scale_w` and `bias`.
    """
    activate, shape = activation_named(act), [_channels(input, "NC")]
    if input.ndim != 2:
        raise ShapeError(f"data_norm needs a matrix, but gets {input.spec}")
    first = {"batch_size": 1e4, "batch_sum": 0.0, "batch_square": 1e4, "scale_w": 1.0, "bias": 0.0}
    for key, number in (param_attr or {}).items():
        require_choice("a key of param_attr", key, first)
        first[key] = number
    owner = name or names.generate("data_norm")

    def create(key: str, suffix: str = "", trainable: bool = False) -> Tensor:
        attr = ParamAttr(f"{owner}.{key}{suffix}", Constant(first[key]), trainable=trainable)
        return parameter_of(owner, shape, input.dtype, attr, False, None)

    totals = create("batch_size"), create("batch_sum"), create("batch_square", "_sum")
    y = normalize_by_totals(input, totals, summary_decay_rate, epsilon)
    if enable_scale_and_shift:
        y = add(multiply(y, create("scale_w", trainable=True)), create("bias", trainable=True))
    return activate(y)
