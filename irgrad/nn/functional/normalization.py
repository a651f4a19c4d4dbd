"""Normalisations, and the similarity of directions."""

from typing import Any

from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import common_shape, require_kind
from irgrad.dialects.training import BatchNormChoiceOp, BatchNormOp, all_but, moments
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import as_list, reject, require_choice
from irgrad.frontend.recording import operation, recording
from irgrad.frontend.tensor import Tensor
from irgrad.tensor.arithmetic import divide
from irgrad.tensor.norms import vector_norm
from irgrad.tensor.promotion import unify
from irgrad.tensor.sizes import product, to_axis

__all__ = ["batch_norm", "cosine_similarity", "layer_norm", "normalize"]

CHANNEL_AXES = {"NC": 1, "NCL": 1, "NCHW": 1, "NCDHW": 1, "NLC": -1, "NHWC": -1, "NDHWC": -1}


@operation
def layer_norm(
    x: Value,
    normalized_shape: Any,
    weight: Value | None = None,
    bias: Value | None = None,
    epsilon: float = 1e-5,
) -> Value:
    """Standardises the last axes, which have `normalized_shape`, and scales and shifts them."""
    require_kind(x.spec, "f")
    shape = tuple(as_list(normalized_shape))
    if not shape or common_shape(x.shape[-len(shape) :], shape) is None:
        raise ShapeError(f"needs a tensor whose shape ends in {list(shape)}, but gets {x.spec}")
    axes = tuple(range(x.rank - len(shape), x.rank))
    centre, excess, variance = moments(x, axes)
    factor = 1 / (variance + epsilon).sqrt()
    y = (x - spread(centre, axes, x)) * spread(factor, axes, x) - spread(excess * factor, axes, x)
    if weight is not None:
        y = y * weight.reshape(shape).broadcast_like(y)
    return y if bias is None else y + bias.reshape(shape).broadcast_like(y)


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardises each channel, and then scales and shifts it.

    In `training` it uses the batch's mean and biased variance, and moves the running ones towards
    them, keeping the share `momentum`. A `use_global_stats` other than None overrides `training`.
    An empty batch leaves the running statistics as they are.
    """
    require_choice("data_format", data_format, CHANNEL_AXES)
    axis, running = CHANNEL_AXES[data_format], (running_mean, running_var)
    is_frozen = not training if use_global_stats is None else bool(use_global_stats)
    result = _batch_norm(x, *running, weight, bias, axis, float(epsilon), is_frozen, name=name)
    if not is_frozen:
        with recording("batch_norm") as recorder:
            batch = recorder.read(x)
            centre, excess, variance = moments(batch, all_but(axis % batch.rank, batch))
            for tensor, seen in zip(running, (centre + excess, variance), strict=True):
                old = recorder.read(tensor)
                new = (old * momentum + seen * (1 - momentum)).stop_gradient()
                new = (filled_with_size(new, product(batch.sizes)) > 0).where(new, old)
                recorder.rebind(tensor, recorder.emit(BatchNormChoiceOp, new, old))
    return result


def _normalize_channels(
    x: Value,
    running_mean: Value,
    running_var: Value,
    weight: Value | None,
    bias: Value | None,
    axis: int,
    epsilon: float,
    is_frozen: bool,
) -> Value:
    if x.rank < 2:
        raise ShapeError(f"needs a batch axis and a channel axis, but gets {x.spec}")
    scale = running_mean.full_like(1) if weight is None else weight
    shift = running_mean.full_like(0) if bias is None else bias
    attrs = {"axis": axis % x.rank, "epsilon": epsilon, "use_global_stats": is_frozen}
    return x.emitter.emit(BatchNormOp, x, scale, shift, running_mean, running_var, **attrs)


_batch_norm = operation(_normalize_channels, "batch_norm")


@operation
def normalize(
    x: Value, p: float = 2, axis: int = 1, epsilon: float = 1e-12, out: Any = None
) -> Value:
    """`x` over its `p`-norm along `axis`, or over `epsilon` if that is larger."""
    reject(out=out)
    axis = 0 if x.rank == 1 and axis == 1 else axis
    return divide(x, vector_norm(x, p, axis, keepdim=True).maximum(epsilon))


@operation
def cosine_similarity(x1: Value, x2: Value, axis: int = 1, eps: float = 1e-8) -> Value:
    """The inner product along `axis` over the product of the lengths, which is at least `eps`."""
    x1, x2 = unify(x1, x2, floats=True)
    axes = [to_axis(axis, x1)]
    squares = (x1 * x1).sum(axes) * (x2 * x2).sum(axes)
    return (x1 * x2).sum(axes) / squares.maximum(eps * eps).sqrt()
