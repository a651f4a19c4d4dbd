"""Comparisons, and functions of truth values and bits."""

import math
import operator
from collections.abc import Callable
from typing import Any

from irgrad.dialects.specs import BOOL
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.tensor.promotion import unify

__all__ = [
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "equal",
    "greater_equal",
    "greater_than",
    "isfinite",
    "isinf",
    "isnan",
    "less_equal",
    "less_than",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
]


def _binary(
    name: str, formula: Callable[[Value, Value], Value], meaning: str
) -> Callable[..., Any]:
    def body(x: Any, y: Any) -> Value:
        return formula(*unify(x, y))

    body.__doc__ = f"{meaning}, for each pair of elements."
    return operation(body, name)


def _on_truths(formula: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda x, y: formula(x.astype(BOOL), y.astype(BOOL))


equal = _binary("equal", Value.equal, "`x == y`")
not_equal = _binary("not_equal", lambda x, y: ~x.equal(y), "`x != y`")
less_than = _binary("less_than", operator.lt, "`x < y`")
less_equal = _binary("less_equal", operator.le, "`x <= y`")
greater_than = _binary("greater_than", operator.gt, "`x > y`")
greater_equal = _binary("greater_equal", operator.ge, "`x >= y`")
bitwise_and = _binary("bitwise_and", operator.and_, "`x & y`")
bitwise_or = _binary("bitwise_or", operator.or_, "`x | y`")
bitwise_xor = _binary("bitwise_xor", operator.xor, "`x ^ y`")
logical_and = _binary("logical_and", _on_truths(operator.and_), "Whether both are nonzero")
logical_or = _binary("logical_or", _on_truths(operator.or_), "Whether either is nonzero")
logical_xor = _binary("logical_xor", _on_truths(operator.xor), "Whether just one is nonzero")


@operation
def bitwise_not(x: Value) -> Value:
    """`~x`."""
    return ~x


@operation
def logical_not(x: Value) -> Value:
    """Whether each element is zero."""
    return ~x.astype(BOOL)


@operation
def isnan(x: Value) -> Value:
    """Whether each element is NaN."""
    return x.isnan()


@operation
def isinf(x: Value) -> Value:
    """Whether each element is infinite."""
    return abs(x).equal(math.inf) if x.spec.is_float else x.full_like(False, BOOL)


@operation
def isfinite(x: Value) -> Value:
    """Whether each element is neither infinite nor NaN."""
    return abs(x) < math.inf if x.spec.is_float else x.full_like(True, BOOL)
