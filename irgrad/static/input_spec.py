"""`InputSpec`, which describes an input of a converted function."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irgrad.dialects.specs import TensorSpec
from irgrad.frontend.dtypes import declared_spec, to_dtype
from irgrad.frontend.tensor import Tensor


@dataclass(unsafe_hash=True)
class InputSpec:
    """A size of None or -1 is open. `stop_gradient` counts where there is no tensor to ask."""

    shape: Sequence[Any]
    dtype: Any = "float32"
    name: str | None = None
    stop_gradient: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.shape, list | tuple):
            raise TypeError(f"shape must be a list or a tuple, but is {self.shape!r}")
        self.shape = tuple(-1 if size is None else operator.index(size) for size in self.shape)
        if any(size < -1 for size in self.shape):
            raise ValueError(f"a size must be None, -1 or more, but the shape is {self.shape}")
        self.dtype = to_dtype(self.dtype)

    @property
    def spec(self) -> TensorSpec:
        return declared_spec(self.shape, self.dtype)

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> InputSpec:
        """The shape and the dtype of a tensor."""
        if not isinstance(tensor, Tensor):
            raise TypeError(f"expected a Tensor, but got {type(tensor).__name__}")
        return cls(tensor.shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: np.ndarray, name: str | None = None) -> InputSpec:
        """The shape and the dtype of an array."""
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> InputSpec:
        """Puts an axis in front, in place."""
        (size,) = batch_size if isinstance(batch_size, list | tuple) else [batch_size]
        self.shape = replace(self, shape=(size, *self.shape)).shape
        return self

    def unbatch(self) -> InputSpec:
        """Removes the first axis, in place."""
        if not self.shape:
            raise ValueError("the spec has no axis to remove")
        self.shape = self.shape[1:]
        return self
