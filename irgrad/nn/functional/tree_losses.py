"""Losses for very many classes, which reach a class by several small choices."""

from collections.abc import Sequence
from itertools import pairwise

from irgrad.dialects.core import GatherOp, ScatterAddOp, check_index
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.nn.functional.activations import log_softmax
from irgrad.nn.functional.dense import linear
from irgrad.nn.functional.losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    hard_labels,
)
from irgrad.tensor.indexing import gather
from irgrad.tensor.manipulation import concat, flatten, narrow
from irgrad.tensor.ordering import cumsum
from irgrad.tensor.reductions import mean
from irgrad.tensor.selection import true_positions

__all__ = ["adaptive_log_softmax_with_loss", "hsigmoid_loss"]


def scores_of_rows(input: Value, rows: Value, weight: Value, bias: Value | None) -> Value:
    """For each sample, the logits of only those `rows` of a weight `[rows, features]`."""
    if input.rank != 2 or weight.rank != 2:
        raise ShapeError(f"needs two matrices, but gets {input.spec} and {weight.spec}")
    chosen = input.emitter.emit(GatherOp, weight, rows)
    scores = (chosen * spread(input, (1,), chosen)).sum([2])
    return scores if bias is None else scores + input.emitter.emit(GatherOp, flatten(bias), rows)


def _paths_in_full_tree(label: Value, num_classes: int) -> tuple[Value, Value]:
    """The nodes from each leaf up to the root, then -1, and the branch taken at each."""
    if num_classes < 2:
        raise ShapeError(f"needs at least 2 classes, but gets {num_classes}")
    leaves = check_index(flatten(label).astype(INT64), num_classes) + num_classes
    leaves = leaves.unsqueeze((1,)).broadcast((leaves.size(0), (num_classes - 1).bit_length()))
    ancestors = leaves >> leaves.positions(1)
    return (ancestors >> 1) - 1, ancestors & 1


@operation
def hsigmoid_loss(
    input: Value,
    label: Value,
    num_classes: int,
    weight: Value,
    bias: Value | None = None,
    path_table: Value | None = None,
    path_code: Value | None = None,
    is_sparse: bool = False,
) -> Value:
    """The cross entropy of the yes-or-no choices on each label's path in a tree, as `[batch, 1]`.

    The tree is a complete one, unless `path_table` gives each sample's rows of `weight`, up to a
    -1, and `path_code` its choices. Each step that a short path lacks adds `log(2)`. `is_sparse`
    does not change a result.
    """
    if (path_table is None) != (path_code is None):
        raise ShapeError("needs both path_table and path_code, or neither")
    if path_table is None or path_code is None:
        path_table, path_code = _paths_in_full_tree(label, num_classes)
    is_step = cumsum(path_table < 0, 1).equal(0)
    logits = is_step.where(scores_of_rows(input, is_step.where(path_table, 0), weight, bias), 0)
    losses = binary_cross_entropy_with_logits(logits, path_code.astype(input.dtype), None, "none")
    return losses.sum([1], keepdims=True)


@operation
def adaptive_log_softmax_with_loss(
    input: Value,
    label: Value,
    head_weight: Value,
    tail_weights: Sequence[Sequence[Value]],
    cutoffs: Sequence[int],
    head_bias: Value | None = None,
) -> tuple[Value, Value]:
    """The log-chance of each label, and minus their mean.

    The head scores the classes below `cutoffs[0]`, and a cluster for each later cutoff. A pair of
    `tail_weights` scores the classes of a cluster, for only the samples whose label is in it.
    """
    if len(tail_weights) != len(cutoffs) - 1 or input.rank not in (1, 2):
        raise ShapeError(
            f"needs one row or a matrix, and a pair of tail weights for each cutoff but the first, "
            f"but gets {input.spec}, {len(tail_weights)} pairs and {len(cutoffs)} cutoffs"
        )
    shape, rows = input.sizes[:-1], input if input.rank == 2 else input.unsqueeze((0,))
    classes, _ = hard_labels(rows, label if label.rank else label.unsqueeze((0,)), 1, None)
    in_head = classes = check_index(classes, cutoffs[-1])
    losses = classes.full_like(0, input.dtype)
    for at, (low, high) in enumerate(pairwise(cutoffs)):
        is_member = (classes >= low) & (classes < high)
        members, (narrowing, widening) = true_positions(is_member), tail_weights[at]
        logits = gather(rows, members) @ narrowing @ widening
        own = cross_entropy(logits, gather(classes, members) - low, reduction="none")
        losses = losses + input.emitter.emit(ScatterAddOp, own, members, shape=losses.sizes)
        in_head = is_member.where(cutoffs[0] + at, in_head)
    losses = losses + cross_entropy(linear(rows, head_weight, head_bias), in_head, reduction="none")
    return (-losses).reshape(shape), mean(losses)


@operation
def adaptive_log_softmax(
    input: Value,
    head_weight: Value,
    tail_weights: Sequence[Sequence[Value]],
    head_bias: Value | None,
) -> Value:
    """The log-chance of every class."""
    head = log_softmax(linear(input, head_weight, head_bias))
    first = head.size(1) - len(tail_weights)
    parts = [narrow(head, 1, 0, first)]
    for at, (narrowing, widening) in enumerate(tail_weights, first):
        within = log_softmax(input @ narrowing @ widening)
        parts.append(within + narrow(head, 1, at, 1).broadcast_like(within))
    return concat(parts, 1)
