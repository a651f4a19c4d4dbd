"""What converted code calls in the place of the built-in functions that can meet tensors."""

import itertools
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from irgrad.frontend.tensor import Tensor
from irgrad.jit import lists, scalars, sequences
from irgrad.jit.attributes import attribute, set_attribute
from irgrad.jit.branches import choose, truth
from irgrad.jit.functions import user_method
from irgrad.jit.operators import operate
from irgrad.jit.places import MISSING
from irgrad.jit.tracer import refuse
from irgrad.tensor import elementary


def _len(value: Any) -> Any:
    if isinstance(value, Tensor) and value.ndim:
        return scalars.sizes_of(value)[0]
    if isinstance(value, sequences.TracedRange):
        return value.steps.count
    if lists.is_open(value):
        return lists.length_of(value)
    return (user_method(value, "__len__") or partial(len, value))()


def _cast(kind: type, *args: Any, **kwargs: Any) -> Any:
    if args and isinstance(args[0], Tensor):
        return scalars.converted(args[0], kind)
    return truth(*args) if kind is bool and args else kind(*args, **kwargs)


def _as_python(value: Any) -> Any:
    """Something of the type that a traced number stands for."""
    return scalars.python_type(value)() if scalars.is_traced(value) else value


def _extreme(builtin: Callable[..., Any], beats: str, *args: Any, **options: Any) -> Any:
    items = list(sequences.iterable(args[0])) if len(args) == 1 else args
    if options or not any(isinstance(item, Tensor) for item in items):
        return builtin(items, **options)

    def better(best: Any, item: Any) -> Any:
        return choose(truth(operate(beats, item, best)), lambda: item, lambda: best)

    return reduce(better, items)


def _sum(items: Any, start: Any = 0) -> Any:
    if lists.is_open(items):
        items = [lists.entry(items, lists.rows_of(items).sum(0))]
    return reduce(partial(operate, "add"), sequences.iterable(items), start)


def _fold_truths(name: str, first: bool, items: Any) -> Any:
    """`any` or `all`. It stops early only at a Python value."""
    found: Any = first
    for item in sequences.iterable(items):
        found = operate(name, found, flag := truth(item))
        if flag is (not first):
            break
    return found


def _getattr(owner: Any, name: str, default: Any = MISSING) -> Any:
    try:
        return attribute(owner, name)
    except AttributeError:
        if default is MISSING:
            raise
        return default


def _hasattr(owner: Any, name: str) -> bool:
    absent = object()
    return _getattr(owner, name, absent) is not absent


def _of_number(builtin: Callable[..., Any], traced: Callable[..., Any], kind: type | None) -> Any:
    def call(x: Any, *more: Any) -> Any:
        if not isinstance(x, Tensor) or (kind is None and not scalars.is_traced(x)):
            return builtin(x, *more)
        if more:
            refuse(f"{builtin.__name__} of a tensor takes one argument")
        y = traced(x if kind is None else scalars.converted(x, float))
        return scalars.converted(y, kind or scalars.python_type(x))

    return call


def _product(items: Any, *, start: Any = 1) -> Any:
    return reduce(partial(operate, "mul"), sequences.iterable(items), start)


def _numpy_product(items: Any, *args: Any, **kwargs: Any) -> Any:
    is_traced = isinstance(items, list | tuple) and any(map(scalars.is_traced, items))
    return (
        _product(items) if is_traced and not (args or kwargs) else np.prod(items, *args, **kwargs)
    )


STAND_INS: dict[Any, Callable[..., Any]] = {
    abs: _of_number(operator.abs, elementary.abs, None),
    all: partial(_fold_truths, "and", True),
    any: partial(_fold_truths, "or", False),
    delattr: lambda owner, name: set_attribute(owner, name, MISSING),
    divmod: lambda x, y: (operate("floordiv", x, y), operate("mod", x, y)),
    enumerate: sequences.traced_enumerate,
    getattr: _getattr,
    hasattr: _hasattr,
    isinstance: lambda value, kinds: isinstance(_as_python(value), kinds),
    len: _len,
    max: partial(_extreme, max, "gt"),
    min: partial(_extreme, min, "lt"),
    next: lambda iterator, *default: next(sequences.iterable(iterator), *default),
    range: sequences.traced_range,
    reversed: sequences.traced_reversed,
    setattr: set_attribute,
    sum: _sum,
    type: lambda value: type(_as_python(value)),
    vars: lambda owner: attribute(owner, "__dict__"),
    zip: sequences.traced_zip,
    itertools.count: sequences.traced_count,
    math.prod: _product,
    np.prod: _numpy_product,
    **{kind: partial(_cast, kind) for kind in scalars.DTYPES},
    **{
        getattr(math, name): _of_number(getattr(math, name), getattr(elementary, name), kind)
        for kind, names in ((float, ("sqrt", "exp", "log", "sin", "cos")), (int, ("floor", "ceil")))
        for name in names
    },
}
