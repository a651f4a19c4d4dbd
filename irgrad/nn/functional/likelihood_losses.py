"""Losses that compare distributions, or measure the chance of a label under one."""

import math

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.recording import operation
from irgrad.nn.functional.activations import sigmoid
from irgrad.nn.functional.losses import (
    binary_cross_entropy_with_logits,
    reduced,
    require_same_shape,
)
from irgrad.tensor.arithmetic import add, divide
from irgrad.tensor.norms import safe_power
from irgrad.tensor.promotion import unify

__all__ = [
    "gaussian_nll_loss",
    "kl_div",
    "label_smooth",
    "log_loss",
    "poisson_nll_loss",
    "sigmoid_focal_loss",
]


@operation
def kl_div(input: Value, label: Value, reduction: str = "mean", log_target: bool = False) -> Value:
    """`label * (log(label) - input)`, of log-chances `input`. With `log_target`, `label` is too.

    The reduction "batchmean" divides the sum by the size of the first axis.
    """
    require_choice("reduction", reduction, ("mean", "batchmean", "sum", "none"))
    require_same_shape(input, label)
    input, label = unify(input, label)
    chance = label.exp() if log_target else label
    is_impossible = chance <= 0
    log_chance = label if log_target else is_impossible.where(1, label).log()
    losses = chance * is_impossible.where(0, log_chance - input)
    if reduction != "batchmean":
        return reduced(losses, reduction)
    total = losses.sum()
    return total / filled_with_size(total, losses.size(0)) if losses.rank else total


@operation
def log_loss(input: Value, label: Value, epsilon: float = 1e-4) -> Value:
    """The cross entropy of each chance in `input`, with `epsilon` added in the logarithms."""
    require_same_shape(input, label)
    return -label * (input + epsilon).log() - (1 - label) * (1 - input + epsilon).log()


@operation
def sigmoid_focal_loss(
    logit: Value,
    label: Value,
    normalizer: Value | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
) -> Value:
    """The cross entropy of `sigmoid(logit)`, times its error to the power `gamma`.

    A label of 1 has the weight `alpha`, and one of 0 the rest. All is divided by `normalizer`.
    """
    losses = binary_cross_entropy_with_logits(logit, label, reduction="none")
    losses = losses * (label * alpha + (1 - label) * (1 - alpha))
    if gamma:
        error = label + sigmoid(logit) * (1 - label * 2)
        losses = losses * (error * error if gamma == 2 else safe_power(error, gamma))
    return reduced(losses if normalizer is None else divide(losses, normalizer), reduction)


@operation
def poisson_nll_loss(
    input: Value,
    label: Value,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
) -> Value:
    """Minus the log-chance of the counts `label` at the rate `input`, or its exp if `log_input`.

    Only `full` adds the term for `log(label!)`, by Stirling's formula.
    """
    require_same_shape(input, label)
    input, label = unify(input, label)
    losses = input.exp() - label * input if log_input else input - label * (input + epsilon).log()
    if full:
        count = label.maximum(1)
        stirling = count * count.log() - count + (count * math.tau).log() / 2
        losses = losses + (label > 1).where(stirling, 0)
    return reduced(losses, reduction)


@operation
def gaussian_nll_loss(
    input: Value,
    label: Value,
    variance: Value,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: str = "mean",
) -> Value:
    """Minus the log-density of `label` about the mean `input`. Only `full` adds the constant.

    `variance` may lack the last axis. Below `epsilon` it counts as that, and a negative one as NaN.
    """
    if variance.rank == input.rank - 1:
        variance = variance.unsqueeze((variance.rank,))
    input, label, variance = unify(input, label, variance)
    fixed = variance.stop_gradient()  # so that a variance below the floor can still learn
    variance = (fixed < 0).where(math.nan, fixed.maximum(epsilon)) + (variance - fixed)
    losses = (variance.log() + (input - label) * (input - label) / variance) / 2
    return reduced(losses + math.log(math.tau) / 2 if full else losses, reduction)


@operation
def label_smooth(label: Value, prior_dist: Value | None = None, epsilon: float = 0.1) -> Value:
    """Mixes the share `epsilon` of `prior_dist`, by default uniform, into the last axis."""
    if not 0 <= epsilon <= 1:
        raise ShapeError(f"epsilon must be between 0 and 1, but is {epsilon}")
    if prior_dist is None:
        return label * (1 - epsilon) + epsilon / filled_with_size(label, label.size(-1))
    return add(label * (1 - epsilon), prior_dist.reshape([label.size(-1)]) * epsilon)
