"""Resilient backpropagation."""

from collections.abc import Iterable
from typing import Any

from irgrad.dialects.value import Value
from irgrad.frontend.recording import current_recorder
from irgrad.frontend.tensor import Tensor
from irgrad.optimizer.rule import RuleOptimizer, repeated


class Rprop(RuleOptimizer):
    """Steps against the sign of the gradient, by a size of each element's own.

    That starts as `learning_rate`. It is multiplied by the first of `etas` when the sign flips,
    which also skips the step, and by the second when the sign stays.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Iterable[Tensor] | None = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(float(learning_rate), parameters, None, grad_clip, name)
        if not 0 < learning_rate_range[0] <= learning_rate <= learning_rate_range[1]:
            raise ValueError(f"needs a rate within {learning_rate_range}, which must be positive")
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"needs a factor below 1 and one above, but etas is {etas}")
        self._range, self._etas, self._multi_precision = learning_rate_range, etas, multi_precision

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        agreement = gradient * current_recorder().read(self._wide_slot("prevs", parameter))

        def resized(old: Value) -> Value:
            old = old.equal(0).where(repeated(rate, old), old)  # the first step
            grown = (agreement > 0).where(old * self._etas[1], old)
            new = (agreement < 0).where(old * self._etas[0], grown)
            return new.maximum(self._range[0]).minimum(self._range[1])

        size = self._accumulate("learning_rates", parameter, resized)
        used = self._accumulate("prevs", parameter, lambda _: (agreement < 0).where(0, gradient))
        return (used > 0).where(value - size, (used < 0).where(value + size, value))
