"""The calls that choose what is converted."""

from collections.abc import Sequence
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from irgrad.frontend.arguments import require_callable, require_choice
from irgrad.frontend.compiled_program import BuildStrategy
from irgrad.jit import trust
from irgrad.jit.arguments import checked_specs
from irgrad.jit.function import StaticFunction, Switch
from irgrad.nn.layer import Layer


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: BuildStrategy | None = None,
    backend: str | None = None,
    *,
    full_graph: bool | None = False,
) -> Any:
    """Makes a function, or the `forward` of a layer, run as one program. A layer changes in place.

    Code that cannot be converted runs eagerly, or with `full_graph` raises. There is one compiler,
    whichever `backend` is named.
    """
    require_choice("backend", backend, (None, "CINN"))
    if build_strategy is not None and build_strategy != BuildStrategy():
        raise NotImplementedError("to_static supports only the default build_strategy")
    if function is None:
        return partial(to_static, input_spec=input_spec, full_graph=full_graph)
    require_callable(function=function)
    if isinstance(function, Layer):
        function.forward = to_static(function.forward, input_spec, full_graph=full_graph)  # type: ignore[method-assign]
        return function
    if isinstance(function, staticmethod | classmethod):
        raise TypeError(f"put @{type(function).__name__} above @to_static")
    specs = checked_specs(input_spec)
    if isinstance(function, StaticFunction):
        function, specs = function.dygraph_function, function.input_spec if specs is None else specs
    return StaticFunction(function, specs, bool(full_graph))


def not_to_static(func: Any = None) -> Any:
    """Marks a function whose branches and loops stay Python when converted code calls it."""
    if func is None:
        return not_to_static
    if not isinstance(plain := getattr(func, "__func__", func), FunctionType):
        raise TypeError(f"not_to_static needs a function, but gets a {type(func).__name__}")
    trust.python_flow.add(plain)
    return func


def ignore_module(modules: Sequence[ModuleType]) -> None:
    """Promises that the functions of the modules depend on their arguments alone.

    They are then called as they are, once for each recording.
    """
    if strays := [module for module in modules if not isinstance(module, ModuleType)]:
        raise TypeError(f"ignore_module needs modules, but gets {strays[0]!r}")
    trust.ignored_modules.update(module.__name__ for module in modules)


def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, each converted function runs as its original does."""
    if not isinstance(enable_to_static_bool, bool):
        raise TypeError(f"expected True or False, but got {enable_to_static_bool!r}")
    Switch.is_on = enable_to_static_bool
