"""Limits on gradients, for an optimizer's `grad_clip`."""

import operator
from collections.abc import Sequence
from functools import reduce

from irgrad.dialects.specs import FLOAT64
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import reject
from irgrad.frontend.recording import recording
from irgrad.frontend.sparse_rows import SparseRows
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.tensor.arithmetic import clip

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]


class ClipGradBase:
    """Maps (parameter, gradient) pairs to clipped ones. It skips parameters without `need_clip`."""

    _keeps_zeros = True

    def __call__(
        self, params_grads: Sequence[tuple[Tensor, Tensor | None]]
    ) -> list[tuple[Tensor, Tensor | None]]:
        pairs = list(params_grads)
        chosen = {
            at: gradient
            for at, (parameter, gradient) in enumerate(pairs)
            if gradient is not None
            and (not isinstance(parameter, Parameter) or parameter.need_clip)
        }
        with recording(type(self).__name__) as recorder:
            whole = [recorder.read(gradient) for gradient in chosen.values()]
            sparse = [SparseRows.of(each) if self._keeps_zeros else None for each in whole]
            parts = [rows.totals if rows else x for x, rows in zip(whole, sparse, strict=True)]
            clipped = self._clipped(parts) if parts else []
            for at, part, rows in zip(chosen, clipped, sparse, strict=True):
                value = rows.spread(part) if rows else part
                pairs[at] = pairs[at][0], recorder.wrap(value, chosen[at].stop_gradient, "clip")
        return pairs

    def _clipped(self, gradients: Sequence[Value]) -> list[Value]:
        raise NotImplementedError


class ClipGradByValue(ClipGradBase):
    """Holds each element between `min`, which is `-max` by default, and `max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if not self.min <= self.max:
            raise ValueError(f"needs min <= max, but gets {self.min} and {self.max}")
        self._keeps_zeros = self.min <= 0 <= self.max

    def _clipped(self, gradients: Sequence[Value]) -> list[Value]:
        return [clip(gradient, self.min, self.max) for gradient in gradients]


class ClipGradByNorm(ClipGradBase):
    """Scales each gradient down, so that its L2 norm is at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        if not clip_norm > 0:
            raise ValueError(f"clip_norm must be positive, but is {clip_norm}")
        self.clip_norm = float(clip_norm)

    def _clipped(self, gradients: Sequence[Value]) -> list[Value]:
        return [self._scaled_together([gradient])[0] for gradient in gradients]

    def _scaled_together(self, gradients: Sequence[Value]) -> list[Value]:
        norm = reduce(operator.add, ((x * x).sum().astype(FLOAT64) for x in gradients)).sqrt()
        factor = 1 / (norm / self.clip_norm).maximum(1)
        return [x * factor.astype(x.dtype).broadcast_like(x) for x in gradients]


class ClipGradByGlobalNorm(ClipGradByNorm):
    """Scales all gradients by one factor, so that their joint L2 norm is at most `clip_norm`."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        reject(auto_skip_clip=auto_skip_clip)
        super().__init__(clip_norm)
        self.group_name = group_name

    def _clipped(self, gradients: Sequence[Value]) -> list[Value]:
        return self._scaled_together(gradients)
