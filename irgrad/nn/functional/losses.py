"""Losses. `reduction` is "mean", "sum" or "none"."""

import math
from typing import Any

from irgrad.dialects.core import GatherOp
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.nn import CrossEntropyOp
from irgrad.dialects.specs import BOOL, INT64, common_shape, require_kind
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.recording import operation
from irgrad.nn.functional.activations import log_sigmoid, log_softmax, softmax
from irgrad.nn.functional.dense import one_hot
from irgrad.tensor.arithmetic import add, multiply, subtract
from irgrad.tensor.manipulation import moveaxis
from irgrad.tensor.promotion import unify
from irgrad.tensor.reductions import mean
from irgrad.tensor.sizes import replaced, to_axis

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "dice_loss",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
    "softmax_with_cross_entropy",
    "square_error_cost",
]

_LOWEST_LOG = -100


def reduced(losses: Value, reduction: str, weights: Value | None = None) -> Value:
    """A mean is taken over the `weights` that the losses already carry, and is 0 with none."""
    require_choice("reduction", reduction, ("mean", "sum", "none"))
    if reduction != "mean":
        return losses.sum() if reduction == "sum" else losses
    if weights is None:
        return mean(losses)
    total = weights.sum()
    return losses.sum() / total.equal(0).where(1, total)


@operation
def square_error_cost(input: Value, label: Value) -> Value:
    """The square of each difference."""
    error = subtract(input, label)
    return error * error


@operation
def mse_loss(input: Value, label: Value, reduction: str = "mean") -> Value:
    """The squared error."""
    return reduced(square_error_cost(input, label), reduction)


@operation
def l1_loss(input: Value, label: Value, reduction: str = "mean") -> Value:
    """The absolute error."""
    return reduced(abs(subtract(input, label)), reduction)


@operation
def smooth_l1_loss(
    input: Value, label: Value, reduction: str = "mean", delta: float = 1.0, is_huber: bool = True
) -> Value:
    """Half the squared error up to `delta`, and linear beyond; over `delta` unless `is_huber`."""
    error = subtract(input, label)
    losses = (abs(error) <= delta).where(error * error * 0.5, (abs(error) - delta / 2) * delta)
    return reduced(losses if is_huber else losses / delta, reduction)


def _clamped_log(x: Value) -> Value:
    is_tiny = (x >= 0) & (x <= math.exp(_LOWEST_LOG))
    return is_tiny.where(_LOWEST_LOG, is_tiny.where(1, x).log())


def _binary_loss(
    log_yes: Value, log_no: Value, label: Value, weight: Value | None, reduction: str
) -> Value:
    losses = -add(multiply(label, log_yes), multiply(1 - label, log_no))
    return reduced(losses if weight is None else multiply(losses, weight), reduction)


def require_same_shape(input: Value, label: Value) -> None:
    if common_shape(input.shape, label.shape) is None:
        raise ShapeError(
            f"needs an input and a label of one shape, "
            f"but gets {list(input.shape)} and {list(label.shape)}"
        )


@operation
def binary_cross_entropy(
    input: Value, label: Value, weight: Value | None = None, reduction: str = "mean"
) -> Value:
    """The cross entropy of the chances `input`. No logarithm goes below -100."""
    require_same_shape(input, label)
    return _binary_loss(_clamped_log(input), _clamped_log(1 - input), label, weight, reduction)


@operation
def binary_cross_entropy_with_logits(
    logit: Value,
    label: Value,
    weight: Value | None = None,
    reduction: str = "mean",
    pos_weight: Value | None = None,
) -> Value:
    """The cross entropy of `sigmoid(logit)`. `pos_weight` scales the term for a label of 1."""
    require_same_shape(logit, label)
    log_yes = log_sigmoid(logit) if pos_weight is None else multiply(log_sigmoid(logit), pos_weight)
    return _binary_loss(log_yes, log_sigmoid(-logit), label, weight, reduction)


def require_class_weights(weight: Value | None, scores: Value) -> None:
    if weight is not None and common_shape(weight.shape, scores.shape[-1:]) is None:
        raise ShapeError(
            f"needs a weight for each of {scores.shape[-1]} classes, but gets {weight.spec}"
        )


def hard_labels(
    input: Value, label: Value, axis: int, ignore_index: int | None
) -> tuple[Value, Value]:
    """One class for each row of `input`, 0 where it is ignored, and whether each row counts."""
    if label.spec.is_float:
        raise DTypeError(
            f"needs integers as labels, but gets {label.spec}: convert class numbers with "
            "astype('int64'), or pass soft_label=True for probabilities"
        )
    require_kind(label.spec, "iu")
    rows = replaced(input.shape, axis)
    if label.rank == input.rank and label.shape[axis] == 1:
        classes = label.reshape(replaced(label.sizes, axis))
    else:
        classes = label
    if common_shape(rows, classes.shape) is None:
        raise ShapeError(
            f"needs one label for each row, but gets an input of shape {list(input.shape)} "
            f"and labels of shape {list(label.shape)}"
        )
    classes = classes.astype(INT64)
    counts = classes.full_like(True, BOOL) if ignore_index is None else ~classes.equal(ignore_index)
    return counts.where(classes, 0), counts


