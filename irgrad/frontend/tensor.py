"""`Tensor`, the handle that users hold. `irgrad.tensor` adds its operators and methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from irgrad.dialects.specs import TensorSpec
from irgrad.frontend import names
from irgrad.frontend.shapes import Size

if TYPE_CHECKING:
    from irgrad.frontend.block import Block
    from irgrad.frontend.program import Program


class NoValueError(TypeError):
    """What only eager mode can do is asked of a program, such as to give a value at once."""


class _NoSlot:
    """In the place of the slot of a tensor that belongs to a program."""

    array = trace = None

    def read(self, *_: Any) -> NoReturn:
        raise NoValueError(
            "this tensor belongs to a static program, or to a function that was recorded whole, "
            "and has no value outside it"
        )

    as_operand = read


_NO_SLOT = _NoSlot()

print_options: dict[str, Any] = {}
"""What `set_printoptions` has chosen, as arguments of `np.array2string`."""


class Tensor:
    """An eager array, or a named value of a program.

    The latter is looked up by name in the program being built or run, so it also serves in the
    clones of the program that made it. No gradient passes through it while `stop_gradient` is set.
    """

    __array_priority__ = 100  # makes a NumPy array on the left defer to this class's operators
    __hash__ = object.__hash__

    # Eager mode makes tensors without `__init__`, and sets only what differs from these.
    _name: str | None = None
    _persistable = False
    home: Program | None = None
    """The first program to hold it."""
    usual_spec: TensorSpec | None = None
    """What `shape` shows for an input that may be fed in other sizes."""
    supplier: Callable[[], dict[str, Any]] | None = None
    """Gives a run the next feed for this input and its fellows, if the run is not fed it."""
    _slot: Any = _NO_SLOT
    _origin: Any = None
    """The edge that its gradient goes along, or None for a leaf."""
    _grad: Tensor | None = None
    _hooks: dict[Any, Any] | None = None
    _replicas: Any = None
    """What keeps it equal to its copies in other processes."""
    _view: Any = None
    _version = 0

    spec: TensorSpec
    stop_gradient: bool

    @classmethod
    def named(
        cls, name: str, spec: TensorSpec, stop_gradient: bool = True, persistable: bool = False
    ) -> Self:
        """A tensor that has no value yet."""
        tensor = object.__new__(cls)
        tensor._name, tensor._persistable = name, persistable
        tensor.spec, tensor.stop_gradient = spec, stop_gradient
        return tensor

    @property
    def is_eager(self) -> bool:
        """Whether it has a value of its own, and does not belong to a program."""
        return self._slot is not _NO_SLOT

    @property
    def name(self) -> str:
        if self._name is None:
            self._name = names.generate("generated_tensor")
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        if not self.is_eager:
            raise AttributeError("a tensor of a program gets a new name from Block.rename_var")
        self._name = name

    @property
    def persistable(self) -> bool:
        """Whether a scope keeps the value from one run to the next."""
        return self._persistable

    @persistable.setter
    def persistable(self, persistable: bool) -> None:
        if self.is_eager:
            self._persistable = bool(persistable)
        elif bool(persistable) != self._persistable:
            self.block.set_persistable(self, bool(persistable))

    @property
    def shape(self) -> Size:
        """The size of each axis, with -1 for one that is open."""
        sizes = (self.usual_spec or self.spec).shape
        return Size([size if isinstance(size, int) else -1 for size in sizes])

    @property
    def dtype(self) -> np.dtype:
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        return self.spec.rank

    @property
    def size(self) -> int:
        """The number of elements, or -1 if an axis is open."""
        return self.shape.numel() if self.spec.is_static else -1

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

    def __contains__(self, element: Any) -> bool:
        return bool(self.equal(element).any())

    def __iter__(self) -> Iterator[Tensor]:
        return (self[at] for at in range(len(self)))

    def _array(self) -> np.ndarray:
        """The value itself, which must be neither changed nor handed to the user."""
        if self._slot is _NO_SLOT:
            raise NoValueError(
                f"'{self.name}' has no value while a program is being built: "
                "fetch it with Executor.run"
            )
        return self._slot.read()

    def numpy(self) -> np.ndarray:
        """A copy of the value."""
        return self._slot.read_copy() if self.is_eager else self._array()  # which raises

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a tensor can only be read as a copy")
        return np.array(self._array(), dtype)

    def item(self, *index: int) -> Any:
        """The only element, or the one at a flat or full index, as a Python number."""
        array = self._array()
        if not index and array.size != 1:
            raise ValueError(
                f"only a tensor of one element is a number, but this is {self.spec}: "
                "reduce it, as with mean(), or use tolist()"
            )
        return array.item(*index)

    def tolist(self) -> Any:
        """The value as nested lists of Python numbers."""
        return self._array().tolist()

    def __bool__(self) -> bool:
        if not self.is_eager:
            raise NoValueError(
                f"Python cannot branch on '{self.name}', which has no value while a program is "
                "being built: use static.nn.cond or while_loop, or convert the code by to_static"
            )
        if self.size != 1:
            raise ValueError(
                f"only a tensor of one element is true or false, but this is {self.spec}: "
                "use any() or all()"
            )
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.size != 1:
            raise TypeError(f"only a tensor of one integer is an index, but this is {self.spec}")
        return self.item()

    def __format__(self, format_spec: str) -> str:
        is_number = self.is_eager and (self.size == 1 if format_spec else not self.ndim)
        return format(self.item() if is_number else str(self), format_spec)

    def __repr__(self) -> str:
        details = f"shape={self.shape}, dtype={self.dtype}"
        flag = f"stop_gradient={self.stop_gradient}"
        if not self.is_eager:
            return f"{type(self).__name__}(name={self.name!r}, {details}, {flag})"
        start = f"{type(self).__name__}("
        indent = " " * len(start)
        values = np.array2string(self._array(), separator=", ", prefix=indent, **print_options)
        return f"{start}{details}, place={self.place}, {flag},\n{indent}{values})"

    if TYPE_CHECKING:

        def __init__(self, *data: Any, **options: Any) -> None: ...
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
        self._name, self._persistable = name, True
        self.spec, self.trainable = spec, trainable
        self.optimize_attr = {"learning_rate": learning_rate}
        self.regularizer = regularizer
        self.need_clip = self.do_model_average = True

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable
