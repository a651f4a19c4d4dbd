"""Functions that change a tensor in place. Each is derived from the one that makes a new tensor."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from irgrad.dialects.callers import caller_location
from irgrad.dialects.errors import IRError, ShapeError
from irgrad.frontend.eager.writes import base_of, has_views, is_trained, write
from irgrad.frontend.mode import no_grad, thread
from irgrad.frontend.recording import locating
from irgrad.frontend.tensor import Tensor
from irgrad.tensor import arithmetic, creation, elementary, random
from irgrad.tensor.manipulation import expand_as

__all__: list[str] = []


class LeafWriteError(IRError, ValueError):
    """A write would lose track of the value that a gradient is gathered for."""


def overwrite(x: Tensor, new: Tensor) -> Tensor:
    """Makes `x` equal to `new`, which takes its place in the graph too."""
    if thread.grad_enabled and is_trained(base_of(x)) and has_views():
        raise LeafWriteError(
            "a leaf that needs a gradient, or a view of one, can only change in place under no_grad"
        ).at(caller_location())
    if new.dtype != x.dtype and new.spec.is_float == x.spec.is_float:
        new = creation.cast(new, x.dtype)
    if not has_views():
        return creation.assign(new, x)
    try:
        write(x, new)
    except IRError as error:
        raise error.at(caller_location()) from None
    return x


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The form of a function that puts its result in its first argument."""

    @wraps(function)
    def call(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return overwrite(x, function(x, *args, **kwargs))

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


def _filler(make: Callable[..., Tensor], name: str, summary: str) -> Callable[..., Tensor]:
    """Such a write does not read the old value, so a parameter may take it outside `no_grad`."""

    def fill(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return creation.assign(make(x, *args, **kwargs), x)

    fill.__name__ = fill.__qualname__ = name
    fill.__doc__ = summary
    return fill


def _uniform_like(
    x: Tensor, min: float = -1.0, max: float = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    return random.uniform(x.shape, x.dtype, min, max, seed)


def _normal_like(x: Tensor, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> Tensor:
    return random.randn(x.shape, x.dtype) * std + mean


def _full_like(x: Tensor, value: Any) -> Tensor:
    return creation.full_like(x, value)


METHODS: dict[str, Callable[..., Any]] = {
    **{
        f"{name}_": in_place(getattr(module, name))
        for module in (arithmetic, elementary)
        for name in module.__all__
        if name not in ("add_n", "where")
    },
    "copy_": copy_,
    "set_value": set_value,
    "fill_": _filler(_full_like, "fill_", "Fills `x` with one number."),
    "zero_": _filler(creation.zeros_like, "zero_", "Fills `x` with zeros."),
    "uniform_": _filler(_uniform_like, "uniform_", "Fills `x` with uniform numbers."),
    "normal_": _filler(_normal_like, "normal_", "Fills `x` with normal numbers."),
}
