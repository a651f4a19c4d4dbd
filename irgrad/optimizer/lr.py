"""Schedules for the learning rate. They are plain Python: each run takes the current rate."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from irgrad.frontend.arguments import require_callable, require_choice


class LRScheduler:
    """A rate that depends on `last_epoch`, which `step` counts up. A subclass gives `get_lr`."""

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self._begin(learning_rate, last_epoch, verbose)
        self.step()

    def _begin(self, learning_rate: float, last_epoch: int, verbose: bool) -> None:
        if not learning_rate >= 0:
            raise ValueError(f"the learning rate must be at least 0, but is {learning_rate}")
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch, self.verbose = last_epoch, verbose

    def __call__(self) -> float:
        """The current rate."""
        return self.last_lr

    def get_lr(self) -> float:
        """Computes the rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def step(self, epoch: int | None = None) -> None:
        """Goes to `epoch`, by default the next."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._change(self.get_lr())

    def _change(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"{type(self).__name__}: the rate is {rate} at epoch {self.last_epoch}")

    def state_keys(self) -> None:
        """Sets `keys`, the names of the attributes that `state_dict` holds."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """What a schedule with the same arguments needs in order to go on from here."""
        self.state_keys()
        return {key: getattr(self, key) for key in self.keys}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes over a `state_dict`. If an entry is missing or does not fit, nothing changes."""
        own, name = self.state_dict(), type(self).__name__
        if missing := [key for key in own if key not in state_dict]:
            raise ValueError(f"the state for {name} lacks {missing}")
        for key, value in own.items():
            if isinstance(value, Real) and not _is_number(state_dict[key]):
                raise ValueError(f"the state for {name} needs a number as '{key}'")
        for key in self.keys:
            setattr(self, key, state_dict[key])

    set_dict = set_state_dict


def _is_number(item: Any) -> bool:
    """Loading may have made an array or a tensor of it."""
    return isinstance(item, Real) or (hasattr(item, "shape") and math.prod(item.shape) == 1)


def _require_positive(**arguments: float) -> None:
    for name, given in arguments.items():
        if not given > 0:
            raise ValueError(f"{name} must be positive, but is {given}")


def _increasing(name: str, epochs: Sequence[int]) -> list[int]:
    if any(a >= b for a, b in pairwise(epochs)):
        raise ValueError(f"{name} must increase, but are {list(epochs)}")
    return list(epochs)


def _linear(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction


def _cosine(start: float, end: float, fraction: float) -> float:
    return _linear(end, start, (1 + math.cos(math.pi * fraction)) / 2)


class _GammaDecay(LRScheduler):
    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _require_positive(gamma=gamma)
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)


class ExponentialDecay(_GammaDecay):
    """`learning_rate * gamma ** epoch`."""

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class NaturalExpDecay(_GammaDecay):
    """`learning_rate * exp(-gamma * epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(_GammaDecay):
    """`learning_rate / (1 + gamma * epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class StepDecay(_GammaDecay):
    """Multiplies the rate by `gamma` once in `step_size` epochs."""

    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(step_size=step_size)
        self.step_size = step_size
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class MultiStepDecay(_GammaDecay):
    """Multiplies the rate by `gamma` at each of `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones = _increasing("milestones", milestones)
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect_right(self.milestones, self.last_epoch)


