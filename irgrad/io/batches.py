"""Joins samples into a batch, and makes tensors of its arrays."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from irgrad.dialects.specs import ELEMENT_TYPES
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.trace import admit
from irgrad.frontend.tensor import Tensor

Stack = Callable[[Sequence[Any]], Any]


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
    if isinstance(batch, dict):
        return {key: map_fields(change, field) for key, field in batch.items()}
    return change(batch)


def stacked(items: Sequence[Any]) -> np.ndarray:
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
