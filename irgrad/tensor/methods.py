"""Gives `Tensor` its operators, and a method for each function whose first argument is a tensor."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from irgrad.frontend.ragged import lod_level
from irgrad.frontend.tensor import Tensor
from irgrad.tensor import (
    arithmetic,
    conversions,
    creation,
    diagonals,
    elementary,
    exchange,
    handles,
    in_place,
    linalg,
    logic,
    manipulation,
    subscripts,
)

_TENSORS = ("x", "y", "input", "arr", "condition")
"""What a first parameter that is a tensor may be called."""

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
    "lshift": logic.bitwise_left_shift,
    "rshift": logic.bitwise_right_shift,
}


def _swapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, other: function(other, x)


def _unless_foreign(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets `x == None` and `x in ["a"]` be False, as for any object."""
    return lambda x, other: NotImplemented if isinstance(other, str | None) else function(x, other)


_OTHERS = {
    "__init__": exchange.construct,
    "__eq__": _unless_foreign(logic.equal),
    "__ne__": _unless_foreign(logic.not_equal),
    "__lt__": logic.less_than,
    "__le__": logic.less_equal,
    "__gt__": logic.greater_than,
    "__ge__": logic.greater_equal,
    "__neg__": elementary.neg,
    "__pos__": elementary.positive,
    "__abs__": elementary.abs,
    "__invert__": logic.bitwise_not,
    "__getitem__": subscripts.get,
    "__setitem__": subscripts.set,
    "astype": creation.cast,
    "detach": creation.detach,
    "fill_diagonal_tensor": diagonals.fill_diagonal_tensor,
    "split_with_sizes": manipulation.split,
    "lod_level": property(lod_level),
    "T": property(lambda x: manipulation.transpose(x, range(x.ndim)[::-1])),
    "mT": property(lambda x: manipulation.moveaxis(x, -1, -2)),
}


def add_methods(functions: Mapping[str, Any]) -> None:
    members: dict[str, Any] = dict(_OTHERS)
    for name, function in _REFLECTED.items():
        members |= {f"__{name}__": function, f"__r{name}__": _swapped(function)}
    for name, function in functions.items():
        first = next(iter(inspect.signature(function).parameters), None)
        if (first in _TENSORS or name.startswith("atleast_")) and not hasattr(Tensor, name):
            members.setdefault(name, function)
    members |= handles.members() | conversions.METHODS | in_place.METHODS
    for name, member in members.items():
        setattr(Tensor, name, member)
