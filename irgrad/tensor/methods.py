"""Gives `Tensor` its operators, and a method for each function whose first argument is a tensor."""

import inspect
from collections.abc import Callable
from typing import Any

from irgrad.frontend.ragged import lod_level
from irgrad.frontend.tensor import Tensor
from irgrad.tensor import (
    arithmetic,
    creation,
    elementary,
    handles,
    in_place,
    indexing,
    linalg,
    logic,
    manipulation,
    norms,
    ordering,
    reductions,
    search,
    subscripts,
)

_MODULES = (
    arithmetic,
    creation,
    elementary,
    indexing,
    linalg,
    logic,
    manipulation,
    norms,
    ordering,
    reductions,
    search,
)

_REFLECTED = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "pow": arithmetic.pow,
    "matmul": linalg.matmul,
    "and": logic.bitwise_and,
    "or": logic.bitwise_or,
    "xor": logic.bitwise_xor,
}


def _swapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, other: function(other, x)


def _unless_foreign(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets `x == None` and `x in ["a"]` be False, as for any object."""
    return lambda x, other: NotImplemented if isinstance(other, str | None) else function(x, other)


_OTHERS = {
    "__eq__": _unless_foreign(logic.equal),
    "__ne__": _unless_foreign(logic.not_equal),
    "__lt__": logic.less_than,
    "__le__": logic.less_equal,
    "__gt__": logic.greater_than,
    "__ge__": logic.greater_equal,
    "__neg__": elementary.neg,
    "__abs__": elementary.abs,
    "__invert__": logic.bitwise_not,
    "__getitem__": subscripts.get,
    "__setitem__": subscripts.set,
    "astype": creation.cast,
    "detach": creation.detach,
    "lod_level": property(lod_level),
    "T": property(lambda x: manipulation.transpose(x, range(x.ndim)[::-1])),
    "mT": property(lambda x: manipulation.moveaxis(x, -1, -2)),
}


def add_methods() -> None:
    members: dict[str, Any] = dict(_OTHERS)
    for name, function in _REFLECTED.items():
        members |= {f"__{name}__": function, f"__r{name}__": _swapped(function)}
    for module in _MODULES:
        for name in module.__all__:
            function = getattr(module, name)
            first = next(iter(inspect.signature(function).parameters))
            if first in ("x", "input", "condition") and not hasattr(Tensor, name):
                members[name] = function
    members |= handles.members() | in_place.METHODS
    for name, member in members.items():
        setattr(Tensor, name, member)
