"""Adam and its relatives, which keep running means and correct them for starting at zero."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from irgrad.dialects.specs import widened
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_callable
from irgrad.frontend.contents import array_of
from irgrad.frontend.mode import thread
from irgrad.frontend.program import Block
from irgrad.frontend.recording import current_recorder, recording
from irgrad.frontend.sparse_rows import SparseRows
from irgrad.frontend.tensor import Tensor
from irgrad.optimizer.groups import require_fractions, require_nonnegative
from irgrad.optimizer.lr import LRScheduler
from irgrad.optimizer.optimizer import SCALAR
from irgrad.optimizer.rule import RuleOptimizer, repeated
from irgrad.optimizer.state import Accumulators

_POWERS = ("beta1_pow_acc", "beta2_pow_acc")


class TwoMeans(RuleOptimizer):
    """The options of an optimizer that keeps running means of the gradient and of its square."""

    _group_options: tuple[str, ...] = ("beta1", "beta2", "epsilon")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        require_fractions(beta1=beta1, beta2=beta2)
        require_nonnegative(epsilon=epsilon)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        self._start_afresh((), {})


class _Moments(TwoMeans):
    """Parameters of one dtype that are updated together share the powers of the betas.

    The powers are rounded to that dtype, as are the betas with which the means decay.
    """

    _leaders: dict[str, Tensor]
    """For each parameter, the one whose slots hold the powers of the betas."""
    _corrections: dict[Tensor, tuple[Value, Value]]
    """For each leader, what `_correction` gives for this step."""

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        if thread.capture is not None:
            self._leave_behind_all_but(parameters)
        new = [each for each in parameters if each.name not in self._leaders]
        self._lead(new, lambda each: each.dtype)
        with recording(type(self).__name__):
            for leader in dict.fromkeys(self._leaders[each.name] for each in parameters):
                first = 1 - self._next_power("beta1_pow_acc", leader, self._beta1)
                self._corrections[leader] = self._correction(leader, first)

    def _lead(self, parameters: Sequence[Tensor], team_of: Callable[[Tensor], Any]) -> None:
        firsts = {team_of(each): each for each in reversed(parameters)}
        self._leaders.update({each.name: firsts[team_of(each)] for each in parameters})

    def _leave_behind_all_but(self, stepping: Sequence[Tensor]) -> None:
        """An eager step may skip parameters. Those stop sharing powers with the ones it moves."""
        names, teams = {each.name for each in stepping}, dict(self._leaders)
        parting = [
            each
            for each in dict.fromkeys([*(self._parameters or ()), *stepping])
            if each.name in teams and (each.name in names) != (teams[each.name].name in names)
        ]
        self._lead(parting, lambda each: teams[each.name])
        for leader in dict.fromkeys(self._leaders[each.name] for each in parting):
            self._recorded.clear()
            for kind in _POWERS:
                if (old := self._accumulators.get((teams[leader.name].name, kind))) is not None:
                    self._power(kind, leader, array_of(old).item())

    def _saved_accumulators(self) -> Accumulators:
        own = super()._saved_accumulators()
        return own | {
            (name, kind): own[leader.name, kind].reshape([1])
            for name, leader in self._leaders.items()
            for kind in _POWERS
            if (leader.name, kind) in own
        }

    def _start_afresh(self, parameters: Sequence[Tensor], saved: Accumulators) -> None:
        def team_of(parameter: Tensor) -> tuple[Any, ...]:
            powers = (array_of(saved.get((parameter.name, kind))).tobytes() for kind in _POWERS)
            return parameter.dtype, groups.get(parameter), *powers

        super()._start_afresh(parameters, saved)
        groups = {x: at for at, group in enumerate(self._param_groups) for x in group["params"]}
        self._leaders, self._corrections = {}, {}
        self._lead(parameters, team_of)
        for name, leader in self._leaders.items():
            for kind in _POWERS if name != leader.name else ():
                saved.pop((name, kind), None)

    def _correction(self, leader: Tensor, first: Value) -> tuple[Value, Value]:
        """The factor on the step, and the epsilon, that go with the uncorrected means."""
        second = (1 - self._next_power("beta2_pow_acc", leader, self._beta2)).sqrt()
        return second / first, second * self._epsilon

    def _power(self, kind: str, leader: Tensor, first: float) -> Tensor:
        return self._add_accumulator(kind, leader, widened(leader.dtype), first, ())

    def _next_power(self, kind: str, leader: Tensor, beta: float) -> Value:
        slot, recorder = self._power(kind, leader, beta), current_recorder()
        power = recorder.read(slot)
        recorder.rebind(slot, power * beta)
        return power.astype(SCALAR.dtype)

    def _direction(self, parameter: Tensor, gradient: Value) -> tuple[Value, Value]:
        """The direction of the step, and a `SCALAR` factor on it."""
        mean = self._average("moment1", parameter, gradient, self._beta1)
        square = self._square(parameter, gradient)
        factor, epsilon = self._corrections[self._leaders[parameter.name]]
        return mean / (square.sqrt() + repeated(epsilon, mean)), factor

    def _square(self, parameter: Tensor, gradient: Value) -> Value:
        return self._average("moment2", parameter, gradient * gradient, self._beta2)

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        direction, factor = self._direction(parameter, gradient)
        return value - repeated(rate * factor, value) * direction


class Adam(_Moments):
    """Steps against the running mean of the gradient, over the root of that of its square.

    With `lazy_mode`, a table's rows that are not looked up stay as they are, and so do their means.
    """

    _group_options = (*_Moments._group_options, "lazy_mode")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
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
        super().__init__(
            learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip, name
        )
        self._lazy_mode, self._amsgrad = lazy_mode, amsgrad
        self._multi_precision = multi_precision

    def _sparse_rows(self, gradient: Value) -> SparseRows | None:
        return SparseRows.of(gradient, only_if_cheaper=False) if self._lazy_mode else None

    def _square(self, parameter: Tensor, gradient: Value) -> Value:
        square = super()._square(parameter, gradient)
        if self._amsgrad:
            return self._accumulate("moment2_max", parameter, square.maximum)
        return square


class AdamW(Adam):
    """Adam that also shrinks each parameter by `learning_rate * weight_decay` a step.

    `apply_decay_param_fun` says by name which parameters shrink, and `lr_ratio` gives a factor on
    the rate of each parameter.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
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
            lazy_mode,
            multi_precision,
            amsgrad=amsgrad,
            name=name,
        )
        require_callable(True, lr_ratio=lr_ratio, apply_decay_param_fun=apply_decay_param_fun)
        self._set_weight_decay(weight_decay)
        self._ratio, self._decays = lr_ratio, apply_decay_param_fun

    def _set_weight_decay(self, weight_decay: Any) -> None:
        self._decay = float(weight_decay or 0)

    def _scaled_rate(self, parameter: Tensor, rate: Value) -> Value:
        return rate if self._ratio is None else rate * self._ratio(parameter)

    def _shrunk(self, parameter: Tensor, value: Value, rate: Value) -> Value:
        if self._decay and (self._decays is None or self._decays(parameter.name)):
            return value * repeated(1 - rate * self._decay, value)
        return value


