"""A dictionary with tensors as keys."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Self

from irgrad.frontend.tensor import Tensor


class ValueDict(defaultdict[Tensor, Any]):
    """Keys are told apart by identity. `default_factory` gives the value of a missing one."""

    def __init__(self, iter: Any = None, *, default_factory: Callable[[], Any] | None = None):
        super().__init__(default_factory, () if iter is None else iter)

    def copy(self) -> Self:
        return type(self)(self, default_factory=self.default_factory)

    __copy__ = copy
