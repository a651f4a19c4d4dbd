"""Decides what a call in converted code runs: more converted code, a library's, or nothing."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import is_dataclass, replace
from enum import Enum
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from irgrad.autograd.py_layer import PyLayer
from irgrad.frontend.mode import thread
from irgrad.jit import functions, trust
from irgrad.jit.attributes import attribute
from irgrad.jit.functions import class_member, user_method
from irgrad.jit.libraries import call_library
from irgrad.jit.stand_ins import STAND_INS
from irgrad.jit.tracer import Tracer, active_tracer, current
from irgrad.nn.hooks import Hooks
from irgrad.nn.layer import Layer


def callee(function: Any) -> Callable[..., Any]:
    if isinstance(function, trust.Convertible):
        return callee(function.dygraph_function)
    if isinstance(function, partial):
        return partial(callee(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        if function.__func__ is vars(PyLayer)["apply"].__func__:
            return _converted_py_layer(function.__self__).apply
        return MethodType(callee(function.__func__), function.__self__)
    if trust.is_user_function(function):
        return functions.prepared(function)
    if not callable(function) or trust.module_name(function) == attribute.__module__:
        return function
    if isinstance(function, type) and trust.is_user_code(function):
        return partial(_construct, function)
    if not isinstance(function, type) and (method := user_method(function, "__call__")):
        return method
    if isinstance(function, Layer):
        return partial(_call_layer, function)
    if isinstance(function, FunctionType) and functions.wraps_user_code(function):
        return functions.rewrapped(function, callee)
    if isinstance(function, Hashable) and function in STAND_INS:
        return partial(_call_stand_in, function)
    return partial(call_library, function, callee)


def _call_stand_in(builtin: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("key") is not None:
        kwargs["key"] = callee(kwargs["key"])
    return STAND_INS[builtin](*args, **kwargs)


def _converted_py_layer(kind: Any) -> Any:
    methods = {
        name: staticmethod(callee(attribute(kind, name))) for name in ("forward", "backward")
    }
    return type(kind.__name__, (PyLayer,), methods)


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


def manager(given: Any) -> Any:
    """Checks the subject of a `with`."""
    if not isinstance(given, contextlib.nullcontext) and not trust.is_own(type(given)):
        current().side_effect(f"it enters a {type(given).__name__}")
    return given
