"""Batch normalisation by the statistics of all ranks' batches together."""

import math
from typing import Any

from irgrad.dialects.core.reductions import spread
from irgrad.dialects.dist import AllReduceOp
from irgrad.dialects.specs import require_kind, widened
from irgrad.dialects.training import BatchNormChoiceOp, all_but
from irgrad.dialects.value import Value, filled_with_size
from irgrad.frontend.collectives import emit_collective, join
from irgrad.frontend.recording import composite, recording
from irgrad.frontend.tensor import Tensor
from irgrad.nn.functional.normalization import CHANNEL_AXES, move_statistic, normalize_channels
from irgrad.nn.layer import Layer
from irgrad.nn.normalization import BatchNorm, _BatchNorm, _require_rank

__all__ = ["SyncBatchNorm"]


def _totals(first: Value, second: Value) -> tuple[Value, Value]:
    """The sums of two vectors over the ranks, in one exchange."""
    size = first.size(0)
    packed = first.emitter.call("core.concat", first, second, axis=0)
    total = emit_collective(AllReduceOp, packed, label="SyncBatchNorm")
    return total.slice((0,), (size,)), total.slice((size,), (size,))


def _joint_moments(x: Value, axis: int) -> tuple[Value, Value, Value]:
    """The mean, the biased variance and the count. As in `moments`, no sum can cancel."""
    require_kind(x.spec, "f")
    x, axes = x.astype(widened(x.dtype)), all_but(axis % x.rank, x)
    own = x.stop_gradient().sum(axes)
    total, count = _totals(own, filled_with_size(own, math.prod(map(x.size, axes))))
    centre = total / count.maximum(1)
    deviation = x - spread(centre, axes, x)
    sums = _totals(deviation.sum(axes), (deviation * deviation).sum(axes))
    excess, square = (each / count.maximum(1) for each in sums)
    return centre + excess, square - excess * excess, count


@composite
def _learn_statistics(
    x: Tensor, mean: Tensor, variance: Tensor, axis: int, momentum: float
) -> list[Tensor]:
    """Gives those of the joint batch. A clone for testing has the running ones in their place."""
    results = []
    with recording("sync_batch_norm") as recorder:
        *moments, count = _joint_moments(recorder.read(x), axis)
        for running, moment in zip((mean, variance), moments, strict=True):
            seen = moment.astype(running.dtype)
            chosen = recorder.emit(BatchNormChoiceOp, seen, recorder.read(running))
            results.append(recorder.wrap(chosen, x.stop_gradient, "sync_batch_norm"))
            move_statistic(recorder, running, seen, momentum, count > 0)
    return results


class SyncBatchNorm(_BatchNorm):
    """As `BatchNorm2D` at any rank, but in training the batch is those of all processes joined.

    Their sizes may differ. Every process must run it, except in evaluation.
    """

    formats, ranks = tuple(CHANNEL_AXES), (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._configure(momentum, epsilon, data_format, None)
        self._create_state(num_features, weight_attr, bias_attr, (None, None))

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and join()):
            return super().forward(input)
        _require_rank(self, input, self.ranks)
        axis = CHANNEL_AXES[self._data_format]
        joint = _learn_statistics(input, self._mean, self._variance, axis, self._momentum)
        # Unlike running statistics, these depend on the input, and pass its gradient on.
        affine = self.weight, self.bias
        return normalize_channels(input, *joint, *affine, axis, float(self._epsilon), True)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """`layer`, with one of these for each `BatchNorm1D`, `2D` or `3D` that learns statistics.

        The new layers take over the parameters of the old.
        """
        is_plain = isinstance(layer, _BatchNorm) and not isinstance(layer, BatchNorm | cls)
        if is_plain and not vars(layer)["_use_global_stats"]:
            vars(converted := cls.__new__(cls)).update(vars(layer))
            return converted
        for name, child in layer._members(Layer).items():
            if (converted_child := cls.convert_sync_batchnorm(child)) is not child:
                layer.add_sublayer(name, converted_child)
        return layer
