"""Reads one batch at a time from a data set, in the main process or in a worker."""

from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import Any

import numpy as np

from irgrad.io.batches import Stack, array_in, collated, map_fields, stacked
from irgrad.io.datasets import IterableDataset, TensorDataset
from irgrad.reader import batched


class Signal(Enum):
    RESTART = "a task that begins a new epoch"
    END = "a batch that says that the stream is over"


def _own_copy(field: Any) -> Any:
    field = array_in(field)
    return np.array(field, order="C") if isinstance(field, np.ndarray) else field


class Fetcher:
    """A task is a list of indices, or one index if not `is_batched`. A stream ignores its task.

    A batch holds arrays in the place of tensors, and nothing else holds those arrays.
    """

    def __init__(
        self,
        dataset: Any,
        collate_fn: Callable[[Any], Any] | None,
        is_batched: bool,
        batch_size: int | None = None,
        drop_last: bool = False,
    ) -> None:
        self.dataset, self.collate_fn, self.is_batched = dataset, collate_fn, is_batched
        self.batch_size, self.drop_last = batch_size, drop_last
        self._stream: Iterator[Any] | None = None

    def restart(self) -> None:
        self._stream = None

    def fetch(self, task: Any, stack: Stack = stacked) -> Any:
        dataset = self.dataset
        if isinstance(dataset, IterableDataset):
            samples = self._next_of(dataset)
            return samples if samples is Signal.END else self._collated(samples, stack)
        if not self.is_batched:
            return self._collated(dataset[task], stack)
        if type(dataset) is TensorDataset and self.collate_fn is None:
            return dataset.stacked(task)
        return self._collated([dataset[index] for index in task], stack)

    def _next_of(self, samples: Iterable[Any]) -> Any:
        if self._stream is None:
            size = self.batch_size
            self._stream = iter(samples) if size is None else batched(samples, size, self.drop_last)
        return next(self._stream, Signal.END)

    def _collated(self, samples: Any, stack: Stack) -> Any:
        if self.collate_fn is not None:
            samples = self.collate_fn(samples)
        elif self.is_batched:
            return collated(samples, stack)
        return map_fields(_own_copy, samples)
