"""Optimizers whose rule depends on how many steps each parameter has taken."""

from collections.abc import Callable, Iterable
from typing import Any

from irgrad.dialects.core import GatherOp, ScatterSetOp
from irgrad.dialects.specs import INT64, widened
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_count
from irgrad.frontend.recording import current_recorder
from irgrad.frontend.tensor import Tensor
from irgrad.optimizer.adam import TwoMeans
from irgrad.optimizer.groups import require_nonnegative
from irgrad.optimizer.lr import LRScheduler
from irgrad.optimizer.optimizer import SCALAR
from irgrad.optimizer.rule import RuleOptimizer, repeated


class _Counting(RuleOptimizer):
    def _scalar(
        self, kind: str, parameter: Tensor, step: Callable[[Value], Value], first: float = 0.0
    ) -> Value:
        """As `_accumulate`, for a slot that is one `SCALAR`."""
        slot = self._add_accumulator(kind, parameter, SCALAR.dtype, first, ())
        return self._replace(slot, current_recorder().read(slot), step)

    def _count(self, parameter: Tensor) -> Value:
        """The number of this step, from 1."""
        return self._scalar("steps", parameter, lambda old: old + 1)


class _CountingMoments(_Counting, TwoMeans):
    def _moments(self, parameter: Tensor, gradient: Value) -> tuple[Value, Value]:
        return (
            self._average("moment1", parameter, gradient, self._beta1),
            self._average("moment2", parameter, gradient * gradient, self._beta2),
        )


class RAdam(_CountingMoments):
    """Adam that steps against the mean gradient alone until the variance can be trusted."""

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        (mean, square), count = self._moments(parameter, gradient), self._count(parameter)
        filled, longest = 1 - self._beta2**count, 2 / (1 - self._beta2) - 1
        length = longest - count * 2 * (1 - filled) / filled
        trust = (length - 4) * (length - 2) * longest / (length * (longest - 4) * (longest - 2))
        scale = repeated((trust * filled).sqrt(), value) / (square.sqrt() + self._epsilon)
        scale = (length > 5).broadcast_like(value).where(scale, 1)
        return value - repeated(rate / (1 - self._beta1**count), value) * mean * scale


class NAdam(_CountingMoments):
    """Adam with Nesterov's momentum, which rises to `beta1` at the pace of `momentum_decay`."""

    _group_options = (*_CountingMoments._group_options, "momentum_decay")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.002,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip, name
        )
        require_nonnegative(momentum_decay=momentum_decay)
        self._momentum_decay = momentum_decay

    def _momentum_at(self, count: Value) -> Value:
        return (1 - 0.96 ** (count * self._momentum_decay) / 2) * self._beta1

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        (mean, square), count = self._moments(parameter, gradient), self._count(parameter)
        now, ahead = self._momentum_at(count), self._momentum_at(count + 1)
        product = self._scalar("mu_product", parameter, lambda old: old * now, 1)
        step = repeated(rate * ahead / (1 - product * ahead), value) * mean
        step += repeated(rate * (1 - now) / (1 - product), value) * gradient
        size = (square * repeated(1 / (1 - self._beta2**count), value)).sqrt()
        return value - step / (size + self._epsilon)


class ASGD(_Counting):
    """Steps against the mean of the last `batch_num` gradients, all of which it keeps."""

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        batch_num: int = 1,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        require_count(batch_num=batch_num)
        self._batch_num, self._multi_precision = batch_num, multi_precision

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        count, recorder = self._count(parameter), current_recorder()
        shape, turn = (
            [self._batch_num, *parameter.shape],
            (count - 1).astype(INT64) % self._batch_num,
        )
        slot = self._add_accumulator("y", parameter, widened(parameter.dtype), 0, shape)
        kept = recorder.read(slot)
        oldest = recorder.emit(GatherOp, kept, turn)
        recorder.rebind(slot, recorder.emit(ScatterSetOp, kept, gradient, turn))
        total = self._accumulate("d", parameter, lambda old: old - oldest + gradient)
        return value - repeated(rate / count.minimum(self._batch_num), value) * total
