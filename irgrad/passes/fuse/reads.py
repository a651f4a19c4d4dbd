"""Which elements of its operands each op reads."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from irgrad.dialects import core
from irgrad.dialects.control import RegionOp
from irgrad.dialects.extents import Size, axes, data_symbols
from irgrad.dialects.families import Index, PointwiseOp, ViewOp
from irgrad.dialects.kernel import AddRowsOp, FoldOp, MapOp, PairsOp
from irgrad.dialects.kernel.maps import apply_map, bind
from irgrad.dialects.literals import is_plus_zero
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import Shape, TensorSpec, spec_of
from irgrad.dialects.state import ParameterOp, is_update

SCATTERS: dict[type[Operation], str] = {
    core.ScatterAddOp: "sum",
    core.ScatterMaxOp: "max",
    core.ScatterSetOp: "set",
    AddRowsOp: "sum",
}
"""How each combines a row with the one in the table."""
MAX_INTERLEAVED = 8


def spec(value: SSAValue) -> TensorSpec:
    return spec_of(value.type)


def has_checked_indices(op: Operation) -> bool:
    """Whether `op` is a gather or a scatter that `layout` has made safe."""
    is_indexed = isinstance(op, core.GatherOp) or type(op) in SCATTERS
    return is_indexed and isinstance(op.operands[-1].owner, core.CheckIndexOp)


def inherits(op: Operation) -> bool:
    """Whether `op` changes only some rows of its first operand, and so may take over its buffer.

    That pays in a loop, where a copy on each trip would make the whole quadratic, and for a
    parameter.
    """
    if not isinstance(op.parent_op(), RegionOp):
        return sets_parameter_rows(op)
    if isinstance(op, MapOp):
        old, new, index = spec(op.operands[0]).shape, op.spec.shape, op.attrs["index"]
        keeps_rows = (
            index == axes("i", new)
            and old[1:] == new[1:]
            and op.attrs["within"] in ((), ((index[0], old[0]),) if index else ())
        )
        return (
            keeps_rows and bool(data_symbols(*old[:1], *new[:1])) and is_plus_zero(op.attrs["fill"])
        )
    return isinstance(op, core.ScatterSetOp | AddRowsOp) and has_checked_indices(op)


def sets_parameter_rows(op: Operation) -> bool:
    """Whether `op` only replaces rows of a parameter, so that it can run after all else."""
    if not (isinstance(op, core.ScatterSetOp) and has_checked_indices(op)):
        return False
    rows = op.operands[1].owner
    while isinstance(rows, core.ReshapeOp):
        rows = rows.operands[0].owner
    # Rows that are a parameter would make that one's update wait for this.
    return is_update(op.operands[0], op.results[0]) and not isinstance(rows, ParameterOp)


def is_read_only_at_its_indices(scatter: TensorOp) -> bool:
    """Whether the rows of a scatter's result that no index names are never read."""
    return all(
        isinstance(user := use.operation, core.GatherOp)
        and user.operands[1] is scatter.operands[-1]
        and user.attrs["batch"] == scatter.attrs["batch"]
        for use in scatter.results[0].uses
    )


def is_elementwise(op: Operation) -> bool:
    """Whether any one element of the result can be computed alone, with no loop."""
    if isinstance(op, PointwiseOp):
        return op.takes_scalars
    if isinstance(op, core.GatherOp):
        return has_checked_indices(op)
    return isinstance(op, ViewOp | core.FullOp | core.IotaOp | PairsOp) and not inherits(op)


def is_interleaved(op: Operation) -> bool:
    """Whether `op` joins a few pieces of one shape, so that one index can write them all."""
    is_small = isinstance(op, core.ConcatOp) and len(op.operands) <= MAX_INTERLEAVED
    return is_small and len({piece.type for piece in op.operands}) == 1


def element_reads(op: Operation, index: Index) -> Iterator[tuple[SSAValue, Index | None]]:
    """What an elementwise op reads for its element `index`. None means any element."""
    if isinstance(op, ViewOp):
        yield op.operands[0], op.locate(index, spec(op.operands[0]), **op.attrs)
    elif isinstance(op, core.GatherOp):
        table, indices = op.operands
        yield from ((table, None), (indices, index[: spec(indices).rank]))
    elif isinstance(op, PairsOp):
        yield op.operands[0], None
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
