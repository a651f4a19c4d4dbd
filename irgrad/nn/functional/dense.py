"""The dense layer's function, and the functions that turn integers into vectors."""

from typing import Any

from irgrad.dialects.core import GatherOp, check_index
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32, INT64, require_kind
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import reject
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import add
from irgrad.tensor.creation import zeros
from irgrad.tensor.linalg import matmul
from irgrad.tensor.sizes import count_up_to, to_size

__all__ = ["embedding", "linear", "one_hot", "sequence_mask"]


@operation
def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """`x @ weight + bias`."""
    product = matmul(x, weight)
    return product if bias is None else add(product, bias)


@operation
def one_hot(x: Value, num_classes: Any = -1) -> Value:
    """Adds a last axis that is 1 at each index of `x`, as float32. A bad index fails the run."""
    require_kind(x.spec, "iu")
    classes = to_size(num_classes)
    if isinstance(classes, int) and classes < 1:
        raise ShapeError(f"needs a positive num_classes, but gets {classes}")
    positions = zeros([*x.sizes, classes], INT64).positions(x.rank)
    return positions.equal(spread(check_index(x, classes), (x.rank,), positions)).astype(FLOAT32)


def padding_row(padding_idx: int, rows: Any) -> int:
    """`padding_idx` counted from the front of a table."""
    if not isinstance(rows, int) or not -rows <= padding_idx < rows:
        raise ShapeError(f"padding_idx {padding_idx} is out of range for a table of {rows} rows")
    return padding_idx % rows


@operation
def embedding(
    x: Value,
    weight: Value,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
) -> Value:
    """The row of `weight` for each id in `x`. A bad id fails the run.

    The id `padding_idx` gives zeros, and no gradient. `sparse` does not change a result.
    """
    reject(max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq)
    if weight.rank != 2:
        raise ShapeError(f"needs a weight of two axes, but gets {weight.spec}")
    rows = x.emitter.emit(GatherOp, weight, x)
    if padding_idx is None:
        return rows
    is_padding = x.astype(INT64).equal(padding_row(padding_idx, weight.shape[0]))
    return spread(is_padding, (x.rank,), rows).where(0, rows)


@operation
def sequence_mask(x: Value, maxlen: Any = None, dtype: Any = "int64") -> Value:
    """Adds a last axis whose first `x` entries are 1. By default it fits the largest of `x`."""
    lengths = x.astype(INT64)
    width = count_up_to(lengths) if maxlen is None else to_size(maxlen)
    positions = zeros([*x.sizes, width], INT64).positions(x.rank)
    return (positions < spread(lengths, (x.rank,), positions)).astype(to_dtype(dtype))
