"""Takes the arguments of an eager call apart into tensors, numbers and all the rest."""

import inspect
import math
from collections.abc import Callable, Collection
from functools import cache
from itertools import starmap
from typing import Any

import numpy as np

from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.trace import Loose, admit
from irgrad.frontend.tensor import Tensor

Arguments = tuple[tuple, dict[str, Any]]

_OPTIONS = ("axis", "axes", "shape")
_OPERANDS = ("Value", "Tensor", "Any", "empty")
"""Words in the annotation of a parameter that may take a tensor. The last is for having none."""
_PLAIN = {type(None), str, bool, type(...)}
_INT_LIMIT = 2**31


def describe(argument: Any, key: list[Any], tensors: list[Tensor], numbers: list[Any]) -> None:
    """Adds to `key` all that tracing may depend on, except for the values of `numbers`."""
    kind = type(argument)
    if kind in _PLAIN:
        key.append(argument)
    elif (kind is int and -_INT_LIMIT <= argument < _INT_LIMIT) or _is_number(argument):
        numbers.append(argument)
        key.append(kind)
    elif isinstance(argument, Tensor):
        tensors.append(argument)
        key.append(id(argument.spec) if argument.stop_gradient else -id(argument.spec))
    elif isinstance(argument, (list, tuple)):
        key += kind, str(len(argument))
        for item in argument:
            describe(item, key, tensors, numbers)
    elif kind is slice:
        key.append(slice)
        for item in (argument.start, argument.stop, argument.step):
            describe(item, key, tensors, numbers)
    elif kind is dict:
        key.append(tuple(argument))
        describe(list(argument.values()), key, tensors, numbers)
    elif kind is set:
        key.append(frozenset(argument))
    elif kind is np.ndarray:
        describe(tensor_of(admit(np.array(argument, order="C"), Loose)), key, tensors, numbers)
    else:
        key += kind, repr(argument) if isinstance(argument, int | float | np.number) else argument


def _is_number(argument: Any) -> bool:
    """Those that equality would confuse, or that int32 cannot hold, stay part of the key."""
    if isinstance(argument, (int, np.integer)):
        return -_INT_LIMIT <= int(argument) < _INT_LIMIT
    if isinstance(argument, (float, np.floating)):
        return not math.isnan(argument) if argument else math.copysign(1, argument) > 0
    return False


def replaced(argument: Any, tensor: Callable[[Any], Any], number: Callable[[Any], Any]) -> Any:
    """A copy of `argument`. It meets the tensors and the numbers in the order of `describe`."""
    if isinstance(argument, Tensor) or type(argument) is np.ndarray:
        return tensor(argument)
    if type(argument) not in _PLAIN and _is_number(argument):
        return number(argument)
    if isinstance(argument, list | tuple):
        items = [replaced(item, tensor, number) for item in argument]
        return getattr(argument, "_make", type(argument))(items)
    if type(argument) is slice:
        return slice(*replaced((argument.start, argument.stop, argument.step), tensor, number))
    if type(argument) is dict:
        return {name: replaced(item, tensor, number) for name, item in argument.items()}
    return argument


@cache
def _options_of(function: Callable[..., Any]) -> Collection[int | str]:
    """The positions and names of the parameters that take only plain values, such as an axis."""
    found: set[int | str] = set()
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        is_operand = any(word in str(each.annotation) for word in _OPERANDS)
        if each.kind is not each.VAR_POSITIONAL and (each.name in _OPTIONS or not is_operand):
            found |= {at, each.name}
    return found


def with_options_read(function: Callable[..., Any], arguments: Arguments) -> Arguments | None:
    """The arguments with numbers for the tensors and arrays that stand for options, if any do."""
    options, were_read = _options_of(function), []

    def read(tensor: Any) -> Any:
        were_read.append(tensor)
        return tensor.tolist()

    def plain(key: int | str, argument: Any) -> Any:
        return replaced(argument, read, lambda number: number) if key in options else argument

    args = tuple(starmap(plain, enumerate(arguments[0])))
    kwargs = {name: plain(name, argument) for name, argument in arguments[1].items()}
    return (args, kwargs) if were_read else None
