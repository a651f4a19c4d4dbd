"""Functions that change a tensor in place. Each is derived from the one that makes a new tensor."""

import copy
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any
from weakref import ref

from irgrad.dialects.callers import caller_location
from irgrad.dialects.errors import IRError, ShapeError
from irgrad.frontend.eager.writes import base_of, has_views, is_trained, version_of, write
from irgrad.frontend.mode import in_dynamic_mode, no_grad, thread
from irgrad.frontend.recording import locating
from irgrad.frontend.tensor import Tensor
from irgrad.tensor import (
    arithmetic,
    conversions,
    creation,
    diagonals,
    elementary,
    handles,
    incomplete_gamma,
    special,
    trigonometry,
)
from irgrad.tensor.aliases import ALIASES
from irgrad.tensor.fillers import FILLERS
from irgrad.tensor.manipulation import expand_as


class LeafWriteError(IRError, ValueError):
    """A write would lose track of the value that a gradient is gathered for."""


def _require_writable(x: Tensor) -> None:
    if thread.grad_enabled and is_trained(base_of(x)) and has_views():
        raise LeafWriteError(
            "a leaf that needs a gradient, or a view of one, can only change in place under no_grad"
        ).at(caller_location())


def overwrite(x: Tensor, new: Tensor) -> Tensor:
    """Makes `x` equal to `new`, which takes its place in the graph too."""
    _require_writable(x)
    if new.dtype != x.dtype and (x.spec.is_float or not new.spec.is_float):
        new = creation.cast(new, x.dtype)
    if not has_views():
        return creation.assign(new, x)
    try:
        write(x, new)
    except IRError as error:
        raise error.at(caller_location()) from None
    return x


def retype(x: Tensor, new: Tensor) -> Tensor:
    """As `overwrite`, for a `new` of any shape and dtype. The views of `x` stay as they are."""
    if not in_dynamic_mode():
        message = "a tensor of a program keeps its shape and dtype: drop the underscore"
        raise ShapeError(message).at(caller_location())
    _require_writable(x)
    version = version_of(x) + 1
    if x._view is not None:
        _pass_views_on(x, copy.copy(x))
    if not is_trained(x):
        x._origin, x.stop_gradient = new._origin, new.stop_gradient
    x._slot, x.spec, x._view, x._grad, x._version = new._slot, new.spec, new._view, None, version
    if x._view is not None:
        x._view[0].members.append(ref(x))
    return x


def _pass_views_on(x: Tensor, heir: Tensor) -> None:
    heir._view, storage = x._view, x._view[0]
    others = [other for other in storage.live() if other is not x]
    storage.members = list(map(ref, [heir, *others]))
    for other in others:
        if base_of(other) is x:
            other._view = (*other._view[:2], heir)


def in_place(
    function: Callable[..., Tensor], put: Callable[[Tensor, Tensor], Tensor] = overwrite
) -> Callable[..., Tensor]:
    """The form of a function that puts its result in its first argument."""

    @wraps(function)
    def call(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return put(x, function(x, *args, **kwargs))

    call.__name__ = call.__qualname__ = f"{function.__name__}_"
    call.__doc__ = f"As `{function.__name__}`, but changes its first argument, and returns it."
    return call


def copy_(x: Tensor, source: Any, blocking: bool = True) -> Tensor:
    """Copies `source`, which broadcasts, into `x`."""
    given = source if isinstance(source, Tensor) else creation.to_tensor(source, x.dtype)
    new = expand_as(creation.cast(given, x.dtype), x)
    return creation.assign(new, x) if is_trained(x) else overwrite(x, new)


def set_value(x: Tensor, value: Any) -> None:
    """Replaces the value by one of the same shape and dtype, outside any graph."""
    with no_grad(), locating("set_value"):
        new = value if isinstance(value, Tensor) else creation.to_tensor(value)
        if (new.shape, new.dtype) != (x.shape, x.dtype):
            raise ShapeError(f"needs {x.spec}, but gets {new.spec}")
        creation.assign(new, x)


def where_(condition: Tensor, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """As `where`, but changes `x`, and returns it."""
    return overwrite(x, arithmetic.where(condition, x, y))


_POINTWISE = (arithmetic, elementary, trigonometry, special, incomplete_gamma)
_OTHERS = """
    addmm baddbmm bitwise_left_shift bitwise_right_shift copysign cumprod cumsum equal greater_equal
    greater_than index_add index_fill index_put ldexp less_equal less_than logical_and logical_not
    logical_or logical_xor masked_fill masked_scatter nan_to_num not_equal put_along_axis renorm
    scatter scatter_add tril triu
"""
_WITHOUT_OUT = ("bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor")
_RETYPING = ("cast", "flatten", "reshape", "squeeze", "t", "transpose", "unsqueeze")


def derive(functions: Mapping[str, Any]) -> dict[str, Callable[..., Any]]:
    """The in-place functions that go with the public `functions`, by name."""
    names = {name for module in _POINTWISE for name in module.__all__} - {"add_n", "where"}
    derived = {f"{name}_": in_place(functions[name]) for name in sorted({*names, *_OTHERS.split()})}
    derived |= {f"{name}_": in_place(functions[name].without_out) for name in _WITHOUT_OUT}
    derived |= {f"{name}_": in_place(functions[name], retype) for name in _RETYPING}
    derived |= {
        f"{new}_": derived[f"{old}_"] for new, old in ALIASES.items() if f"{old}_" in derived
    }
    return derived | FILLERS | {"where_": where_}


METHODS: dict[str, Callable[..., Any]] = {
    "copy_": copy_,
    "set_value": set_value,
    "apply_": in_place(handles.members()["apply"]),
    "resize_": in_place(conversions.resize, retype),
    "fill_diagonal_": in_place(diagonals.fill_diagonal),
    "fill_diagonal_tensor_": in_place(diagonals.fill_diagonal_tensor),
}
