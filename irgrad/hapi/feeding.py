"""Turns the data that `Model` is given into batches, and their fields into arguments."""

import inspect
from collections.abc import Iterable
from typing import Any

from irgrad.distributed.parallel import DataParallel
from irgrad.frontend.arguments import as_list, require_count
from irgrad.frontend.tensor import Tensor
from irgrad.io import DataLoader, Dataset, DistributedBatchSampler, IterableDataset
from irgrad.nn.layer import Layer, require_instance
from irgrad.tensor.creation import to_tensor


def argument_names(network: Layer) -> list[str]:
    network = network._layers if isinstance(network, DataParallel) else network
    parameters = inspect.signature(network.forward).parameters.values()
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def as_tensors(items: Any) -> list[Tensor]:
    return [item if isinstance(item, Tensor) else to_tensor(item) for item in as_list(items)]


def batches_of(
    data: Any,
    batch_size: int,
    workers: int,
    shuffle: bool = False,
    drop_last: bool = False,
    is_shared_out: bool = False,
) -> Iterable[Any]:
    if isinstance(data, IterableDataset):
        return DataLoader(data, batch_size=batch_size, drop_last=drop_last, num_workers=workers)
    if isinstance(data, Dataset):
        ranks, rank = (None, None) if is_shared_out else (1, 0)
        sampler = DistributedBatchSampler(data, batch_size, ranks, rank, shuffle, drop_last)
        return DataLoader(data, batch_sampler=sampler, num_workers=workers)
    require_instance(data, Iterable, "Dataset or an iterable of batches")
    return data


def count_steps(batches: Any, limit: int | None) -> int | None:
    """None for a stream of unknown length."""
    if limit is not None:
        require_count(num_iters=limit)
    try:
        return min(len(batches), limit or len(batches))
    except TypeError:
        return None
