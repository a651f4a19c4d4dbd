"""Measures of a model's quality."""

from typing import Any

from irgrad.dialects.core import GatherOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32, INT64, common_shape
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import reject
from irgrad.frontend.recording import constant_operation
from irgrad.tensor.reductions import mean


@constant_operation
def accuracy(
    input: Value, label: Value, k: int = 1, correct: Any = None, total: Any = None
) -> Value:
    """The share of rows whose label is among the `k` highest scores. Ties go to the first class."""
    reject(correct=correct, total=total)
    fits = common_shape(label.shape, (input.shape[:1] + (1,))[: label.rank]) is not None
    if input.rank != 2 or not label.rank or not fits:
        raise ShapeError(f"needs one label for each row, but gets {input.spec} and {label.spec}")
    classes = label.reshape(input.sizes[:1]).astype(INT64)
    own = spread(input.emitter.emit(GatherOp, input, classes, batch=1), (1,), input)
    is_earlier = input.positions(1) < spread(classes, (1,), input)
    is_ahead = ~(input <= own) | (input.equal(own) & is_earlier)
    return mean((is_ahead.astype(INT64).sum([1]) < k).astype(FLOAT32))
