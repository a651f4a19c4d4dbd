"""Finds the op that makes a NaN or an infinity, as the interpreter runs."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation, SSAValue

from irgrad.dialects.errors import describe_location
from irgrad.dialects.op import Op
from irgrad.dialects.specs import kind_of
from irgrad.dialects.state import SetParameterOp


def badness_of(arrays: Sequence[np.ndarray]) -> int:
    """2 if there is a NaN, 1 if there is an infinity, and otherwise 0."""
    bad = [x for x in arrays if not np.isfinite(x).all()]
    return max((1 + np.isnan(x).any() for x in bad), default=0)


class Blame:
    """Follows each NaN or infinity from the op that makes it to a tensor of the user's.

    One that a function makes and then drops, as in a branch of a `where`, is no fault.
    """

    def __init__(self) -> None:
        self._makers: dict[SSAValue, tuple[Operation, int]] = {}

    def __call__(
        self, op: Operation, operands: Sequence[np.ndarray], results: Sequence[np.ndarray]
    ) -> None:
        if isinstance(op, SetParameterOp):
            self._raise_for(op.operands[0])
        for value, array in zip(op.results, results, strict=False):
            if badness := badness_of([array]):
                ends = (block.last_op for region in op.regions for block in region.blocks)
                sources = [*op.operands, *(x for end in ends if end for x in end.operands)]
                if makers := [self._makers[x] for x in sources if x in self._makers]:
                    self._makers[value] = makers[0]
                elif _computes(operands) and badness > badness_of(operands):
                    self._makers[value] = op, badness
                if value.name_hint:
                    self._raise_for(value)

    def _raise_for(self, value: SSAValue) -> None:
        if value in self._makers:
            op, badness = self._makers[value]
            where = " in the gradient of this line" * (isinstance(op, Op) and op.role == "backward")
            raise FloatingPointError(
                f"{describe_location(op.location)}: FLAGS_check_nan_inf: {op.name} makes "
                f"{'NaN' if badness == 2 else 'infinity'}{where}"
            )


def _computes(operands: Sequence[np.ndarray]) -> bool:
    """False for inputs, parameters and constants, which may hold an infinity on purpose."""
    return any(kind_of(x.dtype) == "f" for x in operands)
