"""The base class of callbacks."""

from typing import Any

Logs = dict[str, Any]


class Callback:
    """A subclass overrides the events that it needs.

    After a batch, `logs` has its `step`, `batch_size` and `loss`, and each metric so far.
    """

    model: Any = None
    params: Logs

    def set_model(self, model: Any) -> None:
        """Keeps the `Model` that runs, as `model`."""
        self.model = model

    def set_params(self, params: Logs) -> None:
        """Keeps the run's `epochs`, `steps`, `verbose`, `metrics` and `save_dir`, as `params`."""
        self.params = params

    def on_train_begin(self, logs: Any = None) -> None:
        """`fit` starts."""

    def on_train_end(self, logs: Any = None) -> None:
        """`fit` is done."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """An epoch of training starts."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """An epoch is done, and its evaluation comes next."""

    def on_train_batch_begin(self, step: int, logs: Any = None) -> None:
        """A step of training starts."""

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        """A step of training is done."""

    def on_eval_begin(self, logs: Any = None) -> None:
        """An evaluation starts. `logs` has its `steps` and the names of its `metrics`."""

    def on_eval_end(self, logs: Any = None) -> None:
        """An evaluation is done."""

    def on_eval_batch_begin(self, step: int, logs: Any = None) -> None:
        """A batch is about to be evaluated."""

    def on_eval_batch_end(self, step: int, logs: Any = None) -> None:
        """A batch has been evaluated."""

    def on_predict_begin(self, logs: Any = None) -> None:
        """`predict` starts. `logs` has its `steps`."""

    def on_predict_end(self, logs: Any = None) -> None:
        """`predict` is done."""

    def on_predict_batch_begin(self, step: int, logs: Any = None) -> None:
        """The outputs for a batch are about to be computed."""

    def on_predict_batch_end(self, step: int, logs: Any = None) -> None:
        """The outputs for a batch have been computed."""
