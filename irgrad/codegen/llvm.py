"""Writes an LLVM function as text, which is several times faster than llvmlite's builder.

No LLVM IR pass runs on the result, so the writer does the two that matter: each pure instruction
is written once, and in the outermost loop that its operands allow.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import numpy as np


class Ref(NamedTuple):
    """An LLVM value."""

    text: str
    element: str
    lanes: int = 1
    """1 for a scalar."""
    depth: int = 0
    """How many loops and conditions enclose its definition."""

    @property
    def type(self) -> str:
        return vector_type(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


Integer = int | Ref


def vector_type(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def element_of(dtype: np.dtype) -> str:
    """The type in a register. In memory, a boolean takes a byte. A half is held as its bits."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return {4: "float", 8: "double"}[dtype.itemsize]
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def overload(element: str, lanes: int) -> str:
    """How a type is spelled in the name of an intrinsic."""
    name = {"float": "f32", "double": "f64", "ptr": "p0"}.get(element, element)
    return name if lanes == 1 else f"v{lanes}{name}"


def constant(number: float, element: str = "i64", lanes: int = 1) -> Ref:
    if element in ("float", "double"):
        with np.errstate(over="ignore"):
            exact = float(np.float32(number)) if element == "float" else float(number)
        text = "0x" + struct.pack(">d", exact).hex().upper()  # floats are written as doubles
    else:
        text = str(int(number))
    return Ref(text if lanes == 1 else f"splat ({element} {text})", element, lanes)


def constants(numbers: Sequence[int], element: str) -> Ref:
    return Ref("<" + ", ".join(f"{element} {int(n)}" for n in numbers) + ">", element, len(numbers))


def as_ref(number: Integer) -> Ref:
    return constant(number) if isinstance(number, int) else number


class _Scope:
    def __init__(self, label: str) -> None:
        self.lines: list[str] = []
        self.label = label
        """The block that the next line goes in."""
        self.known: dict[str, Ref] = {}


