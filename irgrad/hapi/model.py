"""`Model`, which trains, evaluates and runs a network."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from irgrad import distributed, jit
from irgrad.callbacks.base import Logs
from irgrad.callbacks.broadcast import Broadcast
from irgrad.distributed.parallel import replicate
from irgrad.frontend.arguments import as_list, require_callable, require_count
from irgrad.frontend.mode import in_dynamic_mode, no_grad
from irgrad.frontend.nests import leaves
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.hapi import checkpoints, precision
from irgrad.hapi.feeding import argument_names, as_tensors, batches_of, count_steps
from irgrad.hapi.summaries import summary
from irgrad.io.files import PathLike
from irgrad.metric import Metric
from irgrad.nn.layer import Layer, require_instance
from irgrad.static.input_spec import InputSpec


class Model:
    """`inputs` and `labels` are `InputSpec`s, and tell which fields of a batch are which.

    Without them, the first fields are the arguments of `network.forward`, and the rest are labels.
    """

    def __init__(self, network: Layer, inputs: Any = None, labels: Any = None) -> None:
        require_instance(network, Layer, "Layer")
        if not in_dynamic_mode():
            raise RuntimeError("Model needs eager mode, in which its steps are compiled too")
        self.network, self.mode, self.stop_training = network, "train", False
        if isinstance(inputs, dict):
            inputs = [inputs[name] for name in argument_names(network)]
        self._inputs, self._labels = as_list(inputs), as_list(labels)
        for spec in (*self._inputs, *self._labels):
            require_instance(spec, InputSpec, "static.InputSpec")
        self._last_specs: list[Any] = []
        self.prepare()

    def prepare(
        self,
        optimizer: Any = None,
        loss: Callable[..., Any] | None = None,
        metrics: Any = None,
        amp_configs: Any = None,
    ) -> None:
        """`loss` and each metric's `compute` get the outputs of the network and then the labels.

        `amp_configs` is a level of mixed precision, or a dict of options for it.
        """
        require_callable(optional=True, loss=loss)
        for metric in as_list(metrics):
            require_instance(metric, Metric, "metric.Metric")
        self._casting, self._scaler = precision.set_up(amp_configs, self.network, optimizer)
        self._optimizer, self._loss, self._metrics = optimizer, loss, as_list(metrics)

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """Those of the network."""
        return self.network.parameters(include_sublayers)

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """`irgrad.summary` of the network, by default for the model's `inputs`."""
        return summary(self.network, input_size or self._inputs or None, dtype)

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """One step. It gives the losses, or `(losses, metrics)` if there are metrics.

        Without `update` the gradients only add up, until a step that has it.
        """
        if self._optimizer is None or self._loss is None:
            raise RuntimeError("training needs prepare(optimizer, loss) first")
        if distributed.get_world_size() > 1 and not any(x._replicas for x in self.parameters()):
            replicate(self.network.state_dict(), distributed.init_parallel_env())
        values = self._forward("train", inputs) + as_tensors(labels)
        losses = as_list(self._loss(*values))
        self._scaler.scale(sum(losses[1:], losses[0])).backward()
        if update:
            self._update()
        return self._results(losses, values)

    @no_grad
    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """The losses, the metrics, or `(losses, metrics)`, as the model has them."""
        values = self._forward("eval", inputs) + as_tensors(labels)
        return self._results([] if self._loss is None else as_list(self._loss(*values)), values)

    @no_grad
    def predict_batch(self, inputs: Any) -> list[np.ndarray]:
        """The outputs of the network."""
        return [output.numpy() for output in leaves(self._forward("test", inputs))]

    def _forward(self, mode: str, inputs: Any) -> list[Any]:
        self.mode = mode
        if mode == "train":
            self.network.train()
        else:
            self.network.eval()
        tensors = as_tensors(inputs)
        self._last_specs = [each.spec for each in tensors]
        if self._casting is None:
            return as_list(self.network(*tensors))
        with self._casting:
            return list(map(precision.in_float32, as_list(self.network(*tensors))))

    def _update(self) -> None:
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self.network.clear_gradients()
        self._optimizer.clear_grad()  # it may also train the parameters of the loss

    def _results(self, losses: list[Tensor], values: list[Any]) -> Any:
        """Nothing is read before all is recorded, so that a step runs as one compiled trace."""
        with no_grad():
            computed = [as_list(metric.compute(*values)) for metric in self._metrics]
        values.clear()  # what nothing holds need not be stored
        numbers = [loss.numpy() for loss in losses]
        measures = [
            metric.update(*map(np.asarray, arguments))
            for metric, arguments in zip(self._metrics, computed, strict=True)
        ]
        return (numbers, measures) if numbers and measures else numbers or measures

    def fit(
        self,
        train_data: Any = None,
        eval_data: Any = None,
        batch_size: int | tuple[int, int] = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: PathLike | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Any = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Trains on a `Dataset`, or on batches, for `epochs` or else for `num_iters` steps.

        `batch_size` may be a pair, for training and for evaluation.
        """
        require_count(least=0, epochs=epochs)
        require_count(eval_freq=eval_freq, accumulate_grad_batches=accumulate_grad_batches)
        sizes = batch_size if isinstance(batch_size, list | tuple) else (batch_size, batch_size)
        batches = batches_of(
            train_data, sizes[0], num_workers, shuffle, drop_last, is_shared_out=True
        )
        if eval_data is not None:
            eval_data = batches_of(eval_data, sizes[1], num_workers)
        steps, left = count_steps(batches, num_iters), num_iters
        if num_iters is not None and steps:
            epochs = math.ceil(num_iters / steps)

        hooks = Broadcast(callbacks, verbose, log_freq, save_freq, save_dir)
        hooks.attach(self, epochs, steps, self._log_names(), evaluates=eval_data is not None)
        self.stop_training = False
        logs: Logs = {}
        hooks.call("on_train_begin", logs)
        for epoch in range(epochs):
            hooks.call("on_epoch_begin", epoch, {})
            logs = self._train_epoch(batches, left, accumulate_grad_batches, hooks)
            hooks.call("on_epoch_end", epoch, logs)
            if eval_data is not None and epoch % eval_freq == 0:
                hooks.call("on_eval_end", _of_first_rank(self._evaluate(eval_data, None, hooks)))
            left = left and left - logs["step"] - 1
            if self.stop_training or left == 0:
                break
        hooks.call("on_train_end", logs)
        if distributed.get_world_size() > 1:
            distributed.barrier()  # any rank may now load what the first has saved

    def _train_epoch(
        self, batches: Iterable[Any], limit: int | None, group: int, hooks: Broadcast
    ) -> Logs:
        logs: Logs = {}
        steps, is_updated = count_steps(batches, limit), True
        for step, inputs, labels in self._steps("train", batches, limit, logs, hooks):
            is_updated = (step + 1) % group == 0 or step + 1 == steps
            self._log(logs, self.train_batch(inputs, labels, is_updated))
        if not is_updated:  # a stream has ended within a group
            self._update()
        return logs

    def evaluate(
        self,
        eval_data: Any,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Any = None,
        num_iters: int | None = None,
    ) -> Logs:
        """Each metric over all the data, by name, and as `loss` the losses of the last batch."""
        hooks = Broadcast(callbacks, verbose, log_freq)
        hooks.attach(self, None, None, self._log_names())
        logs = self._evaluate(batches_of(eval_data, batch_size, num_workers), num_iters, hooks)
        hooks.call("on_eval_end", logs)
        return {name: logs[name] for name in self._log_names()}

    def _evaluate(self, batches: Iterable[Any], limit: int | None, hooks: Broadcast) -> Logs:
        logs: Logs = {}
        steps = count_steps(batches, limit)
        hooks.call("on_eval_begin", {"steps": steps, "metrics": self._log_names()})
        for _, inputs, labels in self._steps("eval", batches, limit, logs, hooks):
            self._log(logs, self.eval_batch(inputs, labels))
        return logs

    def predict(
        self,
        test_data: Any,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Any = None,
    ) -> list[Any]:
        """For each output, its array for each batch, or with `stack_outputs` those end to end."""
        batches = batches_of(test_data, batch_size, num_workers)
        hooks = Broadcast(callbacks, verbose)
        hooks.attach(self, None, None, [])
        logs: Logs = {}
        hooks.call("on_predict_begin", {"steps": count_steps(batches, None)})
        by_batch = []
        for _, inputs, _ in self._steps("predict", batches, None, logs, hooks):
            by_batch.append(self.predict_batch(inputs))
        outputs = list(zip(*by_batch, strict=True))
        hooks.call("on_predict_end", logs)
        if stack_outputs:
            return [np.concatenate(list(map(np.atleast_1d, each))) for each in outputs]
        return outputs

    def _steps(
        self, mode: str, batches: Iterable[Any], limit: int | None, logs: Logs, hooks: Broadcast
    ) -> Iterator[tuple[int, list[Any], list[Any]]]:
        """The number, the inputs and the labels of each step, between its two callbacks."""
        count = len(self._inputs or argument_names(self.network)) or 1
        if self._labels and not self._inputs and mode != "predict":
            count = -len(self._labels)
        self._reset_metrics()
        for step, fields in enumerate(map(leaves, islice(batches, limit))):
            hooks.call(f"on_{mode}_batch_begin", step, logs)
            yield step, fields[:count], fields[count:]
            logs.update(step=step, batch_size=(*np.shape(fields[0]), 1)[0])
            hooks.call(f"on_{mode}_batch_end", step, logs)
        if "step" not in logs:
            raise ValueError("the data gives no batch: it is empty, or an iterator that is used up")
        self._reset_metrics()

    def _reset_metrics(self) -> None:
        for metric in self._metrics:
            metric.reset()

    def _log_names(self) -> list[str]:
        names = [name for metric in self._metrics for name in as_list(metric.name())]
        return names if self._loss is None else ["loss", *names]

    def _log(self, logs: Logs, results: Any) -> None:
        if self._loss is not None:
            losses = results[0] if self._metrics else results
            logs["loss"] = [float(np.mean(loss, dtype=float)) for loss in losses]
        for metric in self._metrics:
            logs.update(zip(as_list(metric.name()), as_list(metric.accumulate()), strict=True))

    def save(self, path: PathLike, training: bool = True) -> None:
        """Writes `path.pdparams` and `path.pdopt`, or without `training` what `jit.load` reads.

        In a job of several processes, only the first writes.
        """
        if distributed.get_rank():
            return
        if training:
            checkpoints.write(path, self.network, self._optimizer, self._scaler)
            return
        seen = [InputSpec([None, *x.shape[1:]][: x.rank], x.dtype) for x in self._last_specs]
        if not (specs := self._inputs or seen):
            raise RuntimeError("to save for inference, give Model its inputs, or run a batch first")
        jit.save(self.network, path, specs)

    def load(
        self, path: PathLike, skip_mismatch: bool = False, reset_optimizer: bool = False
    ) -> None:
        """Restores what `save` wrote, all or none.

        With `skip_mismatch`, a tensor that is missing or has another shape keeps its value, and
        then the optimizer is not restored.
        """
        optimizer = None if reset_optimizer else self._optimizer
        checkpoints.restore(path, self.network, optimizer, self._scaler, skip_mismatch)


def _of_first_rank(logs: Logs) -> Logs:
    """Running statistics differ between ranks, and yet all must stop or change the rate at once."""
    shared = [logs]
    if distributed.get_world_size() > 1:
        distributed.broadcast_object_list(shared, 0)
    return shared[0]
