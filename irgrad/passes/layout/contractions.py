"""Matrix products as `kernel.contract`, with operands laid out to suit it.

A contraction's last axis runs along vector lanes, so its second operand must be contiguous there.
"""

from irgrad.dialects import extents
from irgrad.dialects.extents import axes, product
from irgrad.dialects.families import Index
from irgrad.dialects.kernel import ContractOp, MapOp
from irgrad.dialects.specs import Shape
from irgrad.dialects.value import Value
from irgrad.passes.layout.placement import Claim, Placed, as_written

Read = tuple[Value, Index]


def contract(lhs: Read, rhs: Read, shape: Shape, over: Shape) -> Value:
    (a, a_index), (b, b_index) = lhs, rhs
    if 0 in over or 0 in shape:
        return a.emitter.full(shape, 0, a.dtype)
    if product(over) == 1:  # an outer product is pointwise, and so fuses with its neighbours
        return as_written(a).view(shape, a_index) * as_written(b).view(shape, b_index)
    return a.emitter.emit(ContractOp, a, b, over=over, lhs=a_index, rhs=b_index, shape=shape)


def _read_in_place(x: Placed, index: Index) -> Read:
    """Reads through a strided view, so that it is never copied."""
    value, index = x.stored, x.locate(index)
    if made := value.made_by(MapOp):
        (source,), attrs = made
        inner = MapOp.locate(index, source.spec, **attrs)
        if not attrs["within"] and all(map(extents.is_linear, inner)):
            return source, inner
    return value, index


def matmul(result: Shape, a: Placed, b: Placed, *, b_is_invariant: bool = False) -> Placed:
    """`b_is_invariant` says that a loop around it can share one copy of `b` among its trips."""
    *batch, row, column = axes("i", result)
    over = a.shape[-1:]
    (k,) = axes("k", over)
    rhs = _read_in_place(b, (*batch, k, column))
    step = extents.stride(extents.flatten(rhs[1], rhs[0].shape), f"i{len(result) - 1}")
    is_reread = b_is_invariant or result[-2] != 1  # or a copy would cost more than the product
    if step != 1 and is_reread and result[-1] != 1:
        rhs = b.plain(), (*batch, k, column)
    lhs = _read_in_place(a, (*batch, row, k))
    return as_written(contract(lhs, rhs, result, over), Claim.CONTRACTION)
