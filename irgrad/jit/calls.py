"""Decides what a call in converted code runs: more converted code, a library's, or nothing."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass, replace
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from irgrad.frontend.mode import thread
from irgrad.frontend.tensor import Tensor
from irgrad.jit import functions, lists, nests, scalars, trust
from irgrad.jit.attributes import attribute
from irgrad.jit.functions import class_member, user_method
from irgrad.jit.operators import printable
from irgrad.jit.places import PLAIN
from irgrad.jit.stand_ins import STAND_INS
from irgrad.jit.tracer import Tracer, active_tracer, current, refuse
from irgrad.nn.hooks import Hooks
from irgrad.nn.layer import Layer
from irgrad.tensor.manipulation import concat, stack

_HOLDING = {"append", "extend", "insert", "list", "tuple", "dict", "slice", "partial", "copy"}
"""The functions that only put their arguments in a container."""
_PRINTING = {"str", "repr", "format", "format_map"}


class Convertible:
    """An object that stands for the function `dygraph_function`."""

    dygraph_function: Callable[..., Any]


def callee(function: Any) -> Callable[..., Any]:
    if isinstance(function, Convertible):
        return callee(function.dygraph_function)
    if isinstance(function, partial):
        for part in (function.func, function.args, function.keywords):
            if current().is_outer(function):
                current().adopt(part)
        return partial(callee(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        if current().is_outer(function):
            current().adopt(function.__self__)
        return MethodType(callee(function.__func__), function.__self__)
    if trust.is_user_function(function):
        return functions.prepared(function)
    if trust.module_name(function) == attribute.__module__:
        return function
    if isinstance(function, BuiltinFunctionType | type | type(np.prod)) and function in STAND_INS:
        return STAND_INS[function]
    if isinstance(function, type) and trust.is_user_code(function):
        return partial(_construct, function)
    if not isinstance(function, type) and (method := user_method(function, "__call__")):
        return method
    if isinstance(function, Layer):
        return partial(_call_layer, function)
    if functions.wrapped_user_code(function):
        return functions.rewrapped(function, callee)
    return partial(_call_library, function) if callable(function) else function


def _call_layer(layer: Layer, /, *args: Any, **kwargs: Any) -> Any:
    forward = callee(attribute(layer, "forward"))
    if (hooks := attribute(layer, "_hooks")) is None:
        return forward(*args, **kwargs)
    before, after = (
        [
            replace(hook, function=callee(attribute(hook, "function")))
            for hook in attribute(hooks, x)
        ]
        for x in ("before", "after")
    )
    return Hooks(before, after).call(layer, forward, args, kwargs)


@contextlib.contextmanager
def converting(tracer: Tracer) -> Iterator[None]:
    """Meanwhile, even the layers that irgrad's own layers call are converted."""
    outer, thread.call_layer = thread.call_layer, _call_layer
    try:
        with tracer.active():
            yield
    finally:
        thread.call_layer = outer


def call_in_program(function: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Any:
    """Adds the ops of a call to the program that is being built."""
    with converting(active_tracer() or Tracer(is_replayed=False)):
        return callee(function)(*args, **kwargs)


def _construct(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    if issubclass(kind, tuple | Enum | BaseException):
        return kind(*args, **kwargs)
    special = (class_member(kind, name) for name in ("__new__", "__post_init__", "__del__"))
    if any(isinstance(member, FunctionType | staticmethod) for member in special):
        current().side_effect(f"it makes a {kind.__name__}")
        return kind(*args, **kwargs)
    if is_dataclass(kind) or not trust.is_user_function(class_member(kind, "__init__")):
        return kind(*args, **kwargs)
    made: Any = kind.__new__(kind)
    callee(made.__init__)(*args, **kwargs)
    return made


def _call_library(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls code that is not converted, and so can read all of its arguments unseen."""
    tracer, name = current(), getattr(function, "__name__", type(function).__name__)
    receiver = getattr(function, "__self__", None)
    if hasattr(function, "__objclass__") and args:
        receiver = args[0]
    if not trust.is_pure(function) or _makes_parameters(function) or "out" in kwargs:
        tracer.side_effect(f"it calls {name}")
    if name in trust.CHANGING_METHODS and not isinstance(receiver, (*PLAIN, type(trust))):
        tracer.will_change(receiver)
    if lists.is_open(receiver) and name not in ("append", "extend", "copy", "clear"):
        lists.refuse_use(f"used for {name}")

    if function in (stack, concat):
        args = tuple(lists.as_array(x) if lists.is_open(x) else x for x in args)
        kwargs = {key: lists.as_array(x) if lists.is_open(x) else x for key, x in kwargs.items()}
    given = [item for each in (*args, *kwargs.values()) for item in nests.walk(each)]
    if name in _HOLDING:
        if name in ("tuple", "dict") and any(map(lists.is_open, args)):
            lists.refuse_use(f"given to {name}")
        return function(*args, **kwargs)
    if name in _PRINTING:
        printable(given)
    if any(isinstance(item, lists.Run) for item in given):
        lists.refuse_use(f"given to {name}")
    if not trust.is_own(function) and any(map(scalars.is_traced, (*args, *kwargs.values()))):
        refuse(f"{name} is given a number that depends on a tensor")
    for item in given:
        tracer.open(item)
        for layer in item.sublayers() if isinstance(item, Layer) else ():
            if name != "forward" or trust.is_own(type(layer)):  # a call of it is converted
                tracer.open(layer)
        if _hides_user_code(item):
            tracer.side_effect(f"a {type(item).__name__} holds a function that is not converted")

    def passed(value: Any) -> Any:
        if callable(value) and not isinstance(value, type | Layer):
            return callee(value)
        return scalars.beside(value, given) if isinstance(value, Tensor) else value

    return function(*map(passed, args), **{key: passed(x) for key, x in kwargs.items()})


def _hides_user_code(item: Any) -> bool:
    is_own_layer = isinstance(item, Layer) and trust.is_own(type(item))
    return is_own_layer and any(map(functions.is_user_callable, vars(item).values()))


def _makes_parameters(function: Any) -> bool:
    is_layer = isinstance(function, type) and issubclass(function, Layer)
    return is_layer and function.__module__ not in ("irgrad.nn.stateless", "irgrad.nn.layer")


def iterate(items: Any) -> Iterator[Any]:
    """The items of a Python object, for a `for`."""
    iterator = (user_method(items, "__iter__") or partial(iter, items))()
    if user_method(iterator, "__next__"):
        current().side_effect(f"it runs over a {type(iterator).__name__}")
    return iterator


def manager(given: Any) -> Any:
    """Checks the subject of a `with`."""
    if not isinstance(given, contextlib.nullcontext) and not trust.is_own(type(given)):
        current().side_effect(f"it enters a {type(given).__name__}")
    return given
