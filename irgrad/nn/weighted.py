"""The dense layer and the embedding."""

from dataclasses import dataclass, replace
from typing import Any

from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import reject
from irgrad.frontend.places import to_place
from irgrad.frontend.tensor import Tensor
from irgrad.nn import functional as F
from irgrad.nn.functional.dense import padding_row
from irgrad.nn.initializer import Initializer, XavierUniform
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
