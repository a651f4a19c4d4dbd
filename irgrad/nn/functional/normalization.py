"""Normalisations, and the similarity of directions."""

from collections.abc import Sequence
from typing import Any

from irgrad.dialects.core import WindowsOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import Axes, common_shape, require_kind, widened
from irgrad.dialects.training import BatchNormChoiceOp, BatchNormOp, all_but, moments
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.arguments import as_list, reject, require_choice
from irgrad.frontend.recorder import Recorder
from irgrad.frontend.recording import composite, operation, recording
from irgrad.frontend.tensor import Tensor
from irgrad.nn.functional.geometry import CHANNEL_AXES, channel_axis
from irgrad.tensor.arithmetic import divide
from irgrad.tensor.manipulation import moveaxis
from irgrad.tensor.norms import vector_norm
from irgrad.tensor.promotion import unify
from irgrad.tensor.reductions import mean
from irgrad.tensor.sizes import product, replaced, to_axis

__all__ = [
    "batch_norm",
    "cosine_similarity",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "normalize",
    "rms_norm",
]


def _wide(x: Value) -> Value:
    return x.astype(widened(x.dtype))


def standardized(x: Value, axes: Axes, epsilon: float) -> Value:
    require_kind(x.spec, "f")
    x = _wide(x)
    centre, excess, variance = moments(x, axes)
    factor = 1 / (variance + epsilon).sqrt()
    return (x - spread(centre, axes, x)) * spread(factor, axes, x) - spread(
        excess * factor, axes, x
    )


def _last_axes(x: Value, shape: tuple[int, ...]) -> Axes:
    if not shape or common_shape(x.shape[-len(shape) :], shape) is None:
        raise ShapeError(f"needs a tensor whose shape ends in {list(shape)}, but gets {x.spec}")
    return tuple(range(x.rank - len(shape), x.rank))


def _affine(y: Value, weight: Value | None, bias: Value | None, shape: Any, like: Value) -> Value:
    """The result has the dtype of `like`, which may be a half type beside float32 weights."""
    if weight is not None:
        y = y * _wide(weight).reshape(shape).broadcast_like(y)
    if bias is not None:
        y = y + _wide(bias).reshape(shape).broadcast_like(y)
    return y.astype(like.dtype)


@operation
def layer_norm(
    x: Value,
    normalized_shape: Any,
    weight: Value | None = None,
    bias: Value | None = None,
    epsilon: float = 1e-5,
) -> Value:
    """Standardises the last axes, which have `normalized_shape`, and scales and shifts them."""
    shape = tuple(as_list(normalized_shape))
    return _affine(standardized(x, _last_axes(x, shape), epsilon), weight, bias, shape, x)


@operation
def rms_norm(
    input: Value, normalized_shape: Any, weight: Value | None = None, eps: float = 1e-5
) -> Value:
    """Divides the last axes, which have `normalized_shape`, by their root mean square."""
    require_kind(input.spec, "f")
    axes = _last_axes(input, shape := tuple(as_list(normalized_shape)))
    x = _wide(input)
    factor = 1 / (mean(x * x, axes) + eps).sqrt()
    return _affine(x * spread(factor, axes, x), weight, None, shape, input)


