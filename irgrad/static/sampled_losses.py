"""Noise-contrastive estimation, which tells the true classes from a few drawn ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irgrad.dialects.core import GatherOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT64, INT64
from irgrad.dialects.value import Value
from irgrad.frontend import names
from irgrad.frontend.arguments import require_choice, require_count
from irgrad.frontend.recording import operation
from irgrad.frontend.tensor import Tensor
from irgrad.nn.functional.activations import log_sigmoid
from irgrad.nn.functional.tree_losses import scores_of_rows
from irgrad.nn.parameters import parameter_of
from irgrad.static.convolutions import count_channels
from irgrad.tensor.arithmetic import multiply
from irgrad.tensor.binning import searchsorted
from irgrad.tensor.creation import to_tensor
from irgrad.tensor.manipulation import concat
from irgrad.tensor.ordering import cumsum
from irgrad.tensor.random import uniform


def _noise_distribution(sampler: str, count: int, custom: Sequence[float] | None) -> np.ndarray:
    require_choice("sampler", sampler, ("uniform", "log_uniform", "custom_dist"))
    if (sampler == "custom_dist") != (custom is not None):
        raise ValueError("custom_dist and sampler='custom_dist' go together")
    if sampler == "log_uniform":
        shares = np.log1p(1 / np.arange(1, count + 1))
    else:
        shares = np.ones(count) if custom is None else np.asarray(custom, np.float64)
    if shares.shape != (count,) or not (shares.min() >= 0 and 0 < shares.sum() < math.inf):
        raise ValueError(f"custom_dist must hold a chance for each of {count} classes")
    return shares / shares.sum()


@operation
def _contrast(
    input: Value,
    label: Value,
    weight: Value,
    bias: Value | None,
    noise: Value,
    draws: int,
    seed: int,
) -> Value:
    if label.rank != 2:
        raise ShapeError(f"needs a row of true classes for each sample, but gets {label.spec}")
    drawn = searchsorted(
        cumsum(noise), uniform([input.size(0), draws], FLOAT64, seed=seed), right=True
    )
    classes = concat([drawn.minimum(noise.size(0) - 1), label.astype(INT64)], 1)
    expected = (input.emitter.emit(GatherOp, noise, classes) * draws).astype(input.dtype)
    odds = log_sigmoid(scores_of_rows(input, classes, weight, bias)) - expected.log()
    is_drawn = classes.positions(1) < draws
    return -log_sigmoid(is_drawn.where(-odds, odds)).sum([1], keepdims=True) / (draws + 1)


def nce(
    input: Tensor,
    label: Tensor,
    num_total_classes: int,
    sample_weight: Tensor | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    num_neg_samples: int | None = None,
    name: str | None = None,
    sampler: str = "uniform",
    custom_dist: Sequence[float] | None = None,
    seed: int = 0,
    is_sparse: bool = False,
) -> Tensor:
    """The loss of each sample, as `[batch, 1]`, with a new row of weights for each class.

    Each sample draws `num_neg_samples` classes, by default 10, from `sampler`: "uniform",
    "log_uniform" or "custom_dist". `is_sparse` does not change a result.
    """
    require_count(num_neg_samples=(draws := 10 if num_neg_samples is None else num_neg_samples))
    noise = to_tensor(_noise_distribution(sampler, num_total_classes, custom_dist))
    owner, shape = name or names.generate("nce"), [num_total_classes, count_channels(input, "NC")]
    weight = parameter_of(owner, shape, input.dtype, param_attr, False, None)
    bias = parameter_of(owner, [num_total_classes, 1], input.dtype, bias_attr, True, None)
    losses = _contrast(input, label, weight, bias, noise, draws, seed)
    return losses if sample_weight is None else multiply(losses, sample_weight.reshape([-1, 1]))
