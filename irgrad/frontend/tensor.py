"""`Tensor`, the handle that users hold. `irgrad.tensor` adds its operators and methods."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from irgrad.dialects.specs import TensorSpec

if TYPE_CHECKING:
    from irgrad.frontend.block import Block
    from irgrad.frontend.program import Program


class Tensor:
    """A named value of a program.

    It is looked up by name in the program being built or run, so it also serves in the clones of
    the program that made it. No gradient passes through it while `stop_gradient` is set.
    """

    __array_ufunc__ = None  # makes a NumPy array on the left defer to this class's operators
    __hash__ = object.__hash__

    def __init__(
        self, name: str, spec: TensorSpec, stop_gradient: bool = True, persistable: bool = False
    ) -> None:
        self._name, self._persistable = name, persistable
        self.spec, self.stop_gradient = spec, stop_gradient
        self.home: Program | None = None
        """The first program to hold it."""
        self.usual_spec: TensorSpec | None = None
        """What `shape` shows for an input that may be fed in other sizes."""

    @property
    def name(self) -> str:
        return self._name

    @property
    def persistable(self) -> bool:
        """Whether a scope keeps the value from one run to the next."""
        return self._persistable

    @persistable.setter
    def persistable(self, persistable: bool) -> None:
        if bool(persistable) != self._persistable:
            self.block.set_persistable(self, bool(persistable))

    @property
    def shape(self) -> list[int]:
        """The size of each axis, with -1 for one that is open."""
        sizes = (self.usual_spec or self.spec).shape
        return [size if isinstance(size, int) else -1 for size in sizes]

    @property
    def dtype(self) -> np.dtype:
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        return self.spec.rank

    @property
    def size(self) -> int:
        """The number of elements, or -1 if an axis is open."""
        return math.prod(self.shape) if self.spec.is_static else -1

    @property
    def block(self) -> Block:
        assert self.home is not None
        return self.home.global_block()

    def dim(self) -> int:
        """The number of axes."""
        return self.ndim

    def __len__(self) -> int:
        if not self.ndim or self.shape[0] < 0:
            raise TypeError(f"{self!r} has no first axis of a known size")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[at] for at in range(len(self)))

    def numpy(self, *_: Any, **__: Any) -> NoReturn:
        """Raises: only running a program gives its values."""
        raise TypeError(
            f"'{self.name}' has no value while a program is being built: fetch it with Executor.run"
        )

    __bool__ = __int__ = __float__ = __array__ = item = numpy

    def __deepcopy__(self, memo: Any) -> NoReturn:
        # A copy would keep the name, and so would silently be the same parameter.
        raise TypeError(f"cannot deep-copy '{self.name}': build a second layer, or use clone")

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(name={self.name!r}, shape={self.shape}, dtype={self.dtype}, "
            f"stop_gradient={self.stop_gradient})"
        )

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, index: Any) -> Tensor: ...


class Setting(Tensor):
    """A persistable float64 number. If it has a `source`, each run first takes it from there."""

    source: Callable[[], float] | None = None


class Parameter(Tensor):
    """A persistable tensor that optimizers train."""

    def __init__(
        self,
        name: str,
        spec: TensorSpec,
        trainable: bool = True,
        learning_rate: float = 1.0,
        regularizer: Any = None,
    ) -> None:
        super().__init__(name, spec, stop_gradient=not trainable, persistable=True)
        self.optimize_attr = {"learning_rate": learning_rate}
        self.regularizer = regularizer
        self.need_clip = self.do_model_average = True

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable
