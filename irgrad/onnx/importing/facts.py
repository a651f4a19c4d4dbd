"""What is known of small tensors while a graph is recorded.

ONNX computes with shapes as it does with data. To see through that, each op that a converter adds
is also run on NumPy arrays where its operands are known. Where some elements are open sizes, the
array holds objects: numbers, and a scalar `Value` for each of the others.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from irgrad.dialects import core
from irgrad.dialects.builder import Builder
from irgrad.dialects.core.logic import CastOp, WhereOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.families import PointwiseOp, ViewOp
from irgrad.dialects.op import Attrs, TensorOp, evaluate_quietly
from irgrad.dialects.specs import BOOL, INT32, INT64, TensorSpec
from irgrad.dialects.value import Sizes, Value
from irgrad.onnx.importing.errors import UndecidedError
from irgrad.tensor.promotion import constant
from irgrad.tensor.sizes import to_sizes

MAX_KNOWN = 64
"""The most elements of a tensor that is worked out."""

_KEEP_SIGN = {
    f"core.{x}" for x in ("add", "multiply", "floor_divide", "remainder", "minimum", "maximum")
}
_COMPARISONS = {"core.equal", "core.less", "core.less_equal"}
_ON_SIZES = {*_KEEP_SIGN, *_COMPARISONS, "core.subtract", "core.where", "core.xor", "core.cast"}


class Facts:
    """Elements of int32 tensors are held as int64 values, since they come only from sizes."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._arrays: dict[SSAValue, np.ndarray] = {}
        self._from_sizes: dict[SSAValue, bool] = {}
        """The scalars that depend on sizes alone, each with whether it cannot be negative."""

    def as_size(self, size: Any) -> Any:
        """Notes that an entry of `Sizes` is the size of a tensor, and so is not negative."""
        if isinstance(size, Value):
            owner = size.ref.owner
            if not isinstance(owner, core.DimOp) and owner.parent is not self._builder.block:
                size = size.maximum(0)  # it may be negative whenever this region does not run
            self._from_sizes[size.ref] = True
        return size

    def is_data(self, entry: Any) -> bool:
        """Whether an entry of `sizes` may depend on more than the shapes of tensors."""
        return isinstance(entry, Value) and entry.ref not in self._from_sizes

    def known(self, value: Value) -> np.ndarray | None:
        array = self._elements(value)
        return None if array is None or array.dtype == object else array

    def require_known(self, value: Value, what: str) -> np.ndarray:
        if (array := self.known(value)) is None:
            raise UndecidedError(f"{what} must not depend on inputs or open sizes", value)
        return array

    def sizes(self, value: Value) -> Sizes:
        if (array := self._elements(value)) is not None:
            return tuple(array.ravel().tolist())
        if not _is_small(value.spec):
            raise UndecidedError(f"cannot take {value.spec} as a list of sizes", value)
        return to_sizes(value)

    def simplest(self, value: Value) -> Value:
        """A constant or a lone size, if `value` is one."""
        array = self._elements(value)
        if array is None or (array.dtype == object and array.size > 1):
            return value
        if array.dtype == object:
            simple = array.item().astype(value.dtype)
            simple = simple.reshape(value.shape) if value.rank else simple
        else:
            simple = self.constant(array)
        self._arrays[simple.ref] = array
        return simple

    def constant(self, array: np.ndarray) -> Value:
        first = array.ravel()[:1]
        if (
            array.size <= MAX_KNOWN
            and array.size
            and array.tobytes() == first.tobytes() * array.size
        ):
            return self._builder.full(array.shape, first.item(), array.dtype)
        return constant(array)

    def learn(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            if isinstance(op, TensorOp) and op.shareable and op.operands and _is_small(op.spec):
                operands, attrs = self._builder.unpack(op)
                if (array := self._evaluate(type(op), operands, attrs, op.spec)) is not None:
                    self._arrays[op.results[0]] = array

    def _elements(self, value: Value) -> np.ndarray | None:
        if value.ref in self._arrays:
            return self._arrays[value.ref]
        op = value.ref.owner
        if isinstance(op, core.DenseOp):
            return op.attrs["value"]
        if isinstance(op, core.FullOp | core.IotaOp) and _is_small(value.spec):
            return evaluate_quietly(type(op), [], self._builder.unpack(op)[1])
        return _objects([value], ()) if value.dtype == INT64 and not value.rank else None

    def _evaluate(
        self, op: type[TensorOp], operands: Sequence[Value], attrs: Attrs, spec: TensorSpec
    ) -> np.ndarray | None:
        lists = (each for each in attrs.values() if isinstance(each, tuple))
        if not operands or any(isinstance(item, Value) for each in lists for item in each):
            return None
        if "stride" in attrs:  # its small result may come from a vast padded image
            return None
        arrays: list[Any] = list(map(self._elements, operands))
        if op is core.ConcatOp and spec.dtype == INT64 and spec.rank == 1:
            pairs = zip(arrays, operands, strict=True)
            arrays = [_objects(to_sizes(x), x.shape) if a is None else a for a, x in pairs]
        if any(array is None for array in arrays):
            return None
        try:
            if all(array.dtype != object for array in arrays):
                return evaluate_quietly(op, arrays, attrs)
            if op is core.GatherOp and arrays[1].dtype != object or _moves_elements(op):
                return _tidied(np.asarray(op.evaluate(*arrays, **attrs), object), spec)
        except IRError:  # such as a bad index, which is a fault only if the op runs
            return None
        if op.name not in _ON_SIZES or spec.dtype not in (BOOL, INT32, INT64):
            return None
        if spec.dtype == INT32 and any(self.is_data(x) for array in arrays for x in array.flat):
            return None
        assert issubclass(op, PointwiseOp)
        rows = zip(*(array.ravel().tolist() for array in arrays), strict=True)
        dtypes = [x.dtype for x in operands]
        return _tidied(
            _objects([self._apply(op, x, dtypes, attrs) for x in rows], spec.shape), spec
        )

    def _apply(
        self, op: type[PointwiseOp], entries: Sequence[Any], dtypes: list[np.dtype], attrs: Attrs
    ) -> Any:
        """One element of a pointwise op's result."""
        if not any(isinstance(x, Value) for x in entries):
            return evaluate_quietly(op, list(map(np.array, entries, dtypes)), attrs).item()
        if op is WhereOp and not isinstance(entries[0], Value):
            return entries[1 if entries[0] else 2]
        signs = [self._from_sizes.get(x.ref) if isinstance(x, Value) else x >= 0 for x in entries]
        if op.name in _COMPARISONS and (answer := _compared(op, entries, signs)) is not None:
            return answer
        scalars = [
            x if isinstance(x, Value) else self._builder.full((), x, _held(dtype))
            for x, dtype in zip(entries, dtypes, strict=True)
        ]
        if op is CastOp:
            result = scalars[0].astype(_held(attrs["dtype"]))
        else:
            result = self._builder.emit(op, *scalars)
        if None not in signs and op is not WhereOp:
            self._from_sizes.setdefault(result.ref, op.name in _KEEP_SIGN and all(signs))
        return result


def _compared(op: type[TensorOp], entries: Sequence[Any], signs: Sequence[Any]) -> bool | None:
    """Compares a size with a number that is not positive, where every size gives one answer."""
    has_size = any(isinstance(x, Value) and sign for x, sign in zip(entries, signs, strict=True))
    numbers = [x for x in entries if not isinstance(x, Value)]
    if not has_size or not numbers or numbers[0] > 0:
        return None
    trials = ([size if isinstance(x, Value) else x for x in entries] for size in (0, 1))
    at_zero, above = (bool(op.evaluate(*trial)) for trial in trials)
    return above if at_zero == above else None


def _held(dtype: np.dtype) -> np.dtype:
    return INT64 if dtype == INT32 else dtype


def _is_small(spec: TensorSpec) -> bool:
    return isinstance(count := spec.count, int) and spec.is_static and count <= MAX_KNOWN


def _moves_elements(op: type[TensorOp]) -> bool:
    return op is core.ConcatOp or issubclass(op, ViewOp)


def _objects(entries: Sequence[Any], shape: Any) -> np.ndarray:
    return np.array(entries, object).reshape(shape)


def _tidied(array: np.ndarray, spec: TensorSpec) -> np.ndarray:
    return array if any(isinstance(x, Value) for x in array.flat) else array.astype(spec.dtype)
