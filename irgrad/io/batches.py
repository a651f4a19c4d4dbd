"""Joins samples into a batch, and makes tensors of its arrays."""

import threading
from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from irgrad.dialects.specs import ELEMENT_TYPES
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.trace import admit
from irgrad.frontend.tensor import Tensor
from irgrad_runtime.pool import count_threads

Stack = Callable[[Sequence[Any]], Any]

_BYTES_PER_THREAD = 1 << 22
_MAX_THREADS = 8
_MIN_THREADED_ROW = 1 << 16
"""With shorter copies, the threads would mostly wait for the GIL."""


def array_in(item: Any) -> Any:
    """A tensor's own array, which must not be changed. Anything else stays as it is."""
    return item._array() if isinstance(item, Tensor) else item


def adopt(item: Any) -> Any:
    """A tensor that takes over an array which nothing else holds. Anything else stays as it is."""
    if not isinstance(item, np.ndarray) or item.dtype not in ELEMENT_TYPES:
        return item
    return tensor_of(admit(item if item.flags.carray else item.copy()))


def map_fields(change: Callable[[Any], Any], batch: Any) -> Any:
    """A copy of `batch` with `change` of each field. Tuples become lists."""
    if isinstance(batch, list | tuple):
        return [map_fields(change, field) for field in batch]
    if isinstance(batch, Mapping):
        return {key: map_fields(change, field) for key, field in batch.items()}
    return change(batch)


def are_alike(items: Sequence[Any], least_bytes: float) -> bool:
    """Whether they are plain arrays of one shape and dtype, each of at least that size."""
    first = items[0]
    if type(first) is not np.ndarray or first.nbytes < least_bytes or first.dtype.hasobject:
        return False
    kind = np.ndarray, first.shape, first.dtype
    return all((type(x), np.shape(x), getattr(x, "dtype", None)) == kind for x in items)


def _stacked_by_threads(items: Sequence[np.ndarray]) -> np.ndarray:
    """The threads last only for this call, so that none is there at a fork."""
    batch = np.empty((len(items), *items[0].shape), items[0].dtype)
    rows = enumerate(items)

    def copy_rows() -> None:
        for at, item in rows:
            batch[at] = item

    count = min(count_threads(), batch.nbytes // _BYTES_PER_THREAD, _MAX_THREADS)
    helpers = [threading.Thread(target=copy_rows) for _ in range(count - 1)]
    for helper in helpers:
        helper.start()
    copy_rows()
    for helper in helpers:
        helper.join()
    return batch


def stacked(items: Sequence[Any]) -> np.ndarray:
    if are_alike(items, max(2 * _BYTES_PER_THREAD / len(items), _MIN_THREADED_ROW)):
        return _stacked_by_threads(items)
    try:
        return np.array(items)
    except ValueError:
        shapes = list(dict.fromkeys(map(np.shape, items)))
        raise ValueError(
            f"the samples of a batch must have one shape, but have {shapes[:4]}: "
            "pad or crop them, in the data set or in a collate_fn"
        ) from None


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stacks each field of the samples into a new array. Strings come as a list."""
    return collated(batch, stacked)


def collated(batch: Sequence[Any], stack: Stack) -> Any:
    first = batch[0]
    if isinstance(first, np.ndarray | np.generic | Number) and not isinstance(first, str | bytes):
        return stack(batch)
    if isinstance(first, Tensor):
        return stack(list(map(array_in, batch)))
    if isinstance(first, str | bytes):
        return list(batch)
    if not isinstance(first, Mapping | Sequence):
        raise TypeError(
            f"cannot make a batch of {type(first).__name__}: turn it into an array or a tensor, "
            "as vision.transforms.ToTensor does for an image, or give a collate_fn"
        )
    if len(counts := set(map(len, batch))) > 1:
        raise ValueError(f"the samples of a batch differ in their number of fields: {counts}")
    if isinstance(first, Mapping):
        return {key: collated([sample[key] for sample in batch], stack) for key in first}
    return [collated(field, stack) for field in zip(*batch, strict=True)]
