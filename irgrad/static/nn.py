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
    Embedding,
    GroupNorm,
    LayerNorm,
    SpectralNorm,
)
from irgrad.nn import functional as F
from irgrad.nn.functional.activations import activation_named
from irgrad.nn.functional.normalization import normalize_by_totals
from irgrad.nn.initializer import Constant
from irgrad.nn.layer import layers_named
from irgrad.nn.parameters import ParamAttr, parameter_of
from irgrad.static.convolutions import *
from irgrad.static.convolutions import count_channels
from irgrad.static.custom import py_func, static_pylayer
from irgrad.static.sampled_losses import nce
from irgrad.static.sequences import *
from irgrad.tensor.arithmetic import add, add_n, multiply, where
from irgrad.tensor.control_flow import case, cond, scan, switch_case, while_loop
from irgrad.tensor.linalg import matmul
from irgrad.tensor.manipulation import flatten

__all__ = [
    "batch_norm",
    "bilinear_tensor_product",
    "case",
    "cond",
    "data_norm",
    "embedding",
    "fc",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "nce",
    "prelu",
    "py_func",
    "scan",
    "spectral_norm",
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


def bilinear_tensor_product(
    x: Tensor,
    y: Tensor,
    size: int,
    act: str | None = None,
    name: str | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
) -> Tensor:
    """`functional.bilinear` with a new weight and bias, and then the named activation."""
    activate, owner = activation_named(act), name or names.generate("bilinear_tensor_product")
    shape = [size, count_channels(x, "NC"), count_channels(y, "NC")]
    weight = parameter_of(owner, shape, x.dtype, param_attr, False, None)
    bias = parameter_of(owner, [1, size], x.dtype, bias_attr, True, None)
    return activate(F.bilinear(x, y, weight, bias))


def prelu(
    x: Tensor,
    mode: str,
    param_attr: Any = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """`functional.prelu` with a new slope for "all", each "channel" or each "element" of a row."""
    require_choice("mode", mode, ("all", "channel", "element"))
    shape = [1, *x.shape[1:]] if mode == "element" else [1]
    if mode == "channel":
        shape = [count_channels(x, data_format)]
    owner = name or names.generate("prelu")
    slopes = parameter_of(owner, shape, x.dtype, param_attr, False, Constant(0.25))
    if mode == "element":
        return where(x.greater_than(0), x, multiply(x, slopes))
    return F.prelu(x, slopes, data_format)


def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """A new `SpectralNorm` applied to `weight`."""
    with layers_named(name):
        layer = SpectralNorm(weight.shape, dim, power_iters, eps, weight.dtype)
    return layer(weight)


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
            count_channels(input, data_layout),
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
    activate, channels = activation_named(act), count_channels(input, data_layout)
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
    owner, shape = name or names.generate("instance_norm"), [count_channels(input, "NCHW")]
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
    activate, shape = activation_named(act), [count_channels(input, "NC")]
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
