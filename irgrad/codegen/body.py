"""Writes the scalar ops of a kernel's body. A target adds the loops around them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from irgrad.codegen.instructions import Instructions
from irgrad.codegen.llvm import Function, Integer, Ref, as_ref, constant, element_of
from irgrad.dialects import extents
from irgrad.dialects.core import CheckIndexOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import Extent, Size
from irgrad.dialects.families import PointwiseOp
from irgrad.dialects.kernel import AccessOp, LaunchOp, LoadOp, LoopOp, ScalarOp, StoreOp, YieldOp
from irgrad.dialects.kernel.grids import identity
from irgrad.dialects.kernel.pairs import split
from irgrad.dialects.specs import BOOL, INT64, spec_of
from irgrad.dialects.value import Value


def write_index(function: Function, index: Size, symbols: Mapping[str, Integer]) -> Integer:
    total: Integer = 0
    for term in index_terms(function, index, symbols):
        total = function.add(total, term)
    return total


def index_terms(function: Function, index: Size, symbols: Mapping[str, Integer]) -> list[Integer]:
    """A sum's terms: outermost first, so that partial sums leave loops, and the constant last."""
    operations = {"floordiv": function.floordiv, "min": function.minimum, "max": function.maximum}
    terms, number = [], 0
    for monomial, coefficient in extents.terms_of(index).items():
        factors: list[Integer] = []
        for atom in monomial:
            if call := extents.call_of(atom):
                arguments = (write_index(function, part, symbols) for part in call[1:])
                factors.append(operations[call[0]](*arguments))
            elif atom in symbols:
                factors.append(symbols[atom])
            else:
                raise IRError(f"{index} uses {atom}, which nothing defines")
        term: Integer = coefficient
        for factor in sorted(factors, key=_depth):
            term = function.multiply(factor, term)
        if isinstance(term, int):
            number += term
        else:
            terms.append(term)
    return [*sorted(terms, key=_depth), number]


def _depth(value: Integer) -> int:
    return -1 if isinstance(value, int) else value.depth


def memory_element(dtype: np.dtype) -> str:
    return "i8" if dtype == BOOL else element_of(dtype)


class BodyWriter:
    """Writes ops for the point of the iteration space that `symbols` holds.

    `buffers` are the pointers behind the block's arguments, and `failure` the call's error record.
    """

    def __init__(
        self,
        function: Function,
        launch: LaunchOp,
        buffers: Sequence[Ref],
        sizes: Mapping[str, Integer],
        failure: Ref,
    ) -> None:
        self.function, self.launch, self.failure = function, launch, failure
        self.instructions = Instructions(function)
        self.buffers: dict[SSAValue, Ref] = dict(zip(launch.body.args, buffers, strict=True))
        self.symbols = dict(sizes)
        self.values: dict[SSAValue, Value] = {}

    def write_loop(self, loop: LoopOp) -> Sequence[Value]:
        raise NotImplementedError

    def read(self, op: AccessOp, guard: Ref | None) -> Ref:
        """The element in memory, or zero where `guard` is false."""
        raise NotImplementedError

    def write(self, op: StoreOp, value: Ref) -> None:
        raise NotImplementedError

    def report(self, check: int, is_bad: Ref, index: Ref, limit: Ref) -> None:
        """Records the first bad index of the call: the number of its check, it, and its limit."""
        function = self.function
        with function.when(is_bad):
            swap = function.pinned(
                f"cmpxchg {self.failure}, i64 0, i64 {check} monotonic monotonic", "{i64, i1}"
            )
            with function.when(function.pinned(f"extractvalue {swap}, 1", "i1")):
                for word, value in enumerate((index, limit), 1):
                    function.effect(f"store {value}, {function.offset(self.failure, 'i64', word)}")

    def index(self, index: Size) -> Integer:
        return write_index(self.function, index, self.symbols)

    def index_value(self, index: Size) -> Ref:
        """An index as an operand of arithmetic."""
        return as_ref(self.index(index))

    def address(self, op: AccessOp, symbols: Mapping[str, Integer] | None = None) -> Ref:
        pointer, element = self.buffers[op.buffer], memory_element(spec_of(op.buffer.type).dtype)
        terms = index_terms(self.function, op.attrs["at"], symbols or self.symbols)
        if op.row is not None:
            terms.insert(
                -1, self.function.multiply(self.values[op.row].ref, self.index(op.attrs["step"]))
            )
        for term in terms:
            pointer = self.function.offset(pointer, element, term)
        return pointer

    def write_ops(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            try:
                self.values.update(zip(op.results, self._write_op(op), strict=True))
            except IRError as error:
                raise error.at(op.location, op.name) from None

    def initial_totals(self, loop: LoopOp, lanes: int = 1) -> list[Ref]:
        dtypes = [spec_of(result.type).dtype for result in loop.results]
        pairs = zip(loop.attrs["combine"], dtypes, strict=True)
        return [constant(identity(how, dtype), element_of(dtype), lanes) for how, dtype in pairs]

    def fold_step(self, loop: LoopOp, totals: Sequence[Ref]) -> list[Ref]:
        """Writes one iteration of a loop, and gives the new totals."""
        self.write_ops(loop.body.ops)
        following = []
        for (how, terms), total in zip(loop.folds(), totals, strict=True):
            values = [self.values[term] for term in terms]
            for side in zip(*map(split, values), strict=True) if loop.attrs["pairs"] else [values]:
                wrapped = self.instructions.wrap(total, side[0].dtype)
                total = self.instructions.combine(how, wrapped, *side).ref
            following.append(total)
        return following

    def _write_op(self, op: Operation) -> Sequence[Value]:
        wrap, function = self.instructions.wrap, self.function
        if isinstance(op, ScalarOp):
            number: Any = op.attrs["value"]
            if isinstance(number, Extent):
                return [wrap(self.index_value(number), INT64)]
            return [self.instructions.full((), number, op.attrs["dtype"])]
        if isinstance(op, LoadOp):
            return [self._load(op, None if op.guard is None else self.values[op.guard].ref)]
        if isinstance(op, StoreOp):
            value = self.values[op.operands[1]]
            if op.row is not None and op.attrs["combine"] != "set":
                value = self.instructions.combine(op.attrs["combine"], self._load(op, None), value)
            ref = value.ref
            self.write(op, function.convert("zext", ref, "i8") if value.dtype == BOOL else ref)
            return []
        if isinstance(op, CheckIndexOp):
            index, limit = (self.values[operand].ref for operand in op.operands)
            is_bad = function.binary("icmp uge", index, limit)  # a negative index is a huge one
            self.report(self.launch.checks.index(op) + 1, is_bad, index, limit)
            return [wrap(function.select(is_bad, 0, index), INT64)]
        if isinstance(op, PointwiseOp):
            return [
                self.instructions.emit(type(op), *(self.values[x] for x in op.operands), **op.attrs)
            ]
        if isinstance(op, LoopOp):
            return self.write_loop(op)
        if isinstance(op, YieldOp):
            return []
        raise IRError("cannot stand in a kernel")

    def _load(self, op: AccessOp, guard: Ref | None) -> Value:
        dtype, ref = spec_of(op.buffer.type).dtype, self.read(op, guard)
        if dtype == BOOL:
            ref = self.function.binary("icmp ne", ref, constant(0, "i8"))
        return self.instructions.wrap(ref, dtype)
