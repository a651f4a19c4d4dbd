"""Tells each callback of a run about each event."""

import warnings
from typing import Any

from irgrad.callbacks.plateaus import PlateauWatcher
from irgrad.callbacks.progress import ProgBarLogger
from irgrad.callbacks.routine import LRScheduler, ModelCheckpoint
from irgrad.frontend.arguments import as_list


class Broadcast:
    """The user's callbacks, with the usual ones in the place of those that they leave out."""

    def __init__(
        self, given: Any, verbose: int, log_freq: int = 2, save_freq: int = 1, save_dir: Any = None
    ) -> None:
        self._callbacks, self._params = as_list(given), {"verbose": verbose, "save_dir": save_dir}
        if not self._has(ProgBarLogger):
            self._callbacks.insert(0, ProgBarLogger(log_freq, verbose))
        # A checkpoint comes last, so that it holds the rate with which training goes on.
        for usual in LRScheduler(), ModelCheckpoint(save_freq, save_dir):
            if not self._has(type(usual)):
                self._callbacks.append(usual)

    def _has(self, kind: type) -> bool:
        return any(isinstance(callback, kind) for callback in self._callbacks)

    def attach(
        self,
        model: Any,
        epochs: int | None,
        steps: int | None,
        metrics: list[str],
        evaluates: bool = True,
    ) -> None:
        if self._has(PlateauWatcher) and not evaluates:
            warnings.warn("without eval_data, no callback can see a plateau", stacklevel=3)
        self.call("set_model", model)
        self.call(
            "set_params", self._params | {"epochs": epochs, "steps": steps, "metrics": metrics}
        )

    def call(self, event: str, *arguments: Any) -> None:
        for callback in self._callbacks:
            getattr(callback, event)(*arguments)
