"""Calls an API function eagerly. It is traced once for each line and each kind of arguments."""

from __future__ import annotations

from collections.abc import Callable
from sys import _getframe
from typing import Any

from irgrad.dialects.callers import OWN_FILES, caller_location
from irgrad.dialects.errors import describe_location
from irgrad.frontend.dtypes import on_default_change
from irgrad.frontend.eager.arguments import describe, with_options_read
from irgrad.frontend.eager.variants import HOLE, Variant, Variants
from irgrad.frontend.mode import process, thread
from irgrad.frontend.nests import refilled
from irgrad.frontend.tensor import Tensor

MAX_REMEMBERED = 8192
"""For each function, the most kinds of call that are kept."""


def eagerly(function: Callable[..., Any]) -> Callable[[tuple, dict[str, Any]], Any]:
    """What calls `function`, which must depend on nothing but its arguments, in eager mode."""
    known: dict[tuple, tuple[Variant, list]] = {}
    """Each with the objects whose ids are in its key, so that those ids stay theirs."""
    lines: dict[tuple, Variants] = {}
    on_default_change.extend((known.clear, lines.clear))

    def call(args: tuple, kwargs: dict[str, Any]) -> Any:
        frame = _getframe(2)
        while (code := frame.f_code).co_filename.startswith(OWN_FILES) and frame.f_back:
            frame = frame.f_back
        key: list[Any] = [id(code), frame.f_lasti, thread.grad_enabled]
        if process.has_cast and thread.autocast is not None:
            key.append(thread.autocast)
        tensors: list[Tensor] = []
        numbers: list[Any] = []
        for argument in args:
            if isinstance(argument, Tensor):  # as in `describe`, but this is the hot path
                tensors.append(argument)
                key.append(id(argument.spec) if argument.stop_gradient else -id(argument.spec))
            else:
                describe(argument, key, tensors, numbers)
        if kwargs:
            key.append(tuple(kwargs))
            for argument in kwargs.values():
                describe(argument, key, tensors, numbers)

        if (entry := known.get(exact := (*key, *numbers))) is not None:
            variant = entry[0]
        else:
            line = _without_sizes(key, tensors)
            if (variants := lines.get(line)) is None:
                if read := with_options_read(function, (args, kwargs)):
                    return call(*read)
                if len(lines) >= MAX_REMEMBERED:
                    lines.clear()
                    known.clear()
                variants = lines[line] = Variants(function, (args, kwargs))
            variant, outdates = variants.find(tensors, numbers)
            if outdates or len(known) >= MAX_REMEMBERED:
                known.clear()
            if not variant.scalars:
                known[exact] = variant, [code, *(x.spec for x in tensors)]
        if numbers and (variant.scalars or variant.sizes):
            tensors += variant.operands_for(numbers)
        results = variant.captured(tensors)
        return results[0] if variant.nest is HOLE else refilled(variant.nest, results)

    return call


def _without_sizes(key: list[Any], tensors: list[Tensor]) -> tuple:
    """After the place of the call, each int of a key stands for a tensor.

    The offset of a call in its code can change as Python warms up, but its location cannot.
    """
    for tensor in tensors:
        if not tensor.is_eager:
            tensor._slot.read()  # raises
    kinds = iter([(len(x.spec.shape), x.spec.dtype, x.stop_gradient) for x in tensors])
    place = describe_location(caller_location())
    return (place, *[next(kinds) if type(part) is int else part for part in key[2:]])
