"""The dense layer's function, and the functions that turn integers into vectors."""

from typing import Any

from irgrad.dialects.core import GatherOp, ScatterAddOp, ScatterSetOp, check_index
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.specs import FLOAT32, INT64, may_equal, require_kind
from irgrad.dialects.value import Value
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.mode import no_grad
from irgrad.frontend.recording import composite, operation, recording
from irgrad.frontend.tensor import Tensor
from irgrad.nn.functional.wrappers import with_gradient_scaled
from irgrad.tensor.arithmetic import add, multiply
from irgrad.tensor.creation import zeros
from irgrad.tensor.linalg import matmul
from irgrad.tensor.norms import vector_norm
from irgrad.tensor.sizes import count_up_to, to_size

__all__ = ["bilinear", "embedding", "linear", "one_hot", "sequence_mask"]


@operation
def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """`x @ weight + bias`."""
    if x.rank and weight.rank == 2 and not may_equal(x.shape[-1], weight.shape[0]):
        raise ShapeError(
            f"cannot multiply shapes {list(x.shape)} and {list(weight.shape)}: the layer's "
            f"in_features is {weight.shape[0]}, but the input's last axis has {x.shape[-1]}"
        )
    if x.dtype != weight.dtype:
        raise DTypeError(
            f"the input is {x.spec}, but the weight is {weight.spec}: "
            f"convert the input with astype('{weight.dtype}')"
        )
    product = matmul(x, weight)
    return product if bias is None else add(product, bias)


@operation
def bilinear(x1: Value, x2: Value, weight: Value, bias: Value | None = None) -> Value:
    """`x1 @ weight[i] @ x2 + bias[i]` for each pair of rows, and each output `i`."""
    if (x1.rank, x2.rank, weight.rank) != (2, 2, 3):
        raise ShapeError(
            f"needs two matrices and a weight of three axes, "
            f"but gets {x1.spec}, {x2.spec} and {weight.spec}"
        )
    forms = multiply(matmul(x1, weight), x2).sum([2]).mT
    return forms if bias is None else add(forms, bias)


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


def _look_up(x: Value, weight: Value, padding_idx: int | None, by_frequency: bool) -> Value:
    if weight.rank != 2:
        raise ShapeError(f"needs a weight of two axes, but gets {weight.spec}")
    emit = x.emitter.emit
    rows = emit(GatherOp, weight, x)
    if by_frequency:
        uses = emit(ScatterAddOp, x.full_like(1, INT64), x, shape=weight.sizes[:1])
        share = 1 / emit(GatherOp, uses, x).astype(rows.dtype)
        rows = with_gradient_scaled(rows, spread(share, (x.rank,), rows))
    if padding_idx is None:
        return rows
    is_padding = x.astype(INT64).equal(padding_row(padding_idx, weight.shape[0]))
    return spread(is_padding, (x.rank,), rows).where(0, rows)


_embedding = operation(_look_up, "embedding")


@composite
def _limit_rows(x: Tensor, weight: Tensor, max_norm: float, norm_type: float) -> None:
    with recording("embedding") as recorder:
        ids, table = recorder.read(x), recorder.read(weight)
        rows = _look_up(ids, table, None, False)
        norms = vector_norm(rows, norm_type, -1, keepdim=True).broadcast_like(rows)
        limited = (norms > max_norm).where(rows * max_norm / (norms + 1e-7), rows).stop_gradient()
        limited += rows - rows.stop_gradient()  # in a program, the gradient must pass this write
        recorder.rebind(weight, recorder.emit(ScatterSetOp, table, limited, ids))


def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The row of `weight` for each id in `x`. A bad id fails the run.

    The id `padding_idx` gives zeros, and no gradient. A row whose `norm_type`-norm is above
    `max_norm` is first scaled down to it, in `weight` itself. `scale_grad_by_freq` divides a row's
    gradient by how often `x` has its id. `sparse` does not change a result.
    """
    if max_norm:
        with no_grad():
            _limit_rows(x, weight, max_norm, norm_type)
    return _embedding(x, weight, padding_idx, scale_grad_by_freq, name=name)


@operation
def sequence_mask(x: Value, maxlen: Any = None, dtype: Any = "int64") -> Value:
    """Adds a last axis whose first `x` entries are 1. By default it fits the largest of `x`."""
    lengths = x.astype(INT64)
    width = count_up_to(lengths) if maxlen is None else to_size(maxlen)
    positions = zeros([*x.sizes, width], INT64).positions(x.rank)
    return (positions < spread(lengths, (x.rank,), positions)).astype(to_dtype(dtype))
