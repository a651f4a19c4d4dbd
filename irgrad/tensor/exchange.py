"""Takes arrays from other libraries, and hands tensors to them. Both ways make a copy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from irgrad.frontend.places import CUDAPinnedPlace
from irgrad.frontend.tensor import Tensor
from irgrad.tensor.creation import to_tensor, zeros

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
    "as_tensor",
    "asarray",
    "from_dlpack",
    "from_numpy",
    "to_dlpack",
]


def _require_copy(copy: bool | None) -> None:
    if copy is not None and not copy:
        raise BufferError("a tensor never shares memory that others may change, so it needs a copy")


def as_tensor(
    data: Any,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`to_tensor`, with PyTorch's parameters."""
    return to_tensor(data, dtype, CUDAPinnedPlace() if pin_memory else device, not requires_grad)


def asarray(
    obj: Any,
    *,
    dtype: Any = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`to_tensor`, with the parameters of the array API standard."""
    _require_copy(copy)
    return as_tensor(obj, dtype, device, requires_grad)


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that holds a copy of a NumPy array."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy needs a NumPy array, but gets {type(ndarray).__name__}")
    return to_tensor(ndarray)


def to_dlpack(x: Tensor) -> Any:
    """A DLPack capsule that holds a copy of `x`, on the host."""
    if not isinstance(x, Tensor):
        raise TypeError(f"to_dlpack needs a Tensor, but gets {type(x).__name__}")
    return x.__dlpack__()


class _Offer:
    """NumPy takes a capsule only from an object that offers one."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def from_dlpack(dlpack: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A copy of the host array in a DLPack capsule, or in an object that has `__dlpack__`."""
    _require_copy(copy)
    offer: Any = dlpack if hasattr(dlpack, "__dlpack__") else _Offer(dlpack)
    if offer is not dlpack and type(dlpack).__name__ != "PyCapsule":
        raise TypeError(
            f"from_dlpack needs a capsule or an array, but gets {type(dlpack).__name__}"
        )
    return to_tensor(np.from_dlpack(offer), place=device)


def _from_data_or_sizes(name: str, args: tuple, dtype: Any) -> Tensor:
    if all(isinstance(size, int) for size in args):
        return zeros(args or [0], dtype)
    if len(args) > 1:
        raise TypeError(f"{name} needs some sizes, or else one array")
    return to_tensor(args[0], dtype)


def construct(self: Tensor, *args: Any, dtype: Any = None) -> None:
    """A tensor of the given data, or of zeros in the given sizes. Lists become float32."""
    is_typed = bool(args) and isinstance(args[0], np.ndarray | Tensor)
    chosen = dtype or (None if is_typed else "float32")
    vars(self).update(vars(_from_data_or_sizes("Tensor", args, chosen)))


def _of_dtype(name: str, dtype: str) -> Callable[..., Tensor]:
    def make(*args: Any) -> Tensor:
        return _from_data_or_sizes(name, args, dtype)

    make.__name__ = make.__qualname__ = name
    make.__doc__ = f"A {dtype} tensor of the given data, or of zeros in the given sizes."
    return make


BoolTensor, ByteTensor = _of_dtype("BoolTensor", "bool"), _of_dtype("ByteTensor", "uint8")
CharTensor, ShortTensor = _of_dtype("CharTensor", "int8"), _of_dtype("ShortTensor", "int16")
IntTensor, LongTensor = _of_dtype("IntTensor", "int32"), _of_dtype("LongTensor", "int64")
HalfTensor = _of_dtype("HalfTensor", "float16")
BFloat16Tensor = _of_dtype("BFloat16Tensor", "bfloat16")
FloatTensor = _of_dtype("FloatTensor", "float32")
DoubleTensor = _of_dtype("DoubleTensor", "float64")
