"""The layers that have weights."""

import math
from dataclasses import dataclass, replace
from typing import Any

from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import reject, require_choice
from irgrad.frontend.places import to_place
from irgrad.frontend.tensor import Tensor
from irgrad.nn import functional as F
from irgrad.nn.functional.convolution import PADDING_MODES, padded_conv2d
from irgrad.nn.functional.dense import padding_row
from irgrad.nn.functional.geometry import LAYOUTS, per_axis
from irgrad.nn.initializer import Initializer, Normal, XavierUniform
from irgrad.nn.layer import Layer
from irgrad.nn.parameters import to_attr


class Linear(Layer):
    """`x @ weight + bias`, with a weight of shape `[in_features, out_features]`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.name = name

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias, name=self.name)

    def extra_repr(self) -> str:
        return "in_features={}, out_features={}".format(*self.weight.shape)


class Conv2D(Layer):
    """`functional.conv2d` with its own weight and bias."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(dtype=dtype)
        to_place(device)
        require_choice("padding_mode", padding_mode, PADDING_MODES)
        require_choice("data_format", data_format, LAYOUTS)
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{groups} groups do not divide {in_channels} and {out_channels} channels"
            )
        window = per_axis("kernel_size", kernel_size)
        self.weight = self.create_parameter(
            [out_channels, in_channels // groups, *window],
            weight_attr,
            default_initializer=Normal(0, math.sqrt(2 / (in_channels * math.prod(window)))),
        )
        self.bias = self.create_parameter([out_channels], bias and bias_attr, is_bias=True)
        self._options = {
            "stride": stride,
            "padding": padding,
            "dilation": dilation,
            "groups": groups,
            "data_format": data_format,
            "padding_mode": padding_mode,
        }

    def forward(self, x: Tensor) -> Tensor:
        return padded_conv2d(x, self.weight, self.bias, **self._options)

    def extra_repr(self) -> str:
        options = {"weight": self.weight.shape, **self._options}
        return ", ".join(f"{name}={option!r}" for name, option in options.items())


@dataclass
class _WithZeroRow(Initializer):
    others: Initializer
    row: int

    def sample(self, spec: TensorSpec) -> Value:
        table = self.others.sample(spec)
        return table.positions(0).equal(self.row).where(0, table)


class Embedding(Layer):
    """`functional.embedding` with its own table, whose row `padding_idx` starts as zeros."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype)
        to_place(device)
        reject(max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq)
        if min(num_embeddings, embedding_dim) < 1:
            raise ValueError(f"a table cannot have the shape {[num_embeddings, embedding_dim]}")
        attr = to_attr(weight_attr)
        if padding_idx is not None:
            row = padding_row(padding_idx, num_embeddings)
            attr = replace(attr, initializer=_WithZeroRow(attr.initializer or XavierUniform(), row))
        self.weight = self.create_parameter([num_embeddings, embedding_dim], attr)
        self._padding_idx, self._sparse, self.name = padding_idx, sparse, name

    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(x, self.weight, self._padding_idx, sparse=self._sparse, name=self.name)

    def extra_repr(self) -> str:
        return "{}, {}, padding_idx={}".format(*self.weight.shape, self._padding_idx)
