"""`DataLoader`, which turns a data set into batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

from irgrad.frontend.arguments import require_callable, require_count
from irgrad.frontend.mode import process
from irgrad.frontend.tensor import Tensor
from irgrad.io.datasets import IterableDataset
from irgrad.io.delivery import Delivery
from irgrad.io.fetching import Fetcher, Signal
from irgrad.io.generator_loader import GeneratorLoader
from irgrad.io.samplers import BatchSampler, count_batches

if TYPE_CHECKING:
    from irgrad.io.crew import Crew


class DataLoader:
    """Iterating over it gives one epoch of batches, in the same order for any `num_workers`.

    With `batch_size=None` it gives single samples. Without workers a batch is read when it is
    asked for, so the options for buffers and workers change nothing.
    """

    from_generator = GeneratorLoader

    def __init__(
        self,
        dataset: Any,
        feed_list: Sequence[Tensor] | None = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        require_callable(optional=True, collate_fn=collate_fn, worker_init_fn=worker_init_fn)
        require_count(least=0, num_workers=num_workers)
        require_count(prefetch_factor=prefetch_factor, reader_buffer_size=reader_buffer_size)
        if batch_size is not None:
            require_count(batch_size=batch_size)
        if timeout < 0:
            raise ValueError(f"timeout must be 0 or more, but is {timeout}")
        self._is_stream = isinstance(dataset, IterableDataset)
        if self._is_stream:
            if shuffle or batch_sampler is not None:
                raise ValueError("an IterableDataset takes neither shuffle nor a batch_sampler")
        elif not hasattr(dataset, "__getitem__"):
            raise TypeError(f"expected a Dataset, but got {type(dataset).__name__}")
        elif batch_sampler is not None:
            if batch_size not in (1, None) or shuffle or drop_last:
                raise ValueError("a batch_sampler decides on batch_size, shuffle and drop_last")
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)

        self.dataset, self.batch_sampler, self.batch_size = dataset, batch_sampler, batch_size
        self.shuffle, self.drop_last, self.collate_fn = shuffle, drop_last, collate_fn
        self.num_workers, self.prefetch_factor, self.timeout = num_workers, prefetch_factor, timeout
        self.use_shared_memory, self.worker_init_fn = use_shared_memory, worker_init_fn
        self.persistent_workers = persistent_workers
        self._deliver = Delivery(feed_list, places, return_list)
        self._idle_crew: Crew | None = None

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        return count_batches(len(self.dataset), self.batch_size or 1, self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        return _Epoch(self, self._from_workers() if self.num_workers else self._from_here())

    __call__ = __iter__

    def _tasks(self) -> Iterable[Any]:
        if self._is_stream:
            return repeat(None)
        if self.batch_sampler is not None:
            return self.batch_sampler
        return BatchSampler(self.dataset, shuffle=self.shuffle).sampler

    def _fetcher(self) -> Fetcher:
        is_batched = self.batch_sampler is not None or self.batch_size is not None
        return Fetcher(self.dataset, self.collate_fn, is_batched, self.batch_size, self.drop_last)

    def _from_here(self) -> Iterator[Any]:
        fetcher = self._fetcher()
        for task in self._tasks():
            batch = _fetch_eagerly(fetcher, task) if process.is_static else fetcher.fetch(task)
            if batch is Signal.END:
                return
            yield self._deliver(batch)

    def _from_workers(self) -> Iterator[Any]:
        from irgrad.io.crew import Crew

        crew, self._idle_crew = self._idle_crew, None
        if crew is None or not crew.workers:
            crew = Crew(
                self._fetcher(),
                self.num_workers,
                self.prefetch_factor,
                bool(self.use_shared_memory),
                self.worker_init_fn,
            )
        is_sound = False
        try:
            yield from map(self._deliver, crew.batches(self._tasks(), self.timeout))
            is_sound = True
        except GeneratorExit:
            is_sound = True  # the epoch was left between two batches
            raise
        finally:
            if is_sound and self.persistent_workers and self._idle_crew is None:
                self._idle_crew = crew
            else:
                crew.close()


def _fetch_eagerly(fetcher: Fetcher, task: Any) -> Any:
    """A data set that makes tensors must not add them to the program being built."""
    process.is_static = False
    try:
        return fetcher.fetch(task)
    finally:
        process.is_static = True


class _Epoch:
    """An iterator that also tells how many batches the whole epoch has."""

    def __init__(self, loader: DataLoader, batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches

    def __iter__(self) -> _Epoch:
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)
