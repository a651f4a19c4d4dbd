"""Matrix products as `kernel.contract`, with operands laid out to suit it.

A contraction's last axis runs along vector lanes, so its second operand must be contiguous there.
"""

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, axes, product
from irgrad.dialects.families import Index
from irgrad.dialects.kernel import ContractOp, MapOp
from irgrad.dialects.specs import Shape
from irgrad.dialects.value import Value
from irgrad.passes.estimates import typical
from irgrad.passes.layout.placement import Claim, Placed, as_written

Read = tuple[Value, Index]
FEW_ROWS = 64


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


def matmul(result: Shape, a: Placed, b: Placed, *, b_is_shared: bool = False) -> Placed:
    """`b_is_shared` says that one copy of `b` serves many products, or each trip of a loop."""
    *batch, row, column = axes("i", result)
    over = a.shape[-1:]
    (k,) = axes("k", over)
    rhs = _read_in_place(b, (*batch, k, column))
    step = extents.stride(extents.flatten(rhs[1], rhs[0].shape), f"i{len(result) - 1}")
    is_reread = b_is_shared or result[-2] != 1  # or a copy would cost more than the product
    if step != 1 and is_reread and result[-1] != 1:
        if not b_is_shared and _is_cheaper_transposed(*result[-2:], *over):
            return _matmul_transposed(result, a, b)
        rhs = b.plain(), (*batch, k, column)
    lhs = _read_in_place(a, (*batch, row, k))
    return as_written(contract(lhs, rhs, result, over), Claim.CONTRACTION)


def _is_cheaper_transposed(rows: Size, columns: Size, depth: Size) -> bool:
    """Whether turning the first factor and the result copies far less than turning the second."""
    is_few = isinstance(rows, int) and rows <= FEW_ROWS
    return is_few and 4 * typical(rows * (depth + columns)) < typical(depth * columns)


def _matmul_transposed(result: Shape, a: Placed, b: Placed) -> Placed:
    """As the transpose of `b.mT @ a.mT`."""
    order = (*range(len(result) - 2), len(result) - 1, len(result) - 2)
    shape, over = tuple(result[axis] for axis in order), a.shape[-1:]
    *batch, column, row = axes("i", shape)
    (k,) = axes("k", over)
    lhs, rhs = _read_in_place(b, (*batch, k, column)), (a.in_order(order), (*batch, k, row))
    return as_written(Placed(contract(lhs, rhs, shape, over), order).plain())
