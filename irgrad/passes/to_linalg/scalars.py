"""Single elements and sizes, as ops of the `arith` and `math` dialects."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from xdsl.dialects import arith, builtin, math
from xdsl.ir import Block, Operation, SSAValue

from irgrad.dialects.extents import Size
from irgrad.dialects.literals import literal_key
from irgrad.dialects.op import Attrs, TensorOp
from irgrad.dialects.specs import BOOL, FLOAT32, HALVES, INT64, TensorSpec, element_type, kind_of
from irgrad.dialects.translation import Rule, RuleEmitter, safely_divided
from irgrad.dialects.value import Value

INDEX = builtin.IndexType()


def signless(dtype: np.dtype) -> Any:
    """MLIR's arithmetic has signs in its ops, and none in its types."""
    return builtin.i8 if dtype.kind == "u" else element_type(dtype)


def as_signless(array: np.ndarray) -> np.ndarray:
    return array.view(np.int8) if array.dtype.kind == "u" else array


def _by_kind(*ops: Any) -> Rule:
    """`ops` are for floats, for signed integers, and for the rest. The last one given serves on."""

    def write(scalars: "Scalars", _: TensorSpec, *operands: Value) -> Any:
        op = ops[min("fiub".index(kind_of(operands[-1].dtype)), len(ops) - 1)]
        return scalars.add(op(*(x.ref for x in operands)))

    return write


def _comparison(on_floats: str, signed: str, unsigned: str) -> Rule:
    return _by_kind(
        lambda x, y: arith.CmpfOp(x, y, on_floats),
        lambda x, y: arith.CmpiOp(x, y, signed),
        lambda x, y: arith.CmpiOp(x, y, unsigned),
    )


def _elementary(op: Callable[..., Operation]) -> Rule:
    """MLIR can expand these only in float32. float64 takes our polynomials, to need no libm."""
    rule = _by_kind(op)
    return lambda scalars, y, *xs: rule(scalars, y, *xs) if y.dtype == FLOAT32 else None


def _full(scalars: "Scalars", _: TensorSpec, *, value: Any, dtype: np.dtype, **__: Any) -> Any:
    if not isinstance(value, int | float):
        return scalars.size(value)
    if kind_of(dtype) == "f":
        return scalars.add(arith.ConstantOp(builtin.FloatAttr(value, signless(dtype))))
    number = int(as_signless(np.array(value, dtype)))
    return scalars.add(arith.ConstantOp.from_int_and_width(number, signless(dtype)))


def _negate(scalars: "Scalars", _: TensorSpec, x: Value) -> Any:
    return scalars.add(arith.NegfOp(x.ref)) if x.spec.is_float else 0 - x


def _abs(scalars: "Scalars", _: TensorSpec, x: Value) -> Any:
    return scalars.add(math.AbsFOp(x.ref)) if x.spec.is_float else (x < 0).where(-x, x)


def _floor_divide(scalars: "Scalars", _: TensorSpec, x: Value, y: Value) -> Value:
    op = arith.FloorDivSIOp if x.dtype.kind == "i" else arith.DivUIOp
    return safely_divided(x, y, lambda a, b: scalars.wrap(op(a.ref, b.ref), x.dtype))


def _shift(op: Callable[..., Operation]) -> Rule:
    """A distance past the width would be poison."""
    return lambda scalars, _, x, by: scalars.add(op(x.ref, (by & 8 * x.dtype.itemsize - 1).ref))


def _cast(scalars: "Scalars", result: TensorSpec, x: Value, *, dtype: np.dtype) -> Any:
    if FLOAT32 not in (x.dtype, dtype) and not HALVES.isdisjoint((x.dtype, dtype)):
        return x.astype(FLOAT32).astype(dtype)
    if dtype == BOOL:
        return ~x.equal(0)
    grows, is_signed = dtype.itemsize > x.dtype.itemsize or x.dtype == BOOL, x.dtype.kind == "i"
    op: Any
    if x.spec.is_float and result.is_float:
        op = arith.ExtFOp if grows else arith.TruncFOp
    elif x.spec.is_float:
        if dtype.itemsize < 4:
            return x.astype(np.dtype("int32")).astype(dtype)
        op = arith.FPToSIOp
    elif result.is_float:
        op = arith.SIToFPOp if is_signed else arith.UIToFPOp
    elif signless(dtype) == x.ref.type:
        return x.ref
    else:
        op = (arith.ExtSIOp if is_signed else arith.ExtUIOp) if grows else arith.TruncIOp
    return scalars.add(op(x.ref, signless(dtype)))


