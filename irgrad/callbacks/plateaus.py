"""The callbacks that act when an evaluated value stops getting better."""

import math
import os
from typing import Any

from irgrad.callbacks.base import Callback, Logs
from irgrad.distributed import get_rank
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.optimizer.lr import LRScheduler

_RISING = ("acc", "auc", "precision", "recall")
"""In the mode `auto`, a value should rise if its name holds one of these."""


class PlateauWatcher(Callback):
    """Counts the evaluations since `monitor` last got better by more than `min_delta`."""

    def __init__(
        self,
        monitor: str,
        mode: str,
        patience: int,
        verbose: int,
        min_delta: float,
        baseline: float | None = None,
    ) -> None:
        require_choice("mode", mode, ("auto", "min", "max"))
        self.monitor, self.patience, self.verbose = monitor, patience, verbose
        self.min_delta, self.baseline = abs(min_delta), baseline
        rises = any(word in monitor for word in _RISING) if mode == "auto" else mode == "max"
        self._sign = 1 if rises else -1
        self._start()

    def _start(self) -> None:
        self.best_value = -self._sign * math.inf if self.baseline is None else self.baseline
        self.wait = 0

    def on_train_begin(self, logs: Any = None) -> None:
        require_choice("monitor", self.monitor, self.params["metrics"])
        self._start()

    def _observe(self, logs: Logs) -> bool:
        """Whether the value is the best so far."""
        value = as_list(logs[self.monitor])[0]
        is_best = self._sign * (value - self.best_value) > self.min_delta
        self.best_value, self.wait = (value, 0) if is_best else (self.best_value, self.wait + 1)
        return is_best

    def _is_out_of_patience(self) -> bool:
        return self.wait >= max(self.patience, 1)

    def _tell(self, consequence: str) -> None:
        if self.verbose and not get_rank():
            print(f"{self.monitor} has not got better than {self.best_value:.4g}: {consequence}")


class EarlyStopping(PlateauWatcher):
    """Ends `fit` after `patience` evaluations that bring no gain over the best or the `baseline`.

    With `save_best_model`, it saves `best_model` in the `save_dir` of `fit`.
    """

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta, baseline)
        self.save_best_model = save_best_model

    def on_eval_end(self, logs: Any = None) -> None:
        if self._observe(logs) and self.save_best_model and self.params["save_dir"]:
            self.model.save(os.path.join(self.params["save_dir"], "best_model"))
        if self._is_out_of_patience():
            self.model.stop_training = True
            self._tell("training stops")


class ReduceLROnPlateau(PlateauWatcher):
    """Multiplies the rate by `factor` after `patience` evaluations that bring no gain.

    It counts again from the `cooldown`th evaluation after that.
    """

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        if not 0 <= factor < 1:
            raise ValueError(f"factor must be at least 0 and below 1, but is {factor}")
        super().__init__(monitor, mode, patience, verbose, min_delta)
        self.factor, self.cooldown, self.min_lr = factor, cooldown, min_lr

    def _start(self) -> None:
        super()._start()
        self._cooling = 0

    def on_train_begin(self, logs: Any = None) -> None:
        if isinstance(self.model._optimizer._learning_rate, LRScheduler):
            raise TypeError("ReduceLROnPlateau needs an optimizer whose rate is a plain number")
        super().on_train_begin(logs)

    def on_eval_end(self, logs: Any = None) -> None:
        self._observe(logs)
        self._cooling = max(self._cooling - 1, 0)
        if self._cooling:
            self.wait = 0
        optimizer = self.model._optimizer
        if self._is_out_of_patience() and optimizer.get_lr() > self.min_lr:
            optimizer.set_lr(max(optimizer.get_lr() * self.factor, self.min_lr))
            self._tell(f"the rate is now {optimizer.get_lr():.4g}")
            self.wait, self._cooling = 0, self.cooldown
