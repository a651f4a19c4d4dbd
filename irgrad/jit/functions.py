"""Readies a Python function for a call during a recording."""

from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from irgrad.jit import source
from irgrad.jit.places import MISSING, Cell, Entry, Member
from irgrad.jit.tracer import current
from irgrad.jit.trust import (
    Convertible,
    is_own,
    is_user_code,
    is_user_function,
    module_name,
    python_flow,
)
from irgrad.nn.layer import Layer


def prepared(function: FunctionType) -> Callable[..., Any]:
    """The converted form of a user's function. Its globals, cells and defaults get guards."""
    if source.is_converted(function):
        return function
    tracer = current()
    for name in source.global_names(function.__code__):
        tracer.read(Entry(function.__globals__, name))
    for cell in function.__closure__ or ():
        tracer.adopt(cell)
        tracer.read(Cell(cell))
    for name in ("__code__", "__defaults__", "__kwdefaults__"):
        if getattr(function, name) is not None:
            tracer.read(Member(function, name))
    return source.converted(function, keeps_flow=function in python_flow)


def is_user_callable(item: Any) -> bool:
    if isinstance(item, MethodType):
        return is_user_callable(item.__func__)
    if isinstance(item, partial):
        return is_user_callable(item.func)
    return is_user_function(item)


def _leads_to_user_code(item: Any) -> bool:
    if isinstance(item, Layer | Convertible | MethodType) or is_user_callable(item):
        return True
    return isinstance(item, FunctionType) and _leads_to_user_code(
        getattr(item, "__wrapped__", None)
    )


def wraps_user_code(function: FunctionType) -> bool:
    """Whether a library's function is a wrapper, as `no_grad` or `vmap` makes, around a user's."""
    return any(_leads_to_user_code(Cell(cell).read()) for cell in function.__closure__ or ())


def rewrapped(wrapper: FunctionType, convert: Callable[[Any], Any]) -> Callable[..., Any]:
    """A copy of a library's wrapper, which calls the converted form of what it wraps."""
    tracer, cells = current(), list(wrapper.__closure__ or ())
    if not is_own(wrapper):
        tracer.side_effect(f"it calls {wrapper.__name__} through {module_name(wrapper)}")
    for at, cell in enumerate(cells):
        if _leads_to_user_code(inner := Cell(cell).read()):
            if tracer.is_outer(wrapper):
                tracer.adopt(inner)
            cells[at] = CellType(convert(inner))
    return source.with_code(wrapper, wrapper.__code__, tuple(cells))


def class_member(kind: type, name: str) -> Any:
    """What the class or its bases define, before any descriptor acts."""
    for base in kind.__mro__:
        place = Entry(base, name)
        if (member := current().read(place) if is_user_code(base) else place.read()) is not MISSING:
            return member
    return MISSING


def user_method(owner: Any, name: str) -> Callable[..., Any] | None:
    """The converted form of a special method, if it is the user's."""
    member = class_member(type(owner), name)
    return MethodType(prepared(member), owner) if is_user_function(member) else None
