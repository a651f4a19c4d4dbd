"""Multi-head attention as a layer."""

from typing import Any, NamedTuple

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT16, INT64
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.recording import operation
from irgrad.frontend.tensor import Tensor
from irgrad.nn import functional as F
from irgrad.nn.functional.attention import attention_scores
from irgrad.nn.layer import Layer
from irgrad.nn.weighted import Linear
from irgrad.tensor.linalg import matmul
from irgrad.tensor.manipulation import concat, flatten, moveaxis

__all__ = ["MultiHeadAttention"]

_PENALTY = 1e9
"""Taken from a score that a mask of flags rules out. It is finite, so no row becomes NaN."""
_PENALTIES = {FLOAT16: 3e4}
"""For the types that cannot hold it."""


@operation
def split_heads(x: Value, heads: int) -> Value:
    if x.rank != 3:
        raise ShapeError(f"needs a tensor of shape [batch, steps, features], but gets {x.spec}")
    return moveaxis(x.reshape([*x.sizes[:2], heads, x.size(2) // heads]), 2, 1)


@operation
def attention_weights(query: Value, key: Value, mask: Value | None) -> Value:
    scores = attention_scores(query, key)
    if mask is not None:
        bias = mask.astype(scores.dtype)
        bias = bias if mask.spec.is_float else (bias - 1) * _PENALTIES.get(bias.dtype, _PENALTY)
        scores = scores + bias.broadcast_like(scores)
    return F.softmax(scores)


@operation
def empty_cache(batch: Value, heads: int, width: int) -> Value:
    """Its number of steps is open, so that it may grow as the state of a loop."""
    steps = batch.emitter.full((), 0, INT64)
    return batch.emitter.full((batch.size(0), heads, steps, width), 0, batch.dtype)


class MultiHeadAttention(Layer):
    """Attention of `[batch, steps, features]` tensors, with a projection on each side.

    A mask of floats is added to the scores, and one of flags is 0 where a query may not look.
    The result comes with the weights if `need_weights`, and with the new cache if one is given.
    """

    class Cache(NamedTuple):
        """The keys and values of earlier steps, which each call extends."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Keys and values that are already projected, and that replace a call's own."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"{num_heads} heads do not divide {embed_dim} features")
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim = num_heads, embed_dim // num_heads
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(size, embed_dim, weight_attr, bias_attr)
            for size in (embed_dim, self.kdim, self.vdim, embed_dim)
        )

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, of shape `[batch, heads, steps, head_dim]`."""
        heads = self.num_heads
        return split_heads(self.k_proj(key), heads), split_heads(self.v_proj(value), heads)

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: Any = Cache) -> Any:
        """A `StaticCache` of the projected `key` and `value`, or a `Cache` of them as given.

        Without `value`, a `Cache` is empty and has the batch size of `key`.
        """
        require_choice("type", type, (self.Cache, self.StaticCache))
        if type is self.StaticCache:
            return type(*self.compute_kv(key, key if value is None else value))
        if value is None:
            key = value = empty_cache(key, self.num_heads, self.head_dim)
        return type(key, value)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        if not isinstance(cache, self.Cache | self.StaticCache | None):
            raise TypeError(f"cache must come from gen_cache, but is a {type(cache).__name__}")
        queries = split_heads(self.q_proj(query), self.num_heads)
        if isinstance(cache, self.StaticCache):
            keys, values = cache
        else:
            keys, values = self.compute_kv(*(query if x is None else x for x in (key, value)))
        if isinstance(cache, self.Cache):
            keys, values = cache = self.Cache(
                concat([cache.k, keys], 2), concat([cache.v, values], 2)
            )
        weights = attention_weights(queries, keys, attn_mask)
        if self.dropout:
            weights = F.dropout(weights, self.dropout, training=self.training)
        result = self.out_proj(flatten(moveaxis(matmul(weights, values), 1, 2), 2))
        extras = [weights] * bool(self.need_weights) + [cache] * (cache is not None)
        return (result, *extras) if extras else result