class Function:
    """The body of one function. `declarations` collects the intrinsics that it calls."""

    def __init__(self, declarations: dict[str, None]) -> None:
        self.declarations = declarations
        self._scopes = [_Scope("entry")]
        self._numbers = count()

    @property
    def depth(self) -> int:
        return len(self._scopes) - 1

    def finish(self, last: str = "ret void") -> str:
        lines = ["entry:", *self._scopes[0].lines, last]
        return "\n".join(["{", *(line if line[-1] == ":" else f"  {line}" for line in lines), "}"])

    def pure(self, instruction: str, element: str, lanes: int, *operands: Ref) -> Ref:
        """An instruction that may be shared, and moved out to where `operands` are defined."""
        depth = max([operand.depth for operand in operands], default=0)
        scope = self._scopes[depth]
        if instruction not in scope.known:
            scope.known[instruction] = result = Ref(
                f"%v{next(self._numbers)}", element, lanes, depth
            )
            scope.lines.append(f"{result.text} = {instruction}")
        return scope.known[instruction]

    def pinned(self, instruction: str, element: str, lanes: int = 1) -> Ref:
        """An instruction that must run just where it is written."""
        result = Ref(f"%v{next(self._numbers)}", element, lanes, self.depth)
        self.effect(f"{result.text} = {instruction}")
        return result

    def effect(self, instruction: str) -> None:
        self._scopes[-1].lines.append(instruction)

    def call(self, name: str, returns: str, *arguments: Ref) -> str:
        """The text of a call, whose callee it declares."""
        self.declarations[f"declare {returns} @{name}({', '.join(a.type for a in arguments)})"] = (
            None
        )
        return f"call {returns} @{name}({', '.join(map(str, arguments))})"

    def intrinsic(self, name: str, *arguments: Ref) -> Ref:
        """A pure intrinsic whose arguments and result have one type."""
        arguments = self.level(*arguments)
        first = arguments[0]
        text = self.call(
            f"llvm.{name}.{overload(first.element, first.lanes)}", first.type, *arguments
        )
        return self.pure(text, first.element, first.lanes, *arguments)

    def splat(self, value: Ref, lanes: int) -> Ref:
        if value.lanes == lanes:
            return value
        if value.text[0] != "%":
            return Ref(f"splat ({value})", value.element, lanes)
        wide = vector_type(value.element, lanes)
        one = self.pure(f"insertelement {wide} poison, {value}, i32 0", value.element, lanes, value)
        text = f"shufflevector {one}, {wide} poison, <{lanes} x i32> zeroinitializer"
        return self.pure(text, value.element, lanes, one)

    def level(self, *values: Ref) -> tuple[Ref, ...]:
        """The values as vectors, if any is one."""
        lanes = max([value.lanes for value in values])
        return tuple([self.splat(value, lanes) for value in values])

    def binary(self, opcode: str, left: Integer, right: Integer) -> Ref:
        a, b = self.level(as_ref(left), as_ref(right))
        element = "i1" if "cmp" in opcode else a.element
        return self.pure(f"{opcode} {a}, {b.text}", element, a.lanes, a, b)

    def select(self, condition: Ref, if_true: Integer, if_false: Integer) -> Ref:
        condition, a, b = self.level(condition, as_ref(if_true), as_ref(if_false))
        return self.pure(f"select {condition}, {a}, {b}", a.element, a.lanes, condition, a, b)

    def convert(self, opcode: str, value: Ref, element: str) -> Ref:
        text = f"{opcode} {value} to {vector_type(element, value.lanes)}"
        return self.pure(text, element, value.lanes, value)

    def offset(self, pointer: Ref, element: str, index: Integer) -> Ref:
        if index == 0:
            return pointer
        index = as_ref(index)
        text = f"getelementptr {element}, {pointer}, {index}"
        return self.pure(text, "ptr", max(pointer.lanes, index.lanes), pointer, index)

    def stack(self, element: str, size: int) -> Ref:
        result = Ref(f"%v{next(self._numbers)}", "ptr")
        self._scopes[0].lines.insert(0, f"{result.text} = alloca {element}, i64 {size}, align 64")
        return result

    def add(self, left: Integer, right: Integer) -> Integer:
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        return left if right == 0 else right if left == 0 else self.binary("add", left, right)

    def subtract(self, left: Integer, right: Integer) -> Integer:
        return self.add(left, -right) if isinstance(right, int) else self.binary("sub", left, right)

    def multiply(self, left: Integer, right: Integer) -> Integer:
        if isinstance(left, int) and isinstance(right, int):
            return left * right
        if 0 in (left, right):
            return 0
        return left if right == 1 else right if left == 1 else self.binary("mul", left, right)

    def minimum(self, left: Integer, right: Integer) -> Integer:
        if isinstance(left, int) and isinstance(right, int):
            return min(left, right)
        return self.intrinsic("smin", as_ref(left), as_ref(right))

    def maximum(self, left: Integer, right: Integer) -> Integer:
        if isinstance(left, int) and isinstance(right, int):
            return max(left, right)
        return self.intrinsic("smax", as_ref(left), as_ref(right))

    def floordiv(self, left: Integer, right: Integer) -> Integer:
        """By a positive divisor."""
        if isinstance(left, int) and isinstance(right, int):
            return left // right
        if isinstance(right, int) and right.bit_count() == 1:
            return self.binary("ashr", left, right.bit_length() - 1) if right > 1 else left
        if not isinstance(right, int):  # an empty axis must not trap in code that it never runs
            right = self.maximum(right, 1)
        # For a negative number, rounding down is the complement of the complement's quotient.
        sign = self.binary("ashr", left, 63)
        return self.binary("xor", self.binary("udiv", self.binary("xor", left, sign), right), sign)

    def loop(
        self,
        start: Integer,
        stop: Integer | Callable[[], Ref],
        step: int,
        carried: Sequence[Ref],
        body: Callable[[Integer, Sequence[Ref]], Sequence[Ref]],
        may_be_empty: bool = True,
    ) -> Sequence[Ref]:
        """Runs `body` on each index with the carried values, which it returns anew.

        `stop` may also be a function that writes the test for another trip.
        """
        if isinstance(start, int) and isinstance(stop, int):
            if stop <= start + step:
                return body(start, carried) if start < stop else carried
            may_be_empty = False
        name, outer = f"loop{next(self._numbers)}", self._scopes[-1]

        def goes_on(index: Integer) -> Ref:
            return stop() if callable(stop) else self.binary("icmp slt", index, stop)

        enter = goes_on(start) if may_be_empty else None
        self._scopes.append(inner := _Scope(name))
        initial = [as_ref(start), *carried]
        current = [
            value._replace(text=f"%v{next(self._numbers)}", depth=self.depth) for value in initial
        ]
        results = body(current[0], current[1:])
        following = [self.binary("add", current[0], step), *results]
        again = goes_on(following[0])
        self._scopes.pop()

        def merge(first: Ref, later: Ref) -> str:
            return f"phi {first.type} [{first.text}, %{before}], [{later.text}, %{inner.label}]"

        before, outer.label = outer.label, f"{name}.end"
        outer.lines += [
            f"br label %{name}"
            if enter is None
            else f"br {enter}, label %{name}, label %{name}.end",
            f"{name}:",
            *(
                f"{now.text} = {merge(*pair)}"
                for now, *pair in zip(current, initial, following, strict=True)
            ),
            *inner.lines,
            f"br {again}, label %{name}, label %{name}.end",
            f"{name}.end:",
        ]
        if enter is None:
            return [result._replace(depth=min(result.depth, self.depth)) for result in results]
        pairs = zip(carried, results, strict=True)
        return [
            self.pinned(merge(first, last), first.element, first.lanes) for first, last in pairs
        ]

    def leave(self, status: Ref) -> None:
        """Returns from the function. What is written after it is never reached."""
        scope = self._scopes[-1]
        scope.label = f"unreached{next(self._numbers)}"
        scope.lines += [f"ret {status}", f"{scope.label}:"]

    @contextmanager
    def when(self, condition: Ref) -> Iterator[None]:
        name, outer = f"if{next(self._numbers)}", self._scopes[-1]
        self._scopes.append(inner := _Scope(name))
        yield
        self._scopes.pop()
        outer.label = f"{name}.end"
        outer.lines += [
            f"br {condition}, label %{name}, label %{name}.end",
            f"{name}:",
            *inner.lines,
        ]
        outer.lines += [f"br label %{name}.end", f"{name}.end:"]
