"""The orders in which samples are read."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np

from irgrad.distributed.environment import get_rank, get_world_size
from irgrad.frontend.arguments import require_choice, require_count
from irgrad.io.datasets import require_indexed, seeded_permutation
from irgrad.reader import batched

T = TypeVar("T")


class Sampler(Generic[T]):
    """A subclass defines `__iter__`, which gives the indices of one epoch, and `__len__`."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequenceSampler(Sampler[int]):
    """Each index, in order."""

    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, by default as many as there are, or those from `generator`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        if num_samples is not None:
            require_count(num_samples=num_samples)
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator
        if not replacement and self.num_samples > len(data_source):
            raise ValueError(
                f"cannot draw {num_samples} of {len(data_source)} samples without replacement"
            )

    @property
    def num_samples(self) -> int:
        return self._num_samples or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return islice(self.generator, len(self))
        return iter(np.random.choice(len(self.data_source), len(self), self.replacement).tolist())

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, with chances in proportion to `weights`, or to each of its rows."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        require_count(num_samples=num_samples)
        self.weights, self.num_samples, self.replacement = weights, num_samples, replacement
        self._chances()

    def _chances(self) -> np.ndarray:
        rows = np.atleast_2d(np.asarray(self.weights, np.float64))
        if rows.ndim > 2 or not (np.isfinite(rows) & (rows >= 0)).all():
            raise ValueError("weights must be a vector or a matrix of finite numbers, 0 or more")
        needed = 1 if self.replacement else self.num_samples
        if (found := (rows > 0).sum(axis=1).min()) < needed:
            raise ValueError(f"this needs at least {needed} positive weights, but gets {found}")
        return rows / rows.sum(axis=1, keepdims=True)

    def __iter__(self) -> Iterator[int]:
        for row in self._chances():
            yield from np.random.choice(len(row), self.num_samples, self.replacement, row).tolist()

    def __len__(self) -> int:
        return self.num_samples * len(np.atleast_2d(self.weights))


class SubsetRandomSampler(Sampler[int]):
    """Each of `indices` once, in a random order."""

    def __init__(self, indices: Sequence[int]) -> None:
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[at] for at in seeded_permutation(len(self)))

    def __len__(self) -> int:
        return len(self.indices)


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices, of a data set or from a sampler."""

    def __init__(
        self,
        dataset: Any = None,
        sampler: Iterable[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        require_count(batch_size=batch_size)
        require_indexed(dataset)
        if (dataset is None) == (sampler is None) or (shuffle and dataset is None):
            raise ValueError("give either a dataset, which may be shuffled, or a sampler")
        if sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        self.sampler: Any = sampler
        self.shuffle, self.batch_size, self.drop_last = shuffle, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)


def count_batches(samples: int, batch_size: int, drop_last: bool) -> int:
    whole, rest = divmod(samples, batch_size)
    return whole + (rest > 0 and not drop_last)


class DistributedBatchSampler(BatchSampler):
    """The batches of one of `num_replicas` processes. The order depends only on the epoch.

    The first samples are repeated at the end, so that all the processes have as many.
    `num_replicas` and `rank` are by default those of this process's job.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        super().__init__(dataset, batch_size=batch_size, drop_last=drop_last)
        self.dataset, self.shuffle, self.epoch = dataset, shuffle, 0
        self.nranks = get_world_size() if num_replicas is None else num_replicas
        self.local_rank = get_rank() if rank is None else rank
        require_count(num_replicas=self.nranks)
        require_choice("rank", self.local_rank, range(self.nranks))

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next order. Otherwise each shuffled pass counts as one epoch."""
        self.epoch = epoch

    @property
    def num_samples(self) -> int:
        return -(-len(self.dataset) // self.nranks)

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.num_samples * self.nranks)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        for joined in batched(order.tolist(), self.batch_size * self.nranks, self.drop_last):
            share = len(joined) // self.nranks
            yield joined[self.local_rank * share :][:share]

    def __len__(self) -> int:
        return count_batches(self.num_samples, self.batch_size, self.drop_last)
