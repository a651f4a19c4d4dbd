"""Running sums in one pass: as a tensor op, and as the scalar op that `fuse` makes of it."""

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.dialects.kernel.loops import LoopOp
from irgrad.dialects.op import Op, TensorOp
from irgrad.dialects.specs import FLOAT64, TensorSpec, kind_of, require_axes, require_kind


def running_dtype(dtype: np.dtype) -> np.dtype:
    """The type of the total, which keeps a long sum of float32 accurate."""
    return FLOAT64 if kind_of(dtype) == "f" else dtype


class ScanOp(TensorOp):
    """`core.cumsum` along any axis. `layout` makes it."""

    name = "kernel.scan"

    @staticmethod
    def infer(x: TensorSpec, *, axis: int, reverse: bool = False) -> TensorSpec:
        require_kind(x, "fiu")
        require_axes((axis,), x)
        return x

    @staticmethod
    def evaluate(x: np.ndarray, *, axis: int, reverse: bool) -> np.ndarray:
        flipped = (axis,) if reverse else ()
        sums = np.flip(x, flipped).cumsum(axis, running_dtype(x.dtype))
        return np.flip(sums, flipped).astype(x.dtype)


class RunningSumOp(Op):
    """The sum of its operand over the iterations of its loop so far. Only a CPU compiles it."""

    name = "kernel.running_sum"

    def check(self, term: TensorSpec) -> None:
        require_kind(term, "fiu")
        if not isinstance(loop := self.parent_op(), LoopOp) or loop.results:
            raise IRError("needs a place in a kernel.loop that folds nothing")
        if list(self.result_types) != list(self.operand_types):
            raise IRError(f"must give {term}")

    @property
    def loop(self) -> LoopOp:
        loop = self.parent_op()
        assert isinstance(loop, LoopOp)
        return loop
