"""Integer polynomials over named symbols: run-time sizes, and the index maps of kernels.

Arithmetic returns a plain `int` whenever the result is constant, so code that computes with sizes
does not need to know whether they are symbolic. The sizes of inputs are at least 1.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

Monomial: TypeAlias = tuple[str, ...]


class _Axis(str):
    """A symbol that runs from 0 to `extent - 1`, or to an unknown end."""

    extent: Size | None = None


class _Found(str):
    """A data symbol: a size that the step finds out as it runs, and that may be 0."""


class _Call(str):
    """`floordiv`, `min` or `max` of two sizes. Its text is its identity."""

    function: str
    left: Size
    right: Size


class Extent:
    """A sum of integer multiples of products of symbols and calls."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash: int | None = None

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, (int, Extent)):
            return NotImplemented
        if self is OPEN or other is OPEN:
            return OPEN
        if isinstance(other, int) and not other:
            return self
        terms = dict(self.terms)
        for monomial, coefficient in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + coefficient
        return _normalize(terms)

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, (int, Extent)):
            return NotImplemented
        if self is OPEN or other is OPEN:
            return OPEN
        if isinstance(other, int):
            if other == 1:
                return self
            return Extent({m: c * other for m, c in self.terms.items()}) if other else 0
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = tuple(sorted(left + right))
                terms[monomial] = terms.get(monomial, 0) + a * b
        return _normalize(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floordiv(self, other) if isinstance(other, (int, Extent)) else NotImplemented

    def __rfloordiv__(self, other: Size) -> Size:
        return floordiv(other, self)

    def __mod__(self, other: Size) -> Size:
        # Spelled with a division, so that splitting an index and joining it again cancels.
        return self - floordiv(self, other) * other

    def __rmod__(self, other: Size) -> Size:
        return other - floordiv(other, self) * self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Extent) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __repr__(self) -> str:
        text = ""
        for monomial, coefficient in sorted(self.terms.items(), key=lambda t: (not t[0], t[0])):
            scale = [] if abs(coefficient) == 1 and monomial else [str(abs(coefficient))]
            sign = (" - " if coefficient < 0 else " + ") if text else "-" * (coefficient < 0)
            text += sign + "*".join([*monomial, *scale])
        return text


Size: TypeAlias = int | Extent

OPEN = Extent({("?",): 1})
"""A size that is not known yet. Any arithmetic on it gives `OPEN` again."""


def symbol(name: str) -> Extent:
    """An index if it is named like `i0` or `k1`, a data symbol if like `d2`, or else a size."""
    kind = {"i": _Axis, "k": _Axis, "d": _Found}.get(name[0], str) if name[1:].isdecimal() else str
    return Extent({(kind(name),): 1})


def axis(name: str, extent: Size) -> Size:
    """An index below `extent`. Divisions and comparisons simplify by that range."""
    if extent == 1:
        return 0
    atom = _Axis(name)
    atom.extent = extent
    return Extent({(atom,): 1})


def axes(prefix: str, shape: Iterable[Size]) -> tuple[Size, ...]:
    """The indices `prefix0`, `prefix1`, ... of an element of `shape`."""
    return tuple(axis(f"{prefix}{position}", extent) for position, extent in enumerate(shape))


def name_of(size: Size) -> str | None:
    """The name of `size`, if it is a lone symbol."""
    match list(terms_of(size).items()):
        case [((atom,), 1)] if not isinstance(atom, _Call):
            return atom
    return None


def terms_of(size: Size) -> Mapping[Monomial, int]:
    if isinstance(size, Extent):
        return size.terms
    return {(): size} if size else {}


def call_of(atom: str) -> tuple[str, Size, Size] | None:
    """The function and arguments of a factor, or None when it is a symbol."""
    return (atom.function, atom.left, atom.right) if isinstance(atom, _Call) else None


def atoms(size: Size) -> Iterator[str]:
    """Every symbol and call in `size`, those inside calls included."""
    for monomial in terms_of(size):
        for atom in monomial:
            yield atom
            if isinstance(atom, _Call):
                yield from atoms(atom.left)
                yield from atoms(atom.right)


def symbols(*sizes: Size) -> set[str]:
    return {atom for size in sizes for atom in atoms(size) if not isinstance(atom, _Call)}