@operation
def group_norm(
    x: Value,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Value | None = None,
    bias: Value | None = None,
    data_format: str = "NCHW",
) -> Value:
    """Standardises each sample's groups of channels, and scales and shifts each channel."""
    axis = channel_axis(x, data_format, 2)
    channels = x.shape[axis]
    if not isinstance(channels, int) or num_groups < 1 or channels % num_groups:
        raise ShapeError(
            f"{num_groups} groups do not divide the channels on axis {axis} of {x.spec}"
        )
    grouped = x.reshape(replaced(x.sizes, axis, num_groups, channels // num_groups))
    y = standardized(grouped, all_but(axis, grouped)[1:], epsilon).reshape(x.sizes)
    return _affine(y, weight, bias, replaced([1] * x.rank, axis, channels), x)


@operation
def instance_norm(
    x: Value,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    weight: Value | None = None,
    bias: Value | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
) -> Value:
    """Standardises each channel of each sample, and scales and shifts it.

    It keeps no running statistics, so `momentum` has nothing to act on.
    """
    reject(running_mean=running_mean, running_var=running_var)
    require_choice("use_input_stats", use_input_stats, (True,))
    axis = channel_axis(x, data_format, 3)
    y = standardized(x, all_but(axis, x)[1:], eps)
    return _affine(y, weight, bias, replaced([1] * x.rank, axis, x.size(axis)), x)


@operation
def local_response_norm(
    x: Value,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
) -> Value:
    """`x / (k + alpha * m) ** beta`, where `m` is the mean square of `size` nearby channels."""
    require_kind(x.spec, "f")
    if size < 1:
        raise ShapeError(f"size must be positive, but is {size}")
    axis, others = channel_axis(x, data_format, 3), (0,) * (x.rank - 1)
    squares = moveaxis(x * x, axis, -1).pad((*others, size // 2), (*others, (size - 1) // 2))
    nearby = x.emitter.emit(WindowsOp, squares, window=(size,), stride=(1,), dilation=(1,))
    return x / (moveaxis(nearby.sum([x.rank]), -1, axis) * (alpha / size) + k) ** beta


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
    An empty batch leaves the running statistics as they are, and they never get a gradient.
    """
    require_choice("data_format", data_format, CHANNEL_AXES)
    axis, running = CHANNEL_AXES[data_format], (running_mean, running_var)
    is_frozen = not training if use_global_stats is None else bool(use_global_stats)
    fixed = (each if each.stop_gradient else each.detach() for each in running)
    result = normalize_channels(x, *fixed, weight, bias, axis, float(epsilon), is_frozen, name=name)
    if not is_frozen:
        _move_statistics(x, *running, axis, momentum)
    return result


@composite
def _move_statistics(x: Tensor, mean: Tensor, variance: Tensor, axis: int, momentum: float) -> None:
    with recording("batch_norm") as recorder:
        batch = _wide(recorder.read(x))
        centre, excess, width = moments(batch, all_but(axis % batch.rank, batch))
        has_data = filled_with_size(width, product(batch.sizes)) > 0
        for tensor, seen in ((mean, centre + excess), (variance, width)):
            move_statistic(recorder, tensor, seen, momentum, has_data)


def move_statistic(
    recorder: Recorder, running: Tensor, seen: Value, momentum: float, has_data: Value
) -> None:
    old = recorder.read(running)
    new = (_wide(old) * momentum + seen * (1 - momentum)).astype(old.dtype).stop_gradient()
    recorder.rebind(running, recorder.emit(BatchNormChoiceOp, has_data.where(new, old), old))


def _channel_norm(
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
    operands = map(_wide, (x, scale, shift, running_mean, running_var))
    return x.emitter.emit(BatchNormOp, *operands, **attrs).astype(x.dtype)


normalize_channels = operation(_channel_norm, "batch_norm")


def _scale_by_totals(x: Value, count: Value, total: Value, squares: Value) -> Value:
    centred = x - (total / count).broadcast_like(x)
    return centred * (count / squares).sqrt().broadcast_like(x)


_data_norm = operation(_scale_by_totals, "data_norm")


def normalize_by_totals(
    x: Tensor, totals: Sequence[Tensor], decay: float, epsilon: float
) -> Tensor:
    """Standardises columns by a count, a sum and a sum of squares, and adds `x` to those."""
    result = _data_norm(x, *totals)
    with recording("data_norm") as recorder:
        batch, olds = recorder.read(x), list(map(recorder.read, totals))
        centred = batch - (olds[1] / olds[0]).broadcast_like(batch)
        terms = batch.full_like(1), batch, centred * centred + epsilon
        for tensor, old, term in zip(totals, olds, terms, strict=True):
            new = (old * decay + term.sum([0])).stop_gradient()
            recorder.rebind(tensor, recorder.emit(BatchNormChoiceOp, new, old))
    return result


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
