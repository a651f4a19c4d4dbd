"""Calls an API function eagerly. It is traced once for each line and each kind of arguments."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection
from functools import cache, partial
from itertools import starmap
from sys import _getframe
from typing import Any

import numpy as np

from irgrad.dialects.callers import OWN_FILES
from irgrad.dialects.specs import FLOAT64, INT64
from irgrad.frontend.dtypes import on_default_change
from irgrad.frontend.eager.capture import Capture
from irgrad.frontend.eager.captured import Captured
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.template import shared_spec
from irgrad.frontend.eager.trace import Loose, admit, current, loose
from irgrad.frontend.mode import thread
from irgrad.frontend.nests import leaves, refilled
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.varying import Varying

MAX_SITES = 4096
MAX_VARIANTS = 512
TRACES_UNTIL_VARYING = 3
"""Numbers become inputs once this many traces have each brought new ones to a line."""

_OPTIONS = ("axis", "axes", "shape")
_PLAIN = (type(None), str, bool, type(...))
_NUMBERS = (float, int, np.floating, np.integer)


_HOLE = np.empty(0)
"""Stands for a tensor, so that a site keeps none alive."""

Variant = tuple[Captured, Any]
"""The call, and what the function returns, with holes for the tensors."""


def _describe(argument: Any, key: list[Any], tensors: list[Tensor], numbers: list[Any]) -> None:
    """Adds to `key` all that tracing may depend on, except for the values of `numbers`."""
    kind = type(argument)
    if isinstance(argument, Tensor):
        tensors.append(argument)
        key.append(id(argument.spec) if argument.stop_gradient else -id(argument.spec))
    elif kind in _PLAIN:
        key.append(argument)
    elif _is_number(argument):
        numbers.append(argument)
        key.append(kind)
    elif isinstance(argument, list | tuple):
        key += kind, len(argument)
        for item in argument:
            _describe(item, key, tensors, numbers)
    elif kind is slice:
        key.append(slice)
        for item in (argument.start, argument.stop, argument.step):
            _describe(item, key, tensors, numbers)
    elif kind is dict:
        key.append(tuple(argument))
        _describe(list(argument.values()), key, tensors, numbers)
    elif kind is np.ndarray:
        _describe(tensor_of(admit(np.array(argument, order="C"), Loose)), key, tensors, numbers)
    else:
        key += kind, repr(argument) if isinstance(argument, _NUMBERS) else argument


def _is_number(argument: Any) -> bool:
    """Those that equality would confuse, or that int32 cannot hold, stay part of the key."""
    if isinstance(argument, int | np.integer):
        return -(2**31) <= int(argument) < 2**31
    if isinstance(argument, float | np.floating):
        return not math.isnan(argument) if argument else math.copysign(1, argument) > 0
    return False


def _replaced(argument: Any, tensor: Callable[[Any], Any], number: Callable[[Any], Any]) -> Any:
    """A copy of `argument`. It meets the tensors and the numbers in the order of `_describe`."""
    if isinstance(argument, Tensor) or type(argument) is np.ndarray:
        return tensor(argument)
    if type(argument) not in _PLAIN and _is_number(argument):
        return number(argument)
    if isinstance(argument, list | tuple):
        items = [_replaced(item, tensor, number) for item in argument]
        return getattr(argument, "_make", type(argument))(items)
    if type(argument) is slice:
        return slice(*_replaced((argument.start, argument.stop, argument.step), tensor, number))
    if type(argument) is dict:
        return {name: _replaced(item, tensor, number) for name, item in argument.items()}
    return argument


def _as_operand(number: Any) -> Tensor:
    return tensor_of(loose(np.array(number, _dtype_of(number))))


def _dtype_of(number: Any) -> np.dtype:
    return INT64 if isinstance(number, int | np.integer) else FLOAT64


class _Site:
    """The calls from one line that differ only in their numbers."""

    def __init__(
        self, function: Callable[..., Any], arguments: tuple, tensors: list[Tensor], code: Any
    ) -> None:
        self.function = function
        self.arguments = _replaced(arguments, lambda _: _HOLE, lambda number: number)
        self.inputs = [(x.spec, x.stop_gradient) for x in tensors]
        self.code = code  # kept, like the specs, so that its id stays its own
        self.variants: dict[tuple, Variant] = {}
        self.varying: tuple[int, ...] = ()
        """The positions of the numbers that are inputs."""
        self._traces: set[int] = set()
        self._may_vary = True

    def add(self, numbers: list[Any]) -> None:
        """Makes sure that there is a variant for `numbers`."""
        self.variants[self.fixed(numbers)] = variant = self.trace(numbers, self.varying)
        if self._may_vary and numbers:
            self._traces.add(current.trace.number)
            if len(self._traces) >= TRACES_UNTIL_VARYING or len(self.variants) > MAX_VARIANTS:
                self._vary(numbers, variant[0])
        if len(self.variants) > MAX_VARIANTS:
            self.variants = {self.fixed(numbers): variant}

    def fixed(self, numbers: list[Any]) -> tuple:
        return tuple([None if at in self.varying else x for at, x in enumerate(numbers)])

    def _vary(self, numbers: list[Any], constant: Captured) -> None:
        columns = enumerate(zip(*self.variants, strict=True))
        varying = tuple(at for at, seen in columns if len(set(seen)) > 1 or at in self.varying)
        try:
            variant = self.trace(numbers, varying)
            self._may_vary = variant[0].template.results == constant.template.results
        except (TypeError, AttributeError, ValueError):
            self._may_vary = False
        if self._may_vary:
            self.varying = varying
            self.variants = {self.fixed(numbers): variant}
        self._traces.clear()

    def trace(self, numbers: list[Any], varying: Collection[int]) -> Variant:
        with Capture(self.function.__name__) as capture:
            stand_ins = iter([capture.stand_in(*each) for each in self.inputs])
            given = list(numbers)
            for at in varying:
                operand = capture.stand_in(shared_spec((), _dtype_of(numbers[at])))
                given[at] = Varying(capture.recorder.read(operand))
            remaining = iter(given)
            args, kwargs = _replaced(
                self.arguments, lambda _: next(stand_ins), lambda _: next(remaining)
            )
            result = self.function(*args, **kwargs)
            outputs = leaves(result)
            nest = _HOLE if isinstance(result, Tensor) else refilled(result, [_HOLE] * len(outputs))
            return capture.finish(outputs), nest


def eagerly(function: Callable[..., Any]) -> Callable[[tuple, dict[str, Any]], Any]:
    """What calls `function`, which must depend on nothing but its arguments, in eager mode."""
    sites: dict[tuple, _Site] = {}
    on_default_change.append(sites.clear)
    options = cache(partial(_options_of, function))

    def call(args: tuple, kwargs: dict[str, Any]) -> Any:
        frame = _getframe(2)
        while (code := frame.f_code).co_filename.startswith(OWN_FILES) and frame.f_back:
            frame = frame.f_back
        key: list[Any] = [id(code), frame.f_lasti, thread.grad_enabled]
        tensors: list[Tensor] = []
        numbers: list[Any] = []
        for argument in args:
            if isinstance(argument, Tensor):  # as in `_describe`, but this is the hot path
                tensors.append(argument)
                key.append(id(argument.spec) if argument.stop_gradient else -id(argument.spec))
            else:
                _describe(argument, key, tensors, numbers)
        if kwargs:
            key.append(tuple(kwargs))
            for argument in kwargs.values():
                _describe(argument, key, tensors, numbers)

        if (site := sites.get(found := tuple(key))) is None:
            if read := _with_options_read(options(), args, kwargs):
                return call(*read)
            if len(sites) >= MAX_SITES:
                sites.clear()
            for tensor in tensors:
                if not tensor.is_eager:
                    tensor._slot.read()  # raises
            site = sites[found] = _Site(function, (args, kwargs), tensors, code)
        while (
            variant := site.variants.get(site.fixed(numbers) if site.varying else tuple(numbers))
        ) is None:
            site.add(numbers)
        for at in site.varying:
            tensors.append(_as_operand(numbers[at]))
        captured, nest = variant
        results = captured(tensors)
        return results[0] if nest is _HOLE else refilled(nest, results)

    return call


def _options_of(function: Callable[..., Any]) -> dict[int | str, None]:
    """The positions and names of the parameters that take only plain values, such as an axis."""
    found: dict[int | str, None] = {}
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        is_operand = any(word in str(each.annotation) for word in ("Value", "Tensor", "Any"))
        if each.kind is not each.VAR_POSITIONAL and (each.name in _OPTIONS or not is_operand):
            found |= {at: None, each.name: None}
    return found


def _with_options_read(
    options: Collection[int | str], args: tuple, kwargs: dict[str, Any]
) -> tuple[tuple, dict[str, Any]] | None:
    """The arguments with numbers for the tensors and arrays among `options`, if there are any."""
    were_read = []

    def read(tensor: Any) -> Any:
        were_read.append(tensor)
        return tensor.tolist()

    def plain(key: int | str, argument: Any) -> Any:
        return _replaced(argument, read, lambda number: number) if key in options else argument

    args = tuple(starmap(plain, enumerate(args)))
    kwargs = {name: plain(name, argument) for name, argument in kwargs.items()}
    return (args, kwargs) if were_read else None
