"""Marks the functions whose result is a view: a write to it, or to its source, changes both."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from irgrad.dialects.core import ScatterSetOp
from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value
from irgrad.frontend.eager.writes import add_view, has_views
from irgrad.frontend.recording import constant_operation, operation
from irgrad.frontend.tensor import Tensor


@constant_operation
def _positions(x: Value) -> Value:
    return x.emitter.full((math.prod(x.sizes),), 0, INT64).positions(0).reshape(x.sizes)


@operation
def _scattered(x: Value, positions: Value, part: Value) -> Value:
    flat = x.reshape((math.prod(x.sizes),))
    return x.emitter.emit(ScatterSetOp, flat, part, positions).reshape(x.sizes)


class _Call:
    """The way back is found by making the same view of each element's position."""

    __slots__ = ("args", "function", "index", "kwargs")

    def __init__(
        self, function: Callable[..., Any], args: tuple, kwargs: dict[str, Any], index: int | None
    ) -> None:
        self.function, self.args, self.kwargs, self.index = function, args, kwargs, index

    def take(self, source: Tensor) -> Tensor:
        taken = self.function(source, *self.args, **self.kwargs)
        return taken if self.index is None else taken[self.index]

    def put(self, source: Tensor, part: Tensor) -> Tensor:
        return _scattered(source, self.take(_positions(source)), part)


def viewing(function: Callable[..., Any]) -> Callable[..., Any]:
    """For an `operation` that only moves elements of its first argument, each to one place."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        options = kwargs and {name: _frozen(option) for name, option in kwargs.items()}
        source = args[0] if args else options.pop("x", options.pop("input", None))
        if isinstance(source, Tensor) and has_views():
            others = tuple(map(_frozen, args[1:]))
            if isinstance(result, Tensor):
                add_view(source, result, _Call(function, others, options, None))
            else:
                for index, piece in enumerate(result):
                    add_view(source, piece, _Call(function, others, options, index))
        return result

    return call


def _frozen(option: Any) -> Any:
    """The caller may go on to change a list."""
    return tuple(option) if isinstance(option, list) else option
