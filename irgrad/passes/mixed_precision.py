"""The `mixed-precision` pass. It names no op: each says what it wants in its `precision`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irgrad.dialects.core.logic import BitcastOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.op import OPS, Precision, TensorOp
from irgrad.dialects.specs import FLOAT32
from irgrad.dialects.state import DataOp, ParameterOp
from irgrad.dialects.value import Value
from irgrad.passes.rewriting import FunctionPass, Rewriter


@dataclass(frozen=True)
class MixedPrecision(FunctionPass):
    """Computes float32 ops in half precision where they gain by it, or lose nothing.

    A `core.matmul` gets casts to `dtype` before it and a cast back after it, so every value keeps
    its type. An op with no wish of its own follows suit if some of its float operands were just
    cast back and the others are constants. `simplify` then removes the casts between the two.
    Optimizer updates stay as they are.

    dtype: `bfloat16` or `float16`.
    level: With `o2`, parameters count as constants do, so a bias does not bring float32 back.
    white: Further ops to compute in half precision, such as `core.exp`.
    black: Further ops to keep in float32.
    """

    name = "mixed-precision"
    dtype: Literal["bfloat16", "float16"] = "bfloat16"
    level: Literal["o1", "o2"] = "o1"
    white: tuple[str, ...] = ()
    black: tuple[str, ...] = ()

    def apply_to(self, function: FuncOp) -> None:
        if unknown := [name for name in (*self.white, *self.black) if name not in OPS]:
            raise IRError(f"there is no op named {unknown[0]}")
        if both := sorted(set(self.white) & set(self.black)):
            raise IRError(f"{both[0]} cannot be both white and black")
        _Narrower(function, self).run()

    def precision_of(self, op: TensorOp) -> Precision:
        if op.name in self.black or op.role == "update":
            return Precision.FULL
        return Precision.HALF if op.name in self.white else op.precision


class _Narrower(Rewriter):
    def __init__(self, function: FuncOp, options: MixedPrecision) -> None:
        super().__init__(function)
        self.options, self.half = options, np.dtype(options.dtype)
        self.rounded: set[SSAValue] = set()
        """The old values that are now cast back from half precision."""
        self.neutral: set[SSAValue] = set()
        """The old values that go with either precision."""

    def capture(self, inner: SSAValue, outer: SSAValue) -> None:
        super().capture(inner, outer)
        for kind in (self.rounded, self.neutral):
            if outer in kind:
                kind.add(inner)

    def rewrite(self, op: TensorOp) -> Value | None:
        floats = {x for x in op.operands if self.mapped(x).spec.is_float}
        if op.spec.dtype != FLOAT32 or any(self.mapped(x).dtype != FLOAT32 for x in floats):
            return None
        if not self._goes_half(op, floats):
            if self._is_neutral(op, floats):
                self.neutral.add(op.results[0])
            return None
        operands, attrs = self.inputs(op)
        narrow = (x.astype(self.half) if x.spec.is_float else x for x in operands)
        self.rounded.add(op.results[0])
        return self.emit(type(op), *narrow, **attrs).astype(FLOAT32)

    def _goes_half(self, op: TensorOp, floats: Collection[SSAValue]) -> bool:
        if isinstance(op, BitcastOp):
            return False
        precision = self.options.precision_of(op)
        if precision is not Precision.ANY:
            return precision is Precision.HALF and bool(floats)
        deciding = [x for x in floats if x not in self.neutral]
        return bool(deciding) and self.rounded.issuperset(deciding)

    def _is_neutral(self, op: TensorOp, floats: Collection[SSAValue]) -> bool:
        if isinstance(op, ParameterOp):
            return self.options.level == "o2"
        return self.neutral.issuperset(floats) if floats else not isinstance(op, DataOp)