class Adamax(_Moments):
    """Adam that divides by a decaying maximum of the gradient's size."""

    def _correction(self, leader: Tensor, first: Value) -> tuple[Value, Value]:
        return 1 / first, first.full_like(self._epsilon)

    def _direction(self, parameter: Tensor, gradient: Value) -> tuple[Value, Value]:
        factor, epsilon = self._corrections[self._leaders[parameter.name]]
        mean = self._average("moment", parameter, gradient, self._beta1)
        peak = self._accumulate(
            "inf_norm",
            parameter,
            lambda old: abs(gradient).maximum(old * self._beta2 + repeated(epsilon, old)),
        )
        return mean / peak, factor


class Lamb(_Moments):
    """Takes Adam's step plus weight decay, scaled to `learning_rate` times the parameter's norm.

    A parameter that has no weight decay takes Adam's own step, unless `always_adapt`.
    """

    _group_options = (*_Moments._group_options, "lamb_weight_decay", "exclude_from_weight_decay_fn")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Iterable[Tensor] | None = None,
        grad_clip: Any = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, None, grad_clip, name)
        require_nonnegative(lamb_weight_decay=lamb_weight_decay)
        require_callable(True, exclude_from_weight_decay_fn=exclude_from_weight_decay_fn)
        self._lamb_weight_decay, self._always_adapt = lamb_weight_decay, always_adapt
        self._exclude_from_weight_decay_fn = exclude_from_weight_decay_fn
        self._multi_precision = multi_precision

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        excludes = self._exclude_from_weight_decay_fn
        decay = 0 if excludes and excludes(parameter) else self._lamb_weight_decay
        if not (decay or self._always_adapt):
            return super()._updated(parameter, value, gradient, rate)
        direction, factor = self._direction(parameter, gradient)
        step = repeated(factor, value) * direction + value * decay
        size, length = ((x * x).sum().sqrt() for x in (value, step))
        trust = ((size > 0) & (length > 0)).where(size / length, 1)
        return value - repeated(rate.astype(value.dtype) * trust, value) * step
