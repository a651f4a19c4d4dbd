"""Arithmetic and comparisons, which must treat traced numbers and open lists as Python would."""

import operator
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irgrad.frontend.tensor import Tensor
from irgrad.jit import lists, nests, scalars
from irgrad.jit.branches import both
from irgrad.jit.tracer import current, refuse

_OTHERS: dict[str, Callable[..., Any]] = {
    "is": operator.is_,
    "is not": operator.is_not,
    "in": lambda item, collection: item in collection,
    "not in": lambda item, collection: item not in collection,
}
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
    if not any(map(scalars.is_traced, operands)):
        return getattr(operator, f"__{name}__")(*operands)
    if name in _IN_PLACE and scalars.is_number(first):
        name = name[1:]
    is_reciprocal = (
        name == "pow" and not scalars.is_traced(operands[1]) and _is_negative(operands[1])
    )
    least = float if name == "truediv" or is_reciprocal else bool if name in _ON_BOOLS else int
    return scalars.apply(getattr(operator, f"__{name}__"), *operands, least=least)


def _is_negative(value: Any) -> bool:
    return isinstance(value, int) and value < 0


def _test(name: str, left: Any, right: Any) -> Any:
    has_traced = scalars.is_traced(left) or scalars.is_traced(right)
    if name.startswith("is"):
        if has_traced and scalars.is_number(left) and scalars.is_number(right):
            refuse("`is` on a number that depends on a tensor")
    elif scalars.is_traced(left):
        found: Any = False
        for item in filter(scalars.is_number, right):
            found = operate("or", found, operate("eq", left, item))
        return found if name == "in" else operate("eq", found, False)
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