def _bitcast(scalars: "Scalars", _: TensorSpec, x: Value, *, dtype: np.dtype) -> SSAValue:
    target = signless(dtype)
    return x.ref if target == x.ref.type else scalars.add(arith.BitcastOp(x.ref, target))


class Scalars(RuleEmitter):
    """Adds ops to the end of `block`. A value has no axis, and its `ref` is an SSA scalar."""

    rules = {  # noqa: RUF012
        "core.full": _full,
        "core.add": _by_kind(arith.AddfOp, arith.AddiOp),
        "core.subtract": _by_kind(arith.SubfOp, arith.SubiOp),
        "core.multiply": _by_kind(arith.MulfOp, arith.MuliOp),
        "core.multiply_add": _by_kind(math.FmaOp),
        "core.divide": _by_kind(arith.DivfOp),
        "core.floor_divide": _floor_divide,
        "core.negate": _negate,
        "core.abs": _abs,
        "core.maximum": _by_kind(arith.MaximumfOp, arith.MaxSIOp, arith.MaxUIOp),
        "core.minimum": _by_kind(arith.MinimumfOp, arith.MinSIOp, arith.MinUIOp),
        "core.floor": _by_kind(math.FloorOp),
        "core.round": _by_kind(math.RoundEvenOp),
        "core.sqrt": _by_kind(math.SqrtOp),
        "core.exp": _elementary(math.ExpOp),
        "core.expm1": _elementary(math.ExpM1Op),
        "core.log": _elementary(math.LogOp),
        "core.log1p": _elementary(math.Log1pOp),
        "core.sin": _elementary(math.SinOp),
        "core.cos": _elementary(math.CosOp),
        "core.tanh": _elementary(math.TanhOp),
        "core.erf": _elementary(math.ErfOp),
        "core.equal": _comparison("oeq", "eq", "eq"),
        "core.less": _comparison("olt", "slt", "ult"),
        "core.less_equal": _comparison("ole", "sle", "ule"),
        "core.and": _by_kind(arith.AndIOp),
        "core.or": _by_kind(arith.OrIOp),
        "core.xor": _by_kind(arith.XOrIOp),
        "core.shift_left": _shift(arith.ShLIOp),
        "core.shift_right": _shift(arith.ShRUIOp),
        "core.where": _by_kind(arith.SelectOp),
        "core.cast": _cast,
        "core.bitcast": _bitcast,
    }

    def __init__(self) -> None:
        self.block, self.symbols = Block(), {}
        self.location: builtin.LocationAttr = builtin.UnknownLoc()
        self._shared: MutableMapping[Hashable, Any] = {}

    def insert(self, op: Operation) -> Sequence[SSAValue]:
        op.location = self.location
        self.block.add_op(op)
        return op.results

    def add(self, op: Operation) -> SSAValue:
        return self.insert(op)[0]

    def wrap(self, source: Operation | SSAValue, dtype: np.dtype) -> Value:
        ref = self.add(source) if isinstance(source, Operation) else source
        return Value(self, ref, TensorSpec((), dtype))

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def write(
        self, op: type[TensorOp], spec: TensorSpec, operands: Sequence[Value], attrs: Attrs
    ) -> Any:
        key = op, *((x.ref, x.dtype) for x in operands), *map(literal_key, attrs.values())
        return self._once(key, lambda: RuleEmitter.write(self, op, spec, operands, attrs))

    def from_index(self, source: Operation | SSAValue) -> Value:
        index = self.add(source) if isinstance(source, Operation) else source
        self._shared[
            INDEX, (size := self.wrap(arith.IndexCastOp(index, builtin.i64), INT64)).ref
        ] = index
        return size

    def index(self, size: Size | Value) -> SSAValue:
        if isinstance(size, int):
            constant = builtin.IntegerAttr(size, INDEX)
            return self._once((INDEX, size), lambda: self.add(arith.ConstantOp(constant)))
        ref = self.size(size).ref
        return self._once((INDEX, ref), lambda: self.add(arith.IndexCastOp(ref, INDEX)))

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Writes into a nested block meanwhile."""
        outer = self.block, self._shared, self.symbols
        self.block, self._shared, self.symbols = (
            block,
            ChainMap({}, self._shared),
            dict(self.symbols),
        )
        try:
            yield block
        finally:
            self.block, self._shared, self.symbols = outer
