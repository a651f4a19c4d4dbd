"""Reductions by segment, and message passing along the edges of a graph.

A segment or node that gets no row gives zeros. Tied extremes share the gradient equally, and a bad
index fails the run.
"""

from collections.abc import Callable
from typing import Any

from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.frontend.recording import operation
from irgrad.frontend.tensor import Tensor
from irgrad.tensor.arithmetic import add, divide, multiply, subtract
from irgrad.tensor.indexing import gather
from irgrad.tensor.segments import REDUCTIONS, reduce_segments, require_one_each
from irgrad.tensor.sizes import count_up_to, to_size

__all__ = [
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_sum",
    "send_u_recv",
    "send_ue_recv",
    "send_uv",
]

_MESSAGES = {"add": add, "sub": subtract, "mul": multiply, "div": divide}


def _by_segment(reduction: str) -> Callable[..., Any]:
    def body(data: Value, segment_ids: Value, count: Any) -> Value:
        size = count_up_to(segment_ids.astype(INT64) + 1) if count is None else to_size(count)
        return reduce_segments(data, segment_ids, size, reduction)

    reduce = operation(body, f"segment_{reduction}")

    def segment(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
        return reduce(data, segment_ids, _count_now(segment_ids), name=name)

    segment.__name__ = segment.__qualname__ = reduce.__name__
    segment.__doc__ = f"The {reduction} of the rows that have each id, from 0 to the largest id."
    return segment


def _count_now(ids: Any) -> int | None:
    """Ids are mostly data that is at hand. With their count known, the rows can stay pending."""
    if in_dynamic_mode() and isinstance(ids, Tensor) and ids.dtype.kind in "iu" and ids.size:
        return max(int(ids._array().max()) + 1, 0)
    return None


segment_sum, segment_mean, segment_max, segment_min = map(_by_segment, REDUCTIONS)


def _combine(left: Value, right: Value, message_op: str) -> Value:
    """Both have a row for each edge. The axes after that broadcast."""
    require_choice("message_op", message_op, _MESSAGES)
    rank, edges = max(left.rank, right.rank), left.size(0)
    rows = (x.reshape((edges, *[1] * (rank - x.rank), *x.sizes[1:])) for x in (left, right))
    return _MESSAGES[message_op](*rows)


def _receive(messages: Value, x: Value, dst_index: Value, reduce_op: str, out_size: Any) -> Value:
    require_choice("reduce_op", reduce_op, REDUCTIONS)
    count = 0 if out_size is None else to_size(out_size)
    if isinstance(count, Value):
        count = (count > 0).where(count, x.size(0))
    elif count <= 0:
        count = x.size(0)
    return reduce_segments(messages, _vector(dst_index), count, reduce_op)


def _vector(index: Value) -> Value:
    return index.reshape(index.sizes[:1]) if index.shape[1:] == (1,) else index


@operation
def send_u_recv(
    x: Value, src_index: Value, dst_index: Value, reduce_op: str = "sum", out_size: Any = None
) -> Value:
    """Sends each edge's source row to its destination, and reduces what each node gets.

    The result has `out_size` rows, or as many as `x` if that is None or not positive.
    """
    return _receive(gather(x, src_index), x, dst_index, reduce_op, out_size)


@operation
def send_ue_recv(
    x: Value,
    y: Value,
    src_index: Value,
    dst_index: Value,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: Any = None,
) -> Value:
    """As `send_u_recv`, but each source row is first combined with its edge's row of `y`."""
    require_one_each(_vector(src_index), y)
    messages = _combine(gather(x, src_index), y, message_op)
    return _receive(messages, x, dst_index, reduce_op, out_size)


@operation
def send_uv(
    x: Value, y: Value, src_index: Value, dst_index: Value, message_op: str = "add"
) -> Value:
    """For each edge, its source's row of `x` combined with its destination's row of `y`."""
    sources = gather(x, src_index)
    require_one_each(_vector(dst_index), sources)
    return _combine(sources, gather(y, dst_index), message_op)