def picked(scores: Value, classes: Value) -> Value:
    return scores.emitter.emit(GatherOp, scores, classes, batch=classes.rank)


def _weighted(
    losses: Value, classes: Value, counts: Value, weight: Value | None
) -> tuple[Value, Value]:
    """The losses with their class weights, and those weights. Both are 0 in an ignored row."""
    if weight is None:
        return counts.where(losses, 0), counts.astype(losses.dtype)
    weights = counts.where(weight.emitter.emit(GatherOp, weight, classes), 0)
    return counts.where(losses * weights, 0), weights


@operation
def nll_loss(
    input: Value,
    label: Value,
    weight: Value | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Value:
    """Minus the log-chance of each label. The classes are on axis 1 of `input`."""
    classes, counts = hard_labels(input, label, to_axis(1, input), ignore_index)
    scores = moveaxis(input, 1, -1)
    require_class_weights(weight, scores)
    losses, weights = _weighted(-picked(scores, classes), classes, counts, weight)
    return reduced(losses, reduction, weights)


def _soft_losses(
    log_chances: Value, label: Value, weight: Value | None, smoothing: float
) -> tuple[Value, Value | None]:
    """The loss of each row against a distribution over the last axis, and the row's weight."""
    label, log_chances = unify(label, log_chances)
    last = label.rank - 1
    if smoothing:
        label = label * (1 - smoothing) + smoothing / filled_with_size(label, label.size(last))
    # A class with no share adds nothing, even if it is masked by -inf.
    is_masked = label.equal(0) & log_chances.equal(-math.inf)
    losses = -(label * is_masked.where(0, log_chances)).sum([last])
    if weight is None:
        return losses, None
    weights = multiply(label, weight).sum([last])
    return losses * weights, weights


@operation
def cross_entropy(
    input: Value,
    label: Value,
    weight: Value | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
) -> Value:
    """The cross entropy of logits, or of chances if not `use_softmax`, with classes on `axis`.

    `label` holds class numbers, with or without an axis of size 1 there, or a distribution if
    `soft_label`. A class number out of range fails the run, unless it is `ignore_index`.
    """
    axis = to_axis(axis, input)
    scores = moveaxis(input, axis, -1)
    require_class_weights(weight, scores)

    def log_chances() -> Value:
        return log_softmax(scores) if use_softmax else scores.log()

    weights: Value | None
    if soft_label or (label_smoothing and label.spec.is_float):
        require_same_shape(input, label)
        if ignore_index != -100:
            raise ValueError("ignore_index needs class numbers, but the labels are soft")
        soft = moveaxis(label, axis, -1)
        losses, weights = _soft_losses(log_chances(), soft, weight, label_smoothing)
    else:
        classes, counts = hard_labels(input, label, axis, ignore_index)
        if label_smoothing:
            soft = one_hot(classes, scores.size(-1)).astype(input.dtype)
            losses, shares = _soft_losses(log_chances(), soft, weight, label_smoothing)
            losses, weights = _weighted(losses, classes, counts, None)
            weights = weights if shares is None else weights * shares
        elif use_softmax:
            losses = input.emitter.emit(CrossEntropyOp, scores, classes)
            losses, weights = _weighted(losses, classes, counts, weight)
        else:
            losses, weights = _weighted(-picked(scores, classes).log(), classes, counts, weight)
    if reduction == "none" and (label.rank == input.rank or label_smoothing):
        return losses.unsqueeze((axis,))
    return reduced(losses, reduction, weights)


@operation
def softmax_with_cross_entropy(
    logits: Value,
    label: Value,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """`cross_entropy` of each row, with `axis` kept, and the softmax too if `return_softmax`."""
    losses = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    if losses.rank < logits.rank:
        losses = losses.unsqueeze((to_axis(axis, logits),))
    return (losses, softmax(logits, axis)) if return_softmax else losses


@operation
def dice_loss(input: Value, label: Value, epsilon: float = 1e-5) -> Value:
    """The mean over samples of 1 less the Dice overlap of the chances and the one-hot labels.

    The classes are on the last axis of `input`, where `label` has the size 1.
    """
    if input.rank < 2 or common_shape(label.shape, (*input.shape[:-1], 1)) is None:
        raise ShapeError(f"needs a label of shape [..., 1] for {input.spec}, but gets {label.spec}")
    truth = one_hot(label.reshape(label.sizes[:-1]), input.size(-1)).astype(input.dtype)
    axes = range(1, input.rank)
    return mean(1 - (input * truth).sum(axes) * 2 / ((input + truth).sum(axes) + epsilon))
