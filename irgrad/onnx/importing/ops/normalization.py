"""Normalisations. ONNX defines the others by functions."""

from irgrad import tensor
from irgrad.dialects.specs import FLOAT32, widened
from irgrad.dialects.training import all_but
from irgrad.dialects.value import Value
from irgrad.nn import functional as F
from irgrad.nn.functional.normalization import normalize_channels, standardized
from irgrad.onnx.importing.errors import require_among
from irgrad.onnx.importing.registry import converts
from irgrad.tensor.norms import vector_norm
from irgrad.tensor.sizes import to_axis


@converts("BatchNormalization")
def batch_norm(
    x: Value,
    scale: Value,
    shift: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
) -> tuple[Value, ...]:
    y = normalize_channels(x, mean, variance, scale, shift, 1, epsilon, not training_mode)
    if not training_mode:
        return (y,)
    seen = tensor.mean(x, all_but(1, x)), tensor.var(x, all_but(1, x), unbiased=False)
    pairs = zip((mean, variance), seen, strict=True)
    return y, *(old * momentum + new.astype(old.dtype) * (1 - momentum) for old, new in pairs)


@converts("InstanceNormalization")
def instance_norm(x: Value, scale: Value, shift: Value, *, epsilon: float) -> Value:
    return F.instance_norm(x, weight=scale, bias=shift, eps=epsilon)


@converts("LayerNormalization")
def layer_norm(
    x: Value,
    scale: Value,
    shift: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
    outputs: int,
) -> tuple[Value, ...]:
    require_among("stash_type", stash_type, 1)
    axes, wide = tuple(range(to_axis(axis, x), x.rank)), widened(x.dtype)
    y = standardized(x, axes, epsilon)
    y *= scale.astype(wide).broadcast_like(y)
    if shift is not None:
        y += shift.astype(wide).broadcast_like(y)
    if outputs == 1:
        return (y.astype(x.dtype),)
    mean, variance = (
        tensor.mean(x.astype(wide), axes, True),
        tensor.var(x.astype(wide), axes, False, True),
    )
    return y.astype(x.dtype), mean.astype(FLOAT32), tensor.rsqrt(variance + epsilon).astype(FLOAT32)


@converts("LpNormalization")
def unit_length(x: Value, *, axis: int, p: int) -> Value:
    require_among("p", p, 1, 2)
    length = vector_norm(x, p, axis, keepdim=True)
    return tensor.divide(x, length.equal(0).where(1, length))


@converts("LRN")
def local_response(x: Value, *, size: int, alpha: float, beta: float, bias: float) -> Value:
    """A window of an even size reaches further forward in ONNX, and further back in irgrad."""
    turned = [1] * (size % 2 == 0)
    wide = tensor.flip(x, turned).astype(widened(x.dtype))
    return tensor.flip(F.local_response_norm(wide, size, alpha, beta, bias), turned).astype(x.dtype)