class PiecewiseDecay(LRScheduler):
    """Starts at `values[0]`, and takes the next value at each of `boundaries`."""

    def __init__(
        self,
        boundaries: Sequence[int],
        values: Sequence[float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if len(values) != len(boundaries) + 1:
            raise ValueError(
                f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, not {len(values)}"
            )
        self.boundaries, self.values = _increasing("boundaries", boundaries), list(values)
        super().__init__(values[0], last_epoch, verbose)

    def get_lr(self) -> float:
        return self.values[bisect_right(self.boundaries, self.last_epoch)]


class PolynomialDecay(LRScheduler):
    """Falls to `end_lr` in `decay_steps`. With `cycle`, that span grows each time that it ends."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(decay_steps=decay_steps, power=power)
        self.decay_steps, self.end_lr, self.power, self.cycle = decay_steps, end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        spans = self.last_epoch / self.decay_steps
        done = spans / max(math.ceil(spans), 1) if self.cycle else min(spans, 1)
        return _linear(self.end_lr, self.base_lr, (1 - done) ** self.power)


class NoamDecay(LRScheduler):
    """Rises in a line for `warmup_steps`, and then falls as one over the root of the epoch."""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(d_model=d_model, warmup_steps=warmup_steps)
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        factor = self.last_epoch / max(self.last_epoch, self.warmup_steps) ** 1.5
        return self.base_lr * factor / math.sqrt(self.d_model)


class LinearWarmup(LRScheduler):
    """Goes from `start_lr` to `end_lr` in `warmup_steps`, and then follows `learning_rate`."""

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(warmup_steps=warmup_steps)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return _linear(self.start_lr, self.end_lr, self.last_epoch / self.warmup_steps)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state["LinearWarmup_LR"] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(self.learning_rate, LRScheduler) and self.state_dict().keys() <= {
            *state_dict
        }:
            self.learning_rate.set_state_dict(state_dict["LinearWarmup_LR"])
        super().set_state_dict(state_dict)

    set_dict = set_state_dict


class LinearLR(LRScheduler):
    """A factor on the rate goes from `start_factor` to `end_factor` in `total_steps`."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(total_steps=total_steps)
        self.total_steps, self.start_factor, self.end_factor = total_steps, start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        done = min(self.last_epoch / self.total_steps, 1)
        return self.base_lr * _linear(self.start_factor, self.end_factor, done)


class LambdaDecay(LRScheduler):
    """`learning_rate * lr_lambda(epoch)`."""

    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require_callable(lr_lambda=lr_lambda)
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(LambdaDecay):
    """Multiplies the rate by `lr_lambda(epoch)` at each epoch after the first."""

    def get_lr(self) -> float:
        return math.prod(map(self.lr_lambda, range(1, self.last_epoch + 1)), start=self.base_lr)


class CosineAnnealingDecay(LRScheduler):
    """Follows a cosine, which reaches `eta_min` at the epoch `T_max`."""

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls to `eta_min` in `T_0` epochs, and restarts with a span `T_mult` times as long."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not (T_0 > 0 and T_mult >= 1):
            raise ValueError(f"needs T_0 > 0 and T_mult >= 1, but gets {T_0} and {T_mult}")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        epoch, span = self.last_epoch, self.T_0
        while self.T_mult > 1 and epoch >= span:
            epoch, span = epoch - span, span * self.T_mult
        return _cosine(self.base_lr, self.eta_min, epoch % span / span)


class OneCycleLR(LRScheduler):
    """Rises to `max_learning_rate` in `phase_pct` of the steps, and falls to `end_learning_rate`.

    With `three_phase`, it first falls back to where it started, as fast as it rose.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(total_steps=total_steps, divide_factor=divide_factor)
        require_choice("anneal_strategy", anneal_strategy, ("cos", "linear"))
        first, rising = max_learning_rate / divide_factor, phase_pct * total_steps - 1
        self._corners = [
            (0.0, first),
            (rising, max_learning_rate),
            *([(2 * rising, first)] if three_phase else []),
            (total_steps - 1, end_learning_rate),
        ]
        if any(a >= b for (a, _), (b, _) in pairwise(self._corners)):
            raise ValueError(f"phase_pct={phase_pct} leaves a phase none of {total_steps} steps")
        self.total_steps = total_steps
        self._curve = _cosine if anneal_strategy == "cos" else _linear
        super().__init__(first, last_epoch, verbose)

    def get_lr(self) -> float:
        for (begin, start), (end, goal) in pairwise(self._corners):
            if self.last_epoch <= end:
                return self._curve(start, goal, (self.last_epoch - begin) / (end - begin))
        return self._corners[-1][1]


class CyclicLR(LRScheduler):
    """Goes up and down between two rates. `mode` or `scale_fn` shrinks the swing."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.max_lr, self.step_size_up = max_learning_rate, step_size_up
        self.step_size_down = step_size_up if step_size_down is None else step_size_down
        _require_positive(step_size_up=step_size_up, step_size_down=self.step_size_down)
        require_callable(optional=True, scale_fn=scale_fn)
        require_choice("mode", mode, ("triangular", "triangular2", "exp_range"))
        require_choice("scale_mode", scale_mode, ("cycle", "iterations"))
        self.mode, self.gamma = mode, exp_gamma
        self.scale_fn, self.scale_mode = scale_fn, scale_mode
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        up, down = self.step_size_up, self.step_size_down
        cycles, epoch = divmod(self.last_epoch, up + down)
        height = min(epoch / up, (up + down - epoch) / down)
        if self.scale_fn is not None:
            height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode == "triangular2":
            height *= 0.5**cycles
        elif self.mode == "exp_range":
            height *= self.gamma**self.last_epoch
        return _linear(self.base_lr, self.max_lr, height)


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for over `patience` steps."""

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        require_choice("mode", mode, ("min", "max"))
        require_choice("threshold_mode", threshold_mode, ("rel", "abs"))
        if not 0 <= factor < 1:
            raise ValueError(f"factor must be in [0, 1), but is {factor}")
        self._begin(learning_rate, 0, verbose)
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.min_lr, self.epsilon = min_lr, epsilon
        self.best: float | None = None
        self.cooldown_counter = self.num_bad_epochs = 0

    def state_keys(self) -> None:
        super().state_keys()
        self.keys += ["best", "cooldown_counter", "num_bad_epochs"]

    def get_lr(self) -> float:
        return self.last_lr

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Takes note of one number, such as a fetched loss."""
        if np.size(metrics) != 1:
            raise ValueError(f"metrics must be one number, but has the shape {np.shape(metrics)}")
        metric = float(np.asarray(metrics).item())
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self._change(lower)

    def _improves(self, metric: float) -> bool:
        if self.best is None:
            return True
        margin = self.threshold * (self.best if self.threshold_mode == "rel" else 1)
        return (self.best - metric if self.mode == "min" else metric - self.best) > margin
