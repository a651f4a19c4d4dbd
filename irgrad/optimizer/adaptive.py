"""Optimizers that divide each element's step by the size of its past gradients."""

from collections.abc import Iterable, Sequence
from typing import Any

from irgrad.dialects.value import Value
from irgrad.frontend.recording import current_recorder
from irgrad.frontend.sparse_rows import SparseRows
from irgrad.frontend.tensor import Tensor
from irgrad.optimizer.groups import require_nonnegative
from irgrad.optimizer.lr import LRScheduler
from irgrad.optimizer.rule import RuleOptimizer, repeated
from irgrad.optimizer.state import Accumulators
from irgrad.tensor.creation import zeros_like


class Adagrad(RuleOptimizer):
    """Steps against the gradient, over the root of the sum of its squares so far."""

    _group_options = ("epsilon", "initial_accumulator_value")

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        epsilon: float = 1e-6,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        require_nonnegative(epsilon=epsilon, initial_accumulator_value=initial_accumulator_value)
        self._epsilon, self._initial_accumulator_value = epsilon, initial_accumulator_value

    def _sparse_rows(self, gradient: Value) -> SparseRows | None:
        is_defined_at_zero = self._epsilon or self._initial_accumulator_value
        return SparseRows.of(gradient) if is_defined_at_zero else None

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        total = self._accumulate(
            "moment",
            parameter,
            lambda old: old + gradient * gradient,
            self._initial_accumulator_value,
        )
        return value - repeated(rate, value) * gradient / (total.sqrt() + self._epsilon)


class RMSProp(RuleOptimizer):
    """Divides by the gradient's running root mean square, or its deviation if `centered`."""

    _group_options = ("rho", "epsilon", "momentum", "centered")

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        require_nonnegative(rho=rho, epsilon=epsilon, momentum=momentum)
        self._rho, self._epsilon, self._momentum, self._centered = rho, epsilon, momentum, centered

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        square = self._average("mean_square", parameter, gradient * gradient, self._rho)
        if self._centered:
            mean = self._average("mean_grad", parameter, gradient, self._rho)
            square = square - mean * mean
        step = repeated(rate, value) * gradient / (square + self._epsilon).sqrt()
        if not self._momentum:
            return value - step
        return value - self._accumulate("momentum", parameter, lambda v: v * self._momentum + step)

    def _saved_accumulators(self) -> Accumulators:
        """Paddle needs all three kinds, whether they are in use or not."""
        own = super()._saved_accumulators()
        squares = {name: x for (name, kind), x in own.items() if kind == "mean_square"}
        kinds = ("momentum", "mean_grad")
        return {(name, kind): zeros_like(x) for name, x in squares.items() for kind in kinds} | own

    def _start_afresh(self, parameters: Sequence[Tensor], saved: Accumulators) -> None:
        super()._start_afresh(parameters, saved)
        for part, members in self._parts_for([(each, each) for each in parameters]):
            uses = {"momentum": part._momentum, "mean_grad": part._centered}
            for parameter, _ in members:
                for kind in (kind for kind, is_used in uses.items() if not is_used):
                    saved.pop((parameter.name, kind), None)


class Adadelta(RuleOptimizer):
    """Scales the gradient by the running size of past steps, over that of past gradients."""

    _group_options = ("rho", "epsilon")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        require_nonnegative(rho=rho, epsilon=epsilon)
        self._rho, self._epsilon = rho, epsilon

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        square = self._average("_avg_squared_grad", parameter, gradient * gradient, self._rho)
        past = current_recorder().read(self._wide_slot("_avg_squared_update", parameter))
        step = ((past + self._epsilon) / (square + self._epsilon)).sqrt() * gradient
        self._average("_avg_squared_update", parameter, step * step, self._rho)
        return value - repeated(rate, value) * step
