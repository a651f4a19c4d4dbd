"""Arithmetic and comparisons, which must treat traced numbers and open lists as Python would."""

import operator
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irgrad.frontend.tensor import Tensor
from irgrad.jit import lists, nests, scalars
from irgrad.jit.branches import both, negate, truth
from irgrad.jit.checks import passes
from irgrad.jit.functions import user_method
from irgrad.jit.places import PLAIN
from irgrad.jit.tracer import current, refuse

_OTHERS: dict[str, Callable[..., Any]] = {
    "is": operator.is_,
    "is not": operator.is_not,
    "in": lambda item, collection: item in collection,
    "not in": lambda item, collection: item not in collection,
}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_ON_BOOLS = {"and", "or", "xor", "eq", "ne"}
_IN_PLACE = {"iadd", "isub", "imul", "imatmul", "itruediv", "ifloordiv", "imod", "ipow"}
_IN_PLACE |= {"ilshift", "irshift", "iand", "ior", "ixor"}


def operate(name: str, *operands: Any) -> Any:
    """`name` is that of a function in `operator`, or one of the words of a comparison."""
    first = operands[0]
    if name in _OTHERS:
        return _test(name, *operands)
    if name in _IN_PLACE and isinstance(first, list | dict | set | deque | np.ndarray):
        current().will_change(first)
    if name in ("mod", "imod") and isinstance(first, str):
        printable(operands[1])
    if any(map(lists.is_open, operands)) and name not in ("add", "iadd"):
        lists.refuse_use("compared or repeated")
    if (result := _by_user_method(name, operands)) is not NotImplemented:
        return result
    if any(map(scalars.is_traced, operands)):
        return _on_numbers(name[1:] if name in _IN_PLACE else name, operands)
    return getattr(operator, f"__{name}__")(*operands)


def _by_user_method(name: str, operands: Sequence[Any]) -> Any:
    """Python would call the user's operator as it is, with no guard on what it reads."""
    plain = name[1:] if name in _IN_PLACE else name
    first, *others = operands
    method = user_method(first, f"__{name}__") or user_method(first, f"__{plain}__")
    if method:
        return method(*others)
    reflected = isinstance(first, PLAIN) and others and user_method(others[0], f"__r{plain}__")
    return reflected(first) if reflected else NotImplemented


def _on_numbers(name: str, operands: Sequence[Any]) -> Any:
    """Some of the operands are traced numbers."""
    function, first, last = getattr(operator, f"__{name}__"), operands[0], operands[-1]
    if name in ("eq", "ne") and any(isinstance(x, str | None) for x in operands):
        return name == "ne"
    if name in _COMPARISONS and first is last and not first.spec.is_float:
        return function(0, 0)
    least = float if name == "truediv" else bool if name in _ON_BOOLS else int
    if name == "pow" and all(
        scalars.is_number(x) and scalars.python_type(x) is int for x in operands
    ):
        least = int if passes(operate("ge", last, 0)) else float
    return scalars.apply(function, *operands, least=least)


def _test(name: str, left: Any, right: Any) -> Any:
    has_traced = scalars.is_traced(left) or scalars.is_traced(right)
    if name.startswith("is"):
        if has_traced and scalars.is_number(left) and scalars.is_number(right):
            refuse("`is` on a number that depends on a tensor")
    elif scalars.is_traced(left):
        found: Any = False
        for item in right:
            found = operate("or", found, truth(operate("eq", left, item)))
        return found if name == "in" else negate(found)
    elif contains := user_method(right, "__contains__"):
        is_in = truth(contains(left))
        return is_in if name == "in" else negate(is_in)
    elif any(map(scalars.is_traced, nests.walk(left))):
        refuse("a search for a number that depends on a tensor")
    return _OTHERS[name](left, right)


def compare(names: Sequence[str], left: Any, right: Any, *others: Callable[[], Any]) -> Any:
    """A chain such as `a < b <= c`."""
    result = operate(names[0], left, right)
    if not others:
        return result
    return both(result, lambda: compare(names[1:], right, others[0](), *others[1:]))


def printable(value: Any) -> Any:
    """Checks something that is about to become text."""
    if any(isinstance(item, Tensor | lists.Run) for item in nests.walk(value)):
        current().side_effect("it turns a tensor into text")
    return value
