"""The layers that are one function and its weights."""

from dataclasses import dataclass, replace
from typing import Any

from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend.places import to_place
from irgrad.frontend.tensor import Tensor
from irgrad.nn import functional as F
from irgrad.nn.functional.dense import padding_row
from irgrad.nn.initializer import Constant, Initializer, default_for
from irgrad.nn.layer import Layer
from irgrad.nn.parameters import to_attr

__all__ = ["Bilinear", "Embedding", "Linear", "PReLU"]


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


class Bilinear(Layer):
    """`functional.bilinear` with its own weight and bias."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)
        self.name = name

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias, name=self.name)


class PReLU(Layer):
    """`functional.prelu` with its own slopes, which start at `init`."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=Constant(init)
        )
        self._data_format, self.name = data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format, name=self.name)


@dataclass
class _WithZeroRow(Initializer):
    others: Initializer | None
    row: int

    def sample(self, spec: TensorSpec) -> Value:
        table = (self.others or default_for(spec, False)).sample(spec)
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
        if min(num_embeddings, embedding_dim) < 1:
            raise ValueError(f"a table cannot have the shape {[num_embeddings, embedding_dim]}")
        attr = to_attr(weight_attr)
        if padding_idx is not None:
            row = padding_row(padding_idx, num_embeddings)
            attr = replace(attr, initializer=_WithZeroRow(attr.initializer, row))
        self.weight = self.create_parameter([num_embeddings, embedding_dim], attr)
        self._padding_idx, self.name = padding_idx, name
        self._options = max_norm, norm_type, sparse, scale_grad_by_freq

    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(x, self.weight, self._padding_idx, *self._options, name=self.name)

    def extra_repr(self) -> str:
        return "{}, {}, padding_idx={}".format(*self.weight.shape, self._padding_idx)
