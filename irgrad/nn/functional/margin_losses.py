"""Losses that ask one score or distance to beat another by a margin."""

from collections.abc import Callable
from typing import Any

from irgrad.dialects.core import GatherOp, ScatterAddOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import INT64, require_kind
from irgrad.dialects.value import Value, broadcast_together
from irgrad.frontend.arguments import reject, require_callable
from irgrad.frontend.recording import operation
from irgrad.nn.functional.activations import log_sigmoid, relu, softmax
from irgrad.nn.functional.losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    hard_labels,
    picked,
    reduced,
    require_class_weights,
    require_same_shape,
)
from irgrad.tensor.arithmetic import minimum, multiply, subtract
from irgrad.tensor.manipulation import flatten
from irgrad.tensor.norms import vector_norm
from irgrad.tensor.ordering import cumsum
from irgrad.tensor.reductions import mean
from irgrad.tensor.trigonometry import acos

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_cross_entropy",
    "margin_ranking_loss",
    "multi_label_margin_loss",
    "multi_label_soft_margin_loss",
    "multi_margin_loss",
    "npair_loss",
    "pairwise_distance",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _by_sign(label: Value, if_alike: Value, if_unlike: Value) -> Value:
    """Chooses by a label of 1 or -1. Any other gives 0."""
    label, if_alike, if_unlike = broadcast_together(label, if_alike, if_unlike)
    return label.equal(1).where(if_alike, label.equal(-1).where(if_unlike, 0))


def _require_matrix(input: Value) -> None:
    if input.rank != 2:
        raise ShapeError(f"needs a matrix with a row for each sample, but gets {input.spec}")


@operation
def margin_ranking_loss(
    input: Value, other: Value, label: Value, margin: float = 0.0, reduction: str = "mean"
) -> Value:
    """`relu(margin - label * (input - other))`, for labels of 1 or -1."""
    return reduced(relu(multiply(subtract(other, input), label) + margin), reduction)


@operation
def hinge_embedding_loss(
    input: Value, label: Value, margin: float = 1.0, reduction: str = "mean"
) -> Value:
    """The distance `input` for a label of 1, and `relu(margin - input)` for one of -1."""
    return reduced(_by_sign(label, input, relu(margin - input)), reduction)


@operation
def cosine_embedding_loss(
    input1: Value, input2: Value, label: Value, margin: float = 0, reduction: str = "mean"
) -> Value:
    """1 less the cosine of two rows for a label of 1, and `relu(cosine - margin)` for -1."""
    require_same_shape(input1, input2)
    if input1.rank not in (1, 2) or label.rank != 1:
        raise ShapeError(f"needs a label for each row, but gets {input1.spec} and {label.spec}")
    last = [input1.rank - 1]
    first, second = ((x * x).sum(last) + 1e-11 for x in (input1, input2))
    cosine = (input1 * input2).sum(last) / (first * second).sqrt()
    return reduced(_by_sign(label, 1 - cosine, relu(cosine - margin)), reduction)


@operation
def soft_margin_loss(input: Value, label: Value, reduction: str = "mean") -> Value:
    """`log(1 + exp(-label * input))`, for labels of 1 or -1."""
    require_same_shape(input, label)
    return reduced(-log_sigmoid(input * label.astype(input.dtype)), reduction)


@operation
def multi_label_soft_margin_loss(
    input: Value, label: Value, weight: Value | None = None, reduction: str = "mean"
) -> Value:
    """The mean over the last axis of `binary_cross_entropy_with_logits`."""
    losses = binary_cross_entropy_with_logits(input, label.astype(input.dtype), weight, "none")
    return reduced(mean(losses, -1), reduction)


@operation
def multi_margin_loss(
    input: Value,
    label: Value,
    p: int = 1,
    margin: float = 1.0,
    weight: Value | None = None,
    reduction: str = "mean",
) -> Value:
    """The mean over classes of `relu(margin - label's score + other score) ** p`."""
    _require_matrix(input)
    require_class_weights(weight, input)
    classes, _ = hard_labels(input, label, 1, None)
    shortfalls = relu(input - spread(picked(input, classes), (1,), input) + margin)
    is_label = input.positions(1).equal(spread(classes, (1,), input))
    losses = mean(is_label.where(0, shortfalls if p == 1 else shortfalls**p), 1)
    if weight is not None:
        losses = multiply(losses, input.emitter.emit(GatherOp, weight, classes))
    return reduced(losses, reduction)


