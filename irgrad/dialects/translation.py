"""What the translations into other IRs share. They read a function as `name-sizes` leaves it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeAlias

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation, SSAValue

from irgrad.dialects import extents
from irgrad.dialects.control import HostCallOp, IfOp, LoopOp
from irgrad.dialects.control.regions import found_sizes
from irgrad.dialects.core import BroadcastSizeOp
from irgrad.dialects.errors import IRError, describe_location
from irgrad.dialects.extents import Extent, Size
from irgrad.dialects.families import CompositeOp, PointwiseOp
from irgrad.dialects.kernel import RequireOp, SizeOp
from irgrad.dialects.op import Attrs, TensorOp
from irgrad.dialects.specs import INT64, Number, TensorSpec, spec_of
from irgrad.dialects.value import Emitter, Sizes, Value

Rule: TypeAlias = Callable[..., Any]
"""Takes the emitter, the result's spec, the operands and the attributes. It gives a `Value`, the
`ref` of one, or None to leave the op to its `scalar` body or its `definition`."""


class Untranslatable(IRError):
    """The other IR cannot express an op."""


class Made(Value):
    """A value that remembers its op, so that folds and patterns can look back."""

    __slots__ = ("attrs", "op", "operands")
    __match_args__ = ("name", "operands", "attrs")
    op: type[TensorOp]
    operands: Sequence[Value]
    attrs: Attrs

    @property
    def name(self) -> str:
        return self.op.name


class RuleEmitter(Emitter):
    """Folds each op, and then writes it by its rule or else in simpler ops."""

    rules: ClassVar[Mapping[str, Rule]]
    symbols: dict[str, Value]
    """The value of each size symbol, as an int64 scalar."""

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        attrs = op.defaults | attrs
        spec = op.infer(*(x.spec for x in operands), **attrs)
        assert spec is not None
        folded = op.fold(*operands, **attrs)
        if folded is None and issubclass(op, PointwiseOp):
            folded = op.fold_splats(operands, attrs)
        if folded is not None and folded.spec == spec:
            return folded
        written = self.write(op, spec, operands, attrs)
        made = Made(self, written.ref if isinstance(written, Value) else written, spec)
        made.op, made.operands, made.attrs = op, operands, attrs
        return made

    def write(
        self, op: type[TensorOp], spec: TensorSpec, operands: Sequence[Value], attrs: Attrs
    ) -> Any:
        rule = self.rules.get(op.name)
        if rule and (written := rule(self, spec, *operands, **attrs)) is not None:
            return written
        if issubclass(op, CompositeOp):
            return op.definition(*operands, **attrs)
        if issubclass(op, PointwiseOp) and op.scalar is not None:
            return op.scalar(*operands, **attrs)
        raise Untranslatable("has no counterpart")

    def producer(
        self, value: Value, kind: type = object
    ) -> tuple[type[TensorOp], Sequence[Value], Attrs] | None:
        is_wanted = isinstance(value, Made) and issubclass(value.op, kind)
        return (value.op, value.operands, value.attrs) if is_wanted else None  # type: ignore[attr-defined]

    def full(self, shape: Sizes, number: Number | Extent, dtype: np.dtype) -> Value:
        if isinstance(number, Extent) and dtype != INT64:
            return super().full(shape, number, INT64).astype(dtype)
        return super().full(shape, number, dtype)

    def size(self, size: Size | Value) -> Value:
        """Computes a size, as an int64 scalar."""
        if isinstance(size, Extent):
            functions = {
                "floordiv": lambda a, b: self.size(a) // b,
                "min": lambda a, b: self.size(a).minimum(b),
                "max": lambda a, b: self.size(a).maximum(b),
            }
            return extents.evaluate(size, self.symbols, functions)
        return size if isinstance(size, Value) else self.full((), size, INT64)


def safely_divided(x: Value, y: Value, divide: Callable[[Value, Value], Value]) -> Value:
    """`core.floor_divide`, given a division that may trap when the divisor is 0 or -1."""
    is_special = y.equal(0) | y.equal(-1) if y.dtype.kind == "i" else y.equal(0)
    return is_special.where(x * y, divide(x, is_special.where(1, y)))


class Translator(RuleEmitter):
    """Translates blocks. It goes on past the ops that it cannot translate, to list them all."""

    def __init__(self) -> None:
        self.location: LocationAttr | None = None
        self._faults: dict[tuple[str | None, str], None] = {}

    def define(self, symbol: str, size: Value) -> None:
        """Gives a symbol the value of an int64 tensor with no axis."""
        raise NotImplementedError

    def measure(self, symbol: str, x: Value, axis: int) -> None:
        """Gives a symbol the size of an axis."""
        raise NotImplementedError

    def require(self, margin: Size) -> None:
        """The ops that follow assume that `margin` is not negative."""
        raise NotImplementedError

    def branch(self, op: IfOp, condition: Value, *captures: Value) -> list[Value]:
        raise NotImplementedError

    def loop(
        self, op: LoopOp, state: Sequence[Value], sliced: Sequence[Value], captures: Sequence[Value]
    ) -> list[Value]:
        raise NotImplementedError

    @contextmanager
    def in_region(self) -> Iterator[None]:
        """The symbols that get values meanwhile are forgotten afterwards."""
        outer = self.symbols, self.location
        self.symbols = dict(self.symbols)
        try:
            yield
        finally:
            self.symbols, self.location = outer

    def run(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Translates the ops of a block, and gives what it yields or returns."""
        values: dict[SSAValue, Value] = dict(zip(block.args, arguments, strict=True))
        self.find_sizes(arguments)
        *ops, end = block.ops
        for op in ops:
            self.location = op.location
            try:
                results = self.visit(op, [values[x] for x in op.operands])
            except Untranslatable as error:
                self._faults[describe_location(op.location), f"{op.name} {error.message}"] = None
                results = [self._stand_in(spec_of(y.type)) for y in op.results]
            values.update(zip(op.results, results, strict=True))
            self.find_sizes(results)
        return [values[y] for y in end.operands]

    def find_sizes(self, values: Iterable[Value]) -> None:
        for x in values:
            for symbol, axis in found_sizes(x.spec).items():
                if symbol not in self.symbols:
                    self.measure(symbol, x, axis)

    def visit(self, op: Operation, operands: list[Value]) -> list[Value]:
        match op:
            case BroadcastSizeOp():  # its fold would take the sizes to be equal
                left, right = operands
                return [left.equal(1).where(right, left)]
            case TensorOp() if op.results:
                return [self.emit(type(op), *operands, **op.attrs)]
            case IfOp():
                return self.branch(op, *operands)
            case LoopOp(carried=carried, own_operand_count=own):
                for first, last in zip(operands[:carried], op.results, strict=False):
                    for symbol, axis in found_sizes(spec_of(last.type)).items():
                        if extents.name_of(first.shape[axis]) != symbol:  # it changes
                            self.symbols.pop(symbol, None)  # a loop that is run twice has it twice
                return self.loop(op, operands[:carried], operands[carried:own], operands[own:])
            case SizeOp():
                self.define(str(op.attrs["symbol"]), *operands)
                return []
            case RequireOp():
                self.require(op.attrs["margin"])
                return []
            case HostCallOp():
                raise Untranslatable(f"runs '{op.attrs['callee']}' in Python")
        raise Untranslatable("has no counterpart")

    def _stand_in(self, spec: TensorSpec) -> Value:
        for symbol in extents.symbols(*spec.shape) - self.symbols.keys():
            self.define(symbol, self.full((), 1, INT64))
        return self.unknown(spec)

    def unknown(self, spec: TensorSpec) -> Value:
        """Any value, to go on with after a fault."""
        raise NotImplementedError

    def raise_faults(self, task: str) -> None:
        if self._faults:
            lines = (f"\n  {place or 'unknown place'}: {what}" for place, what in self._faults)
            raise Untranslatable(f"cannot {task}, because of these ops:{''.join(lines)}")
