"""Layer functions that create their own parameters, control flow and custom operations."""

import math
from collections.abc import Sequence
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.frontend import names
from irgrad.frontend.arguments import as_list, reject, require_choice
from irgrad.frontend.tensor import Tensor
from irgrad.nn import BatchNorm, Conv2D, Embedding, LayerNorm
from irgrad.nn.functional.activations import activation_named
from irgrad.nn.functional.geometry import LAYOUTS
from irgrad.nn.functional.normalization import CHANNEL_AXES
from irgrad.nn.layer import layers_named
from irgrad.nn.parameters import parameter_of
from irgrad.static.custom import py_func, static_pylayer
from irgrad.static.sequences import *
from irgrad.tensor.arithmetic import add, add_n
from irgrad.tensor.control_flow import case, cond, scan, switch_case, while_loop
from irgrad.tensor.linalg import matmul
from irgrad.tensor.manipulation import flatten

__all__ = [
    "batch_norm",
    "case",
    "cond",
    "conv2d",
    "embedding",
    "fc",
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
    require_choice("data_format", data_format, LAYOUTS)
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


def conv2d(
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
    data_format: str = "NCHW",
) -> Tensor:
    """A new `Conv2D` applied to `input`, and then the named activation."""
    activate, channels = activation_named(act), _channels(input, data_format)
    geometry = filter_size, stride, padding, dilation, groups or 1
    attrs = {"weight_attr": param_attr, "bias_attr": bias_attr, "dtype": input.dtype}
    with layers_named(name):
        layer = Conv2D(channels, num_filters, *geometry, data_format=data_format, **attrs)
    return activate(layer(input))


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
