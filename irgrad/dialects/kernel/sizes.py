"""Sizes that only the running step can know. `specialize` makes these ops.

Such a size is a data symbol: `d0`, `d1`, ... It gets its value from `kernel.size`, or from a result
or a block argument of a control op that has the symbol alone as one of its sizes.
"""

from irgrad.dialects import extents
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import Extent, Size
from irgrad.dialects.op import Op
from irgrad.dialects.specs import SIZE_SPEC, TensorSpec

MAX_DATA_SIZE = 2**31 - 1


class SizeOp(Op):
    """Gives `symbol` the value of its operand. The step stops unless that is a valid size."""

    name = "kernel.size"

    def check(self, value: TensorSpec, *, symbol: Extent) -> None:
        if (
            value != SIZE_SPEC
            or self.results
            or extents.name_of(symbol) not in extents.data_symbols(symbol)
        ):
            raise IRError(
                f"needs an operand of type {SIZE_SPEC}, a symbol such as d0, and no result"
            )


class RequireOp(Op):
    """Stops the step if `margin` is negative, since the ops after it assume otherwise."""

    name = "kernel.require"

    def check(self, *, margin: Size) -> None:
        if self.results:
            raise IRError("must give nothing")
