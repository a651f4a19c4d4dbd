"""The callbacks that every `fit` has: one steps the rate, and one saves."""

import os
from typing import Any

from irgrad.callbacks.base import Callback
from irgrad.frontend.arguments import require_count
from irgrad.optimizer import lr


class LRScheduler(Callback):
    """Steps the optimizer's schedule, if it has one, after each batch or else each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        if by_step and by_epoch:
            raise ValueError("by_epoch=True needs by_step=False")
        self.by_step, self.by_epoch = by_step, by_epoch

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        if self.by_step:
            self._step()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.by_epoch:
            self._step()

    def _step(self) -> None:
        schedule = self.model._optimizer._learning_rate
        if isinstance(schedule, lr.ReduceOnPlateau):
            raise TypeError("to lower the rate on a plateau, use callbacks.ReduceLROnPlateau")
        if isinstance(schedule, lr.LRScheduler):
            schedule.step()


class ModelCheckpoint(Callback):
    """Saves the model in `save_dir`, under the number of every `save_freq`th epoch and `final`."""

    def __init__(self, save_freq: int = 1, save_dir: Any = None) -> None:
        require_count(save_freq=save_freq)
        self.save_freq, self.save_dir = save_freq, save_dir

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.save_dir and epoch % self.save_freq == 0:
            self.model.save(os.path.join(self.save_dir, str(epoch)))

    def on_train_end(self, logs: Any = None) -> None:
        if self.save_dir:
            self.model.save(os.path.join(self.save_dir, "final"))
