"""Calls of code that is not converted: irgrad's own, NumPy's and Python's."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from irgrad.frontend.tensor import Tensor
from irgrad.jit import functions, lists, nests, scalars, trust
from irgrad.jit.operators import printable
from irgrad.jit.places import PLAIN
from irgrad.jit.tracer import current, refuse
from irgrad.nn.layer import Layer
from irgrad.tensor.manipulation import concat, stack

_HOLDING = {"append", "extend", "insert", "list", "dict", "slice", "partial", "copy"}
"""The functions that only put their arguments in a container."""
_PRINTING = {"str", "repr", "format", "format_map"}
_WITHOUT_WEIGHTS = {"irgrad.nn.containers", "irgrad.nn.padding", "irgrad.nn.stateless"}


def call_library(function: Any, convert: Callable[[Any], Any], /, *args: Any, **kwargs: Any) -> Any:
    """`convert` is applied to the arguments that are functions."""
    name = getattr(function, "__name__", type(function).__name__)
    if not trust.is_pure(function) or _makes_parameters(function) or "out" in kwargs:
        current().side_effect(f"it calls {name}")
    is_unbound = hasattr(function, "__objclass__") and args
    _check_method(name, args[0] if is_unbound else getattr(function, "__self__", None))
    if name in _HOLDING:
        return function(*args, **kwargs)

    given = [item for each in (*args, *kwargs.values()) for item in nests.walk(each)]
    if name in _PRINTING:
        printable(given)
    if function not in (stack, concat) and any(isinstance(item, lists.Run) for item in given):
        lists.refuse_use(f"given to {name}")
    if not trust.is_own(function) and any(map(scalars.is_traced, (*args, *kwargs.values()))):
        refuse(f"{name} is given a number that depends on a tensor")
    for item in given:
        current().open(item)
        if isinstance(item, Layer):
            _open_sublayers(item, is_called=name == "forward")

    def passed(value: Any) -> Any:
        if lists.is_open(value):
            return lists.as_array(value)
        if callable(value) and not isinstance(value, type | Layer):
            return convert(value)
        return scalars.beside(value, given) if isinstance(value, Tensor) else value

    return function(*map(passed, args), **{key: passed(x) for key, x in kwargs.items()})


def _makes_parameters(function: Any) -> bool:
    is_layer = isinstance(function, type) and issubclass(function, Layer)
    return is_layer and function.__module__ not in _WITHOUT_WEIGHTS


def _check_method(name: str, receiver: Any) -> None:
    if name in trust.CHANGING_METHODS and not isinstance(receiver, (*PLAIN, ModuleType)):
        current().will_change(receiver)
    if lists.is_open(receiver) and name not in ("append", "extend", "copy", "clear"):
        lists.refuse_use(f"used for {name}")


def _open_sublayers(layer: Layer, is_called: bool) -> None:
    """A user's sublayer that is only called gets its guards from its converted code."""
    for each in layer.sublayers(include_self=True):
        is_own = trust.is_own(type(each))
        if is_own or not is_called:
            current().open(each)
        members = (member for name, member in vars(each).items() if name != "forward")
        if is_own and any(map(functions.is_user_callable, members)):
            current().side_effect(f"a {type(each).__name__} holds a function that is not converted")
