"""Transformer encoders and decoders."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from irgrad.dialects.value import Value
from irgrad.frontend.recording import constant_operation
from irgrad.frontend.tensor import Tensor
from irgrad.nn.attention import MultiHeadAttention
from irgrad.nn.containers import LayerList
from irgrad.nn.functional.activations import activation_named
from irgrad.nn.layer import Layer
from irgrad.nn.normalization import LayerNorm
from irgrad.nn.parameters import to_attr
from irgrad.nn.stateless import Dropout
from irgrad.nn.weighted import Linear
from irgrad.tensor.arithmetic import add
from irgrad.tensor.creation import zeros

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


def _attr_for_each(attr: Any, count: int) -> list[Any]:
    """An attribute for each part of a layer. A single named one is numbered."""
    if isinstance(attr, list | tuple):
        if len(attr) != count:
            raise ValueError(f"needs one attribute or a list of {count}, but gets {len(attr)}")
        return list(attr)
    if attr is False or not (attr := to_attr(attr)).name:
        return [attr] * count
    return [replace(attr, name=f"{attr.name}_{at}") for at in range(count)]


def _dropped(dropout: Dropout, x: Tensor) -> Tensor:
    return dropout(x) if dropout.p else x


class _Block(Layer):
    """Some attentions and then a feed-forward network, each with a residual connection.

    Each part's layer norm follows the sum, or precedes the part if `normalize_before`.
    """

    attention_names: tuple[str, ...]
    self_attn: MultiHeadAttention

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        super().__init__()
        self._arguments = (
            *(d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout),
            *(normalize_before, weight_attr, bias_attr, layer_norm_eps),
        )
        self.activation, self.normalize_before = activation_named(activation), normalize_before
        parts = len(self.attention_names) + 1
        *attrs, last = zip(
            *(_attr_for_each(a, parts) for a in (weight_attr, bias_attr)), strict=True
        )
        rate = dropout if attn_dropout is None else attn_dropout
        for name, (weight, bias) in zip(self.attention_names, attrs, strict=True):
            attention = MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias)
            self.add_sublayer(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, *last)
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, *last)
        for part in range(1, parts + 1):
            self.add_sublayer(f"norm{part}", LayerNorm(d_model, layer_norm_eps))
            self.add_sublayer(f"dropout{part}", Dropout(dropout))

    def _residual(
        self, part: int, x: Tensor, compute: Callable[[Tensor], Any]
    ) -> tuple[Tensor, Any]:
        """Applies one part, and passes on the cache that it may give."""
        norm, dropout = getattr(self, f"norm{part}"), getattr(self, f"dropout{part}")
        result = compute(norm(x) if self.normalize_before else x)
        change, cache = result if isinstance(result, tuple) else (result, None)
        x = add(x, _dropped(dropout, change))
        return x if self.normalize_before else norm(x), cache

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(_dropped(self.dropout, self.activation(self.linear1(x))))


class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward network. Given a cache, it also returns the next one."""

    attention_names = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        x, cache = self._residual(1, src, partial(self.self_attn, attn_mask=src_mask, cache=cache))
        x, _ = self._residual(2, x, self._feed_forward)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Tensor) -> Any:
        """An empty cache for the batch of `src`."""
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention to `memory` and a feed-forward network.

    Given a cache, it also returns the next one.
    """

    attention_names = ("self_attn", "cross_attn")
    cross_attn: MultiHeadAttention

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        own, fixed = (None, None) if cache is None else cache
        x, own = self._residual(1, tgt, partial(self.self_attn, attn_mask=tgt_mask, cache=own))
        x, _ = self._residual(
            2, x, lambda x: self.cross_attn(x, memory, memory, memory_mask, fixed)
        )
        x, _ = self._residual(3, x, self._feed_forward)
        return x if cache is None else (x, (own, fixed))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        """An empty cache for self-attention, and the projected `memory`."""
        fixed = self.cross_attn.gen_cache(memory, memory, MultiHeadAttention.StaticCache)
        return self.self_attn.gen_cache(memory), fixed


class _Blocks(Layer):
    def __init__(self, first: _Block, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        if num_layers < 1:
            raise ValueError(f"num_layers must be positive, but is {num_layers}")
        others = [type(first)(*first._arguments) for _ in range(1, num_layers)]
        self.layers: Any = LayerList([first, *others])
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, caches: Any, *context: Any) -> Any:
        following = []
        for at, layer in enumerate(self.layers):
            if caches is None:
                x = layer(x, *context)
            else:
                x, cache = layer(x, *context, caches[at])
                following.append(cache)
        x = x if self.norm is None else self.norm(x)
        return x if caches is None else (x, following)


class TransformerEncoder(_Blocks):
    """`encoder_layer`, more layers like it with their own parameters, and then `norm`."""

    def __init__(
        self, encoder_layer: TransformerEncoderLayer, num_layers: int, norm: Layer | None = None
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        return self._run(src, cache, src_mask)

    def gen_cache(self, src: Tensor) -> list[Any]:
        """The cache of each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Blocks):
    """`decoder_layer`, more layers like it with their own parameters, and then `norm`."""

    def __init__(
        self, decoder_layer: TransformerDecoderLayer, num_layers: int, norm: Layer | None = None
    ) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        return self._run(tgt, cache, memory, tgt_mask, memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """The pair of caches of each layer, or with `do_zip` the layers' caches of each kind."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches, strict=True)) if do_zip else caches


def _encoder_and_decoder_attrs(attr: Any) -> tuple[Any, Any]:
    """A list is for self-attention, attention to the memory if it has three, and feed-forward."""
    if not isinstance(attr, list | tuple):
        return attr, attr
    if not 1 <= len(attr) <= 3:
        raise ValueError(f"needs a list of one to three attributes, but gets {len(attr)}")
    return [attr[0], attr[-1]], [attr[0], attr[len(attr) // 3], attr[-1]]


@constant_operation
def subsequent_mask(length: Any) -> Value:
    mask = zeros([length, length])
    return (mask.positions(1) > mask.positions(0)).where(-math.inf, mask)


class Transformer(Layer):
    """An encoder of `src`, and a decoder of `tgt` that attends to it."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead = d_model, nhead
        weights, biases = map(_encoder_and_decoder_attrs, (weight_attr, bias_attr))
        options = (
            d_model,
            nhead,
            dim_feedforward,
            dropout,
            activation,
            attn_dropout,
            act_dropout,
            normalize_before,
        )
        if custom_encoder is None:
            encoding = TransformerEncoderLayer(*options, weights[0], biases[0])
            custom_encoder = TransformerEncoder(encoding, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            decoding = TransformerDecoderLayer(*options, weights[1], biases[1])
            custom_decoder = TransformerDecoder(decoding, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder = custom_encoder, custom_decoder

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int | Tensor) -> Tensor:
        """A mask that is -inf where a step would look at a later one, and 0 elsewhere."""
        return subsequent_mask(length)
