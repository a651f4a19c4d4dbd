"""Shows how far a run has come."""

import sys
import time
from typing import Any

from irgrad.callbacks.base import Callback, Logs
from irgrad.distributed import get_rank
from irgrad.frontend.arguments import as_list, require_choice, require_count


class _Lines:
    """Prints a line for every `every`th step of one pass over the data, and for the last."""

    def __init__(self, title: str, steps: int | None, names: list[str], every: int) -> None:
        self.steps, self.names, self.every = steps, names, every
        self.done, self.start = 0, time.perf_counter()
        self._begin(title)

    def _begin(self, title: str) -> None:
        print(title, flush=True)

    def _values(self, logs: Logs) -> list[str]:
        return [
            f"{name}: {' '.join(f'{x:.4g}' for x in as_list(logs[name]))}" for name in self.names
        ]

    def _show(self, logs: Logs) -> None:
        place = f"step {self.done}/{self.steps}" if self.steps else f"step {self.done}"
        pace = f"{1e3 * (time.perf_counter() - self.start) / self.done:,.1f} ms/step"
        print(" - ".join([place, *self._values(logs), pace]), flush=True)

    def advance(self, logs: Logs) -> None:
        self.done += 1
        if self.done % self.every == 0:
            self._show(logs)

    def finish(self, logs: Logs) -> None:
        if self.done % self.every:
            self._show(logs)


class _Bar(_Lines):
    def _begin(self, title: str) -> None:
        from tqdm import tqdm

        self._bar = tqdm(desc=title, total=self.steps, unit="step", file=sys.stdout)

    def _show(self, logs: Logs) -> None:
        self._bar.set_postfix_str(", ".join(self._values(logs)), refresh=False)
        self._bar.update(self.done - self._bar.n)

    def finish(self, logs: Logs) -> None:
        super().finish(logs)
        self._bar.close()


class ProgBarLogger(Callback):
    """Reports every `log_freq` steps: with `verbose=1` in a bar, with 2 in lines, with 0 not."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        require_count(log_freq=log_freq)
        require_choice("verbose", verbose, (0, 1, 2))
        self.log_freq, self.verbose = log_freq, verbose
        self._display: _Lines | None = None

    def _begin(self, title: str, steps: int | None) -> None:
        if self.verbose and not get_rank():
            kind = _Bar if self.verbose == 1 else _Lines
            self._display = kind(title, steps, self.params["metrics"], self.log_freq)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._begin(f"Epoch {epoch + 1}/{self.params['epochs']}", self.params["steps"])

    def on_eval_begin(self, logs: Any = None) -> None:
        self._begin("Evaluating", logs["steps"])

    def on_predict_begin(self, logs: Any = None) -> None:
        self._begin("Predicting", logs["steps"])

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        if self._display is not None:
            self._display.advance(logs)

    def _finish(self, logs: Any = None) -> None:
        if self._display is not None:
            self._display.finish(logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._finish(logs)

    on_eval_batch_end = on_predict_batch_end = on_train_batch_end
    on_eval_end = on_predict_end = _finish
