"""Gives a function the parameter `out`: a tensor that takes the result, and is returned."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from irgrad.tensor.creation import assign


def with_out(function: Callable[..., Any], after_name: bool = False) -> Callable[..., Any]:
    """For an `operation`. `out` goes just before its parameter `name`, or just after."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    place = list(signature.parameters).index("name") + after_name

    @wraps(function)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if len(args) > place:
            args, out = (*args[:place], *args[place + 1 :]), args[place]
        result = function(*args, **kwargs)
        return result if out is None else assign(result, out)

    parameters.insert(place, signature.parameters["name"].replace(name="out"))
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    call.without_out = function  # type: ignore[attr-defined]
    return call


with_last_out = partial(with_out, after_name=True)
