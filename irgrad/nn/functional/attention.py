"""Attention."""

import math
from typing import Any

from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import BOOL
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import reject
from irgrad.frontend.recording import operation
from irgrad.nn.functional.activations import softmax
from irgrad.nn.functional.dropping import dropout
from irgrad.tensor.linalg import matmul
from irgrad.tensor.manipulation import flatten, moveaxis
from irgrad.tensor.sizes import replaced

__all__ = ["scaled_dot_product_attention"]


def attention_scores(query: Value, key: Value, scale: float | None = None) -> Value:
    """The scaled product of each row of `query` with each row of `key`."""
    if scale is None and not isinstance(width := query.size(-1), int):
        query = query / filled_with_size(query, width).sqrt()
    else:
        query = query * (1 / math.sqrt(query.size(-1)) if scale is None else scale)
    return matmul(query, key, transpose_y=True)


def _repeat_heads(x: Value, query: Value) -> Value:
    """Lets each head of `x` serve a run of the query's heads."""
    heads, wanted = x.shape[-3], query.shape[-3]
    if not (isinstance(heads, int) and isinstance(wanted, int) and 0 < heads < wanted):
        return x
    if wanted % heads:
        raise ShapeError(f"{heads} heads of keys or values cannot serve {wanted} of queries")
    spaced = x.unsqueeze((x.rank - 2,))
    return flatten(spaced.broadcast(replaced(spaced.sizes, x.rank - 2, wanted // heads)), -4, -3)


def _softmax_or_zeros(scores: Value) -> Value:
    last = scores.rank - 1
    is_shut_out = spread(scores.max([last]).equal(-math.inf), (last,), scores)
    return is_shut_out.where(0, softmax(is_shut_out.where(0, scores)))


@operation
def scaled_dot_product_attention(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: Any = None,
    scale: float | None = None,
    enable_gqa: bool = True,
) -> Value:
    """Attention over tensors of shape `[batch, steps, heads, width]`, with or without the batch.

    `attn_mask` broadcasts to `[batch, heads, queries, keys]`. It is added to the scores, or is
    True where a query may look. A query that may look nowhere gives zeros. With `enable_gqa`, the
    keys and values may have fewer heads.
    """
    reject(backend=backend)
    if not query.rank == key.rank == value.rank or query.rank not in (3, 4):
        given = f"{query.spec}, {key.spec} and {value.spec}"
        raise ShapeError(f"needs three tensors of shape [batch, steps, heads, width], not {given}")
    query, key, value = (moveaxis(x, -2, -3) for x in (query, key, value))
    if enable_gqa:
        key, value = _repeat_heads(key, query), _repeat_heads(value, query)
    scores = attention_scores(query, key, scale)
    if is_causal:
        is_seen = scores.positions(scores.rank - 1) <= scores.positions(scores.rank - 2)
        scores = is_seen.where(scores, -math.inf)
    if attn_mask is None:
        weights = softmax(scores)
    else:
        mask = attn_mask.broadcast_like(scores)
        masked = mask.where(scores, -math.inf) if mask.dtype == BOOL else scores + mask
        weights = _softmax_or_zeros(masked)
    if dropout_p:
        weights = dropout(weights, dropout_p, training=training)
    return moveaxis(matmul(weights, value), -3, -2)
