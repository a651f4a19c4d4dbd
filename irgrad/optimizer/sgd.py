"""Gradient descent, plain and with momentum."""

from collections.abc import Iterable
from typing import Any

from irgrad.dialects.value import Value
from irgrad.frontend.sparse_rows import SparseRows
from irgrad.frontend.tensor import Tensor
from irgrad.optimizer.lr import LRScheduler
from irgrad.optimizer.rule import RuleOptimizer, repeated


class SGD(RuleOptimizer):
    """Steps against the gradient."""

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision

    def _sparse_rows(self, gradient: Value) -> SparseRows | None:
        return SparseRows.of(gradient)

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        return value - repeated(rate, value) * gradient


class Momentum(RuleOptimizer):
    """Steps against a velocity, which adds up gradients and decays by `momentum`."""

    _group_options = ("momentum", "use_nesterov", "rescale_grad")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: float = 0.9,
        parameters: Iterable[Tensor] | None = None,
        use_nesterov: bool = False,
        weight_decay: Any = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision
        self._momentum, self._use_nesterov, self._rescale_grad = (
            momentum,
            use_nesterov,
            rescale_grad,
        )

    def _rescaled(self, gradient: Value) -> Value:
        return gradient if self._rescale_grad == 1 else gradient * self._rescale_grad

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        velocity = self._accumulate("velocity", parameter, lambda v: v * self._momentum + gradient)
        direction = velocity * self._momentum + gradient if self._use_nesterov else velocity
        return value - repeated(rate, value) * direction
