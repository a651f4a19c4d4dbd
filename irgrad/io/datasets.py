"""The two kinds of data set, and those that are made of others."""

import math
import operator
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from irgrad.frontend.arguments import reject
from irgrad.frontend.generator import process_generator
from irgrad.frontend.tensor import Tensor
from irgrad.io.batches import adopt, array_in

T = TypeVar("T")


class Dataset(Generic[T]):
    """Samples that are looked up by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    if TYPE_CHECKING:

        def __len__(self) -> int: ...


class IterableDataset(Dataset[T]):
    """Samples that come as a stream. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


def require_indexed(dataset: Any) -> None:
    if isinstance(dataset, IterableDataset):
        raise TypeError(f"this needs samples by index, but {type(dataset).__name__} is a stream")


def _indexed(datasets: Iterable[Any]) -> list[Any]:
    if not (found := list(datasets)):
        raise ValueError("this needs at least one data set")
    for dataset in found:
        require_indexed(dataset)
    return found


def _require_one_length(what: str, parts: Sequence[Any]) -> None:
    if len(set(lengths := list(map(len, parts)))) != 1:
        raise ValueError(f"the {what} must be of one length, but have the lengths {lengths}")


class TensorDataset(Dataset[tuple]):
    """Sample `i` is row `i` of each of some tensors or arrays."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        _require_one_length("tensors", tensors)
        # A sample is read on the host, where workers can reach it too.
        self.tensors = [x.cpu() if isinstance(x, Tensor) else x for x in tensors]

    def __getitem__(self, idx: Any) -> tuple:
        return tuple([_row(each, idx) for each in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])

    def stacked(self, indices: Sequence[int]) -> list[np.ndarray]:
        """What collating those samples would give."""
        rows = np.asarray(indices)
        return [np.asarray(array_in(each)).take(rows, axis=0) for each in self.tensors]


def _row(rows: Any, index: Any) -> Any:
    """A row that needs no gradient is copied out at once, which is quicker than tracing a call."""
    if isinstance(rows, Tensor) and rows.stop_gradient and isinstance(index, int | np.integer):
        return adopt(np.array(array_in(rows)[index]))
    return rows[index]


class ComposeDataset(Dataset[tuple]):
    """Sample `i` has the fields of sample `i` of each data set."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets = _indexed(datasets)
        _require_one_length("data sets", self.datasets)

    def __getitem__(self, idx: Any) -> tuple:
        samples = (dataset[idx] for dataset in self.datasets)
        return tuple(chain(*(x if isinstance(x, list | tuple) else [x] for x in samples)))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ConcatDataset(Dataset[T]):
    """The samples of several data sets, end to end."""

    def __init__(self, datasets: Iterable[Dataset[T]]) -> None:
        self.datasets = _indexed(datasets)
        self.cumulative_sizes = list(accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: Any) -> T:
        if not -len(self) <= (index := operator.index(idx)) < len(self):
            raise IndexError(f"there is no sample {index} among {len(self)}")
        index %= len(self)
        part = bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[T]):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[IterableDataset[T]]) -> None:
        self.datasets = list(datasets)
        if not all(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise TypeError("ChainDataset joins IterableDatasets: use ConcatDataset for others")

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self.datasets)


class Subset(Dataset[T]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[T], indices: Sequence[int]) -> None:
        require_indexed(dataset)
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: Any) -> T:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def seeded_permutation(count: int) -> list[int]:
    """A random order that `irgrad.seed` repeats."""
    state = process_generator.reserve_draws(1).view(np.uint64)
    return np.random.default_rng(state).permutation(count).tolist()


def random_split(
    dataset: Dataset[T], lengths: Sequence[float], generator: Any = None
) -> list[Subset[T]]:
    """Random disjoint subsets. `lengths` are counts, or else fractions that add up to 1."""
    reject(generator=generator)
    total, counts = len(dataset), list(lengths)
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * share) for share in lengths]
        left_over = total - sum(counts)
        counts = [count + (at < left_over) for at, count in enumerate(counts)]
    if sum(counts) != total or min(counts) < 0:
        raise ValueError(f"cannot split {total} samples into parts of {list(lengths)}")
    order = seeded_permutation(total)
    bounds = accumulate(map(operator.index, counts), initial=0)  # type: ignore[arg-type]
    return [Subset(dataset, order[start:end]) for start, end in pairwise(bounds)]