def axes_in(*sizes: Size) -> set[str]:
    return {atom for size in sizes for atom in atoms(size) if isinstance(atom, _Axis)}


def data_symbols(*sizes: Size) -> set[str]:
    return {atom for size in sizes for atom in atoms(size) if isinstance(atom, _Found)}


def is_linear(size: Size) -> bool:
    """Whether `size` holds no division, minimum or maximum of an axis."""
    calls = (atom for atom in atoms(size) if isinstance(atom, _Call))
    return not any(axes_in(call.left, call.right) for call in calls)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def ceildiv(size: Size, divisor: Size) -> Size:
    return (size + divisor - 1) // divisor


def floordiv(size: Size, divisor: Size) -> Size:
    """Division that rounds down, by a positive divisor."""
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor
    if size is OPEN or divisor is OPEN:
        return OPEN
    if size == divisor:
        return 1
    quotient, rest = _split_multiples(size, divisor)
    if lies_within(rest, divisor):
        return quotient
    if isinstance(divisor, int):
        # (4a + b) // 8 is a // 2 when b < 4.
        factors = {math.gcd(coefficient, divisor) for coefficient in terms_of(rest).values()}
        for factor in sorted(factors - {1, divisor}, reverse=True):
            coarse, fine = _split_multiples(rest, factor)
            if lies_within(fine, factor):
                return quotient + floordiv(coarse, divisor // factor)
    return quotient + _call("floordiv", rest, divisor)


def minimum(left: Size, right: Size) -> Size:
    if left is OPEN or right is OPEN:
        return OPEN
    if is_nonnegative(right - left):
        return left
    return right if is_nonnegative(left - right) else _call("min", left, right)


def maximum(left: Size, right: Size) -> Size:
    if left is OPEN or right is OPEN:
        return OPEN
    if is_nonnegative(right - left):
        return right
    return left if is_nonnegative(left - right) else _call("max", left, right)


FUNCTIONS = {"floordiv": floordiv, "min": minimum, "max": maximum}


def substitute(size: Size, values: Mapping[str, Size]) -> Size:
    """Replaces the symbols named in `values`, all at once, and simplifies."""
    if isinstance(size, int) or size is OPEN:
        return size
    return evaluate(size, values, FUNCTIONS)


def evaluate(size: Size, values: Mapping[str, Any], functions: Mapping[str, Any]) -> Any:
    """Computes `size` in any arithmetic, such as NumPy's. Symbols without a value stay."""
    total: Any = 0
    term: Any
    for monomial, term in terms_of(size).items():
        for atom in monomial:
            if isinstance(atom, _Call):
                arguments = (evaluate(part, values, functions) for part in (atom.left, atom.right))
                term = functions[atom.function](*arguments) * term
            else:
                term = (values[atom] if atom in values else Extent({(atom,): 1})) * term
        total = term + total
    return total


def evaluator(names: Sequence[str], sizes: Iterable[Size]) -> Callable[..., list[int]]:
    """A function from the values of `names` to those of `sizes`, far quicker than `substitute`."""
    variables = {name: f"v{at}" for at, name in enumerate(names)}
    lines = [f"def compute({', '.join(variables.values())}):"]

    def variable(atom: str) -> str:
        if isinstance(atom, _Call) and atom not in variables:
            call = f"{atom.function}({expression(atom.left)}, {expression(atom.right)})"
            variables[atom] = f"v{len(variables)}"
            lines.append(f"{variables[atom]} = {call}")
        return variables[atom]

    def expression(size: Size) -> str:
        terms = ("*".join([str(c), *map(variable, m)]) for m, c in terms_of(size).items())
        return f"sum([{', '.join(terms)}])"  # a long chain of + would overflow Python's compiler

    lines.append(f"return [{', '.join([*map(expression, sizes)])}]")
    scope: dict[str, Any] = {"floordiv": operator.floordiv}
    # The text holds nothing from outside but integers.
    exec("\n    ".join(lines), scope)  # noqa: S102
    return scope["compute"]


def stride(size: Size, name: str) -> Size | None:
    """How much `size` grows when the symbol `name` grows by one, or None if that varies."""
    terms: dict[Monomial, int] = {}
    for monomial, coefficient in terms_of(size).items():
        for atom in monomial:
            if isinstance(atom, _Call) and name in symbols(atom.left, atom.right):
                return None
        if name in monomial:
            if monomial.count(name) > 1:
                return None
            terms[tuple(atom for atom in monomial if atom != name)] = coefficient
    return _normalize(terms)


def flatten(index: Iterable[Size], shape: Iterable[Size]) -> Size:
    """The row-major position of `index` in `shape`."""
    position: Size = 0
    for coordinate, extent in zip(index, shape, strict=True):
        position = position * extent + coordinate
    return position


def unflatten(position: Size, shape: tuple[Size, ...]) -> tuple[Size, ...]:
    """The index in `shape` of a row-major position that lies inside it."""
    index: list[Size] = []
    outer: Size = 0
    for at, extent in enumerate(shape):
        if extent == 1:
            index.append(0)
            continue
        whole = position // product(shape[at + 1 :])
        index.append(whole - outer * extent)
        outer = whole
    return tuple(index)


def lies_within(index: Size, extent: Size) -> bool:
    """Whether `0 <= index < extent` is certain."""
    return is_nonnegative(index) and is_nonnegative(extent - 1 - index)


def is_nonnegative(size: Size) -> bool:
    """Whether `size >= 0` is certain."""
    if isinstance(size, int):
        return size >= 0
    least = _bound(size, upper=False)
    if least is None:
        return False
    floor = 0
    for monomial, coefficient in terms_of(least).items():
        calls = [atom for atom in monomial if isinstance(atom, _Call)]
        if (monomial and coefficient < 0) or not all(map(_is_nonnegative_call, calls)):
            return False
        floor += 0 if calls or any(isinstance(atom, _Found) for atom in monomial) else coefficient
    return floor >= 0


def _is_nonnegative_call(call: _Call) -> bool:
    signs = (is_nonnegative(call.left), is_nonnegative(call.right))
    return any(signs) if call.function == "max" else all(signs)


def _bound(size: Size, upper: bool) -> Size | None:
    """The largest or smallest that `size` can be, in terms of size symbols alone."""
    total: Size = 0
    for monomial, coefficient in terms_of(size).items():
        term: Size = coefficient
        for atom in monomial:
            factor = _bound_atom(atom, upper == (coefficient > 0))
            if factor is None or (len(monomial) > 1 and not is_nonnegative(factor)):
                return None
            term = term * factor
        total = total + term
    return total


def _bound_atom(atom: str, upper: bool) -> Size | None:
    if isinstance(atom, _Axis):
        if not upper:
            return 0
        return None if atom.extent is None else _bound(atom.extent - 1, upper)
    if not isinstance(atom, _Call):
        return Extent({(atom,): 1})
    if not axes_in(atom.left, atom.right):
        return Extent({(atom,): 1})
    left = _bound(atom.left, upper)
    right = _bound(atom.right, upper != (atom.function == "floordiv"))
    return None if left is None or right is None else FUNCTIONS[atom.function](left, right)


def _split_multiples(size: Size, divisor: Size) -> tuple[Size, Size]:
    """`size` as `quotient * divisor + rest`, where the quotient takes each term it can."""
    if len(terms_of(divisor)) != 1:
        return 0, size
    ((factors, scale),) = terms_of(divisor).items()
    quotient: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, coefficient in terms_of(size).items():
        remaining = list(monomial)
        for factor in factors:
            if factor in remaining:
                remaining.remove(factor)
        if not monomial and not factors:
            quotient[()], rest[()] = divmod(coefficient, scale)
        elif len(remaining) + len(factors) == len(monomial) and coefficient % scale == 0:
            quotient[tuple(remaining)] = coefficient // scale
        else:
            rest[monomial] = coefficient
    return _normalize(quotient), _normalize(rest)


def _call(function: str, left: Size, right: Size) -> Extent:
    atom = _Call(f"{function}({left}, {right})")
    atom.function, atom.left, atom.right = function, left, right
    return Extent({(atom,): 1})


def _normalize(terms: dict[Monomial, int]) -> Size:
    if 0 in terms.values():
        terms = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
    if len(terms) > 1 or (terms and () not in terms):
        return Extent(terms)
    return terms.get((), 0)
