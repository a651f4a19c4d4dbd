"""Which elements of its operands each op reads."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from irgrad.dialects import core
from irgrad.dialects.extents import Size, axes
from irgrad.dialects.families import Index, PointwiseOp, ViewOp
from irgrad.dialects.kernel import FoldOp
from irgrad.dialects.kernel.maps import apply_map, bind
from irgrad.dialects.specs import Shape, TensorSpec, spec_of


def spec(value: SSAValue) -> TensorSpec:
    return spec_of(value.type)


def has_checked_indices(op: Operation) -> bool:
    """Whether `op` is a gather or a scatter that `layout` has made safe."""
    is_indexed = isinstance(op, core.GatherOp | core.ScatterAddOp)
    return is_indexed and isinstance(op.operands[1].owner, core.CheckIndexOp)


def is_elementwise(op: Operation) -> bool:
    """Whether any one element of the result can be computed alone, with no loop."""
    if isinstance(op, PointwiseOp):
        return op.takes_scalars
    if isinstance(op, core.GatherOp):
        return has_checked_indices(op)
    return isinstance(op, ViewOp | core.FullOp | core.IotaOp)


def element_reads(op: Operation, index: Index) -> Iterator[tuple[SSAValue, Index | None]]:
    """What an elementwise op reads for its element `index`. None means any element."""
    if isinstance(op, ViewOp):
        yield op.operands[0], op.locate(index, spec(op.operands[0]), **op.attrs)
    elif isinstance(op, core.GatherOp):
        table, indices = op.operands
        yield from ((table, None), (indices, index[: spec(indices).rank]))
    else:
        yield from ((operand, index) for operand in op.operands)


def fold_extents(op: FoldOp, index: Index) -> Shape:
    return apply_map(op.attrs["over"], bind("i", index))


def fold_reads(
    op: FoldOp, index: Index, inner: tuple[Size, ...] | None = None
) -> Iterator[tuple[SSAValue, Index]]:
    """What a fold reads for its element `index`, at the iteration `inner` of its loop."""
    inner = axes("k", fold_extents(op, index)) if inner is None else inner
    names = bind("i", index) | bind("k", inner)
    for operand, name in zip(op.operands, op.map_names, strict=True):
        yield operand, apply_map(op.attrs[name], names)
