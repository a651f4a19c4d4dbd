"""Adam, and its form with decoupled weight decay."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from irgrad.dialects.value import Value
from irgrad.frontend.recording import current_recorder
from irgrad.frontend.tensor import Tensor
from irgrad.optimizer.optimizer import SCALAR, Optimizer, repeated


class Adam(Optimizer):
    """Steps against the running mean of the gradient, over the root of that of its square.

    Parameters that are first updated together share one count of steps.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1 and epsilon >= 0):
            raise ValueError(
                f"needs betas in [0, 1) and epsilon >= 0, but gets {beta1}, {beta2} and {epsilon}"
            )
        self._beta1, self._beta2, self._epsilon, self._amsgrad = beta1, beta2, epsilon, amsgrad
        self._leaders: dict[str, str] = {}
        """For each parameter, the one whose slots hold the powers of the betas."""
        self._corrections: dict[str, tuple[Value, Value]] = {}
        """For each leader, this step's factor on the rate, and its epsilon."""

    def _begin_step(self, parameters: Sequence[Tensor]) -> None:
        new = [each.name for each in parameters if each.name not in self._leaders]
        self._leaders |= {name: new[0] for name in new}
        for leader in dict.fromkeys(self._leaders[each.name] for each in parameters):
            first = 1 - self._next_power(f"{leader}_beta1_pow_acc", self._beta1)
            second = (1 - self._next_power(f"{leader}_beta2_pow_acc", self._beta2)).sqrt()
            self._corrections[leader] = second / first, second * self._epsilon

    def _next_power(self, key: str, beta: float) -> Value:
        slot, recorder = self._slot(key, SCALAR, beta), current_recorder()
        power = recorder.read(slot)
        recorder.rebind(slot, power * beta)
        return power

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        beta1, beta2 = self._beta1, self._beta2
        mean = self._accumulate("moment1", parameter, lambda m: m * beta1 + gradient * (1 - beta1))
        square = self._accumulate(
            "moment2", parameter, lambda v: v * beta2 + gradient * gradient * (1 - beta2)
        )
        if self._amsgrad:
            square = self._accumulate("moment2_max", parameter, square.maximum)
        factor, epsilon = self._corrections[self._leaders[parameter.name]]
        direction = mean / (square.sqrt() + repeated(epsilon, value))
        return value - repeated(rate * factor, value) * direction


class AdamW(Adam):
    """Adam that also shrinks each parameter by `learning_rate * weight_decay` a step.

    `apply_decay_param_fun` says by name which parameters shrink, and `lr_ratio` gives a factor on
    the rate of each parameter.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: float = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            None,
            grad_clip,
            amsgrad=amsgrad,
            name=name,
        )
        self._decay, self._ratio, self._decays = (
            float(weight_decay),
            lr_ratio,
            apply_decay_param_fun,
        )

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        if self._ratio is not None:
            rate = rate * self._ratio(parameter)
        if self._decays is None or self._decays(parameter.name):
            value = value * repeated(1 - rate * self._decay, value)
        return super()._updated(parameter, value, gradient, rate)
