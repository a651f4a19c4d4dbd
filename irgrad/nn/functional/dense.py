"""The dense layer's function, and one-hot vectors."""

from typing import Any

from irgrad.dialects.core import check_index
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32, INT64, require_kind
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import add
from irgrad.tensor.creation import zeros
from irgrad.tensor.linalg import matmul
from irgrad.tensor.sizes import to_size

__all__ = ["linear", "one_hot"]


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