@operation
def multi_label_margin_loss(input: Value, label: Value, reduction: str = "mean") -> Value:
    """`multi_margin_loss` summed over the classes in a row of `label`, which end at a -1.

    Each is compared only with the classes that the row does not list.
    """
    _require_matrix(input)
    require_same_shape(input, label)
    require_kind(label.spec, "iu")
    is_listed = cumsum(label.equal(-1), 1).equal(0)
    classes, emit = is_listed.where(label, 0), input.emitter.emit
    listings = emit(ScatterAddOp, is_listed.astype(INT64), classes, batch=1, shape=input.sizes)
    own, other, counts, is_rival = broadcast_together(
        emit(GatherOp, input, classes, batch=1).unsqueeze((2,)),
        input.unsqueeze((1,)),
        is_listed.unsqueeze((2,)),
        listings.equal(0).unsqueeze((1,)),
    )
    return reduced(mean((counts & is_rival).where(relu(other - own + 1), 0).sum([1]), 1), reduction)


@operation
def pairwise_distance(
    x: Value, y: Value, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False
) -> Value:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    return vector_norm(subtract(x, y) + epsilon, p, -1, keepdim)


@operation
def _triplet_loss(near: Value, far: Value, margin: float, reduction: str) -> Value:
    if margin < 0:
        raise ValueError(f"margin must be at least 0, but is {margin}")
    return reduced(relu(near - far + margin), reduction)


def triplet_margin_with_distance_loss(
    input: Any,
    positive: Any,
    negative: Any,
    distance_function: Callable[[Any, Any], Any] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Any:
    """`relu(margin + distance to positive - distance to negative)`.

    With `swap`, the latter is measured from `positive` if that is closer than `input`.
    """
    require_callable(optional=True, distance_function=distance_function)
    distance = distance_function or pairwise_distance
    far = distance(input, negative)
    if swap:
        far = minimum(far, distance(positive, negative))
    return _triplet_loss(distance(input, positive), far, margin, reduction, name=name)


@operation
def triplet_margin_loss(
    input: Value,
    positive: Value,
    negative: Value,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Value:
    """`triplet_margin_with_distance_loss` with the `pairwise_distance` of `p` and `epsilon`."""

    def distance(x: Value, y: Value) -> Value:
        return pairwise_distance(x, y, p, epsilon)

    options = distance, margin, swap, reduction
    return triplet_margin_with_distance_loss(input, positive, negative, *options)


@operation
def npair_loss(anchor: Value, positive: Value, labels: Value, l2_reg: float = 0.002) -> Value:
    """The cross entropy of each anchor's inner products with the positives, and an L2 penalty.

    The positives that have the anchor's label share the target equally.
    """
    _require_matrix(anchor)
    labels = flatten(labels)
    is_match = Value.equal(*broadcast_together(labels, labels.unsqueeze((1,)))).astype(anchor.dtype)
    targets = is_match / spread(is_match.sum([1]), (1,), is_match)
    penalty = mean((anchor * anchor + positive * positive).sum([1])) * (l2_reg / 4)
    return cross_entropy(anchor @ positive.mT, targets, soft_label=True) + penalty


@operation
def _margin_cross_entropy(
    cosines: Value, label: Value, margins: tuple[float, ...], scale: float, reduction: str | None
) -> tuple[Value, Value]:
    _require_matrix(cosines)
    classes, _ = hard_labels(cosines, label, 1, None)
    own, (factor, angle, gap) = picked(cosines, classes), margins
    if factor != 1 or angle != 0:
        own = (acos(own) * factor + angle).cos()
    is_label = cosines.positions(1).equal(spread(classes, (1,), cosines))
    logits = is_label.where(spread(own - gap, (1,), cosines), cosines) * scale
    losses = cross_entropy(logits, classes.unsqueeze((1,)), reduction=reduction or "none")
    return losses, softmax(logits)


def margin_cross_entropy(
    logits: Any,
    label: Any,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: Any = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Any:
    """The cross entropy of cosines times `scale`, as in ArcFace, and perhaps their softmax.

    The label's own cosine first becomes `cos(margin1 * angle + margin2) - margin3`.
    """
    reject(group=group)
    results = _margin_cross_entropy(logits, label, (margin1, margin2, margin3), scale, reduction)
    return results if return_softmax else results[0]
