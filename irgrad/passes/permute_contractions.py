"""The `permute-contractions` pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irgrad.dialects import extents
from irgrad.dialects.core import ReshapeOp
from irgrad.dialects.core.shaping import reshape_index
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.families import Index
from irgrad.dialects.kernel import ContractOp, MapOp
from irgrad.dialects.kernel.maps import apply_map, bind
from irgrad.dialects.specs import spec_of
from irgrad.passes.estimates import typical
from irgrad.passes.rewriting import FunctionPass

MIN_COLUMNS = 32
"""A product whose last axis is shorter than this may leave lanes idle."""


@dataclass(frozen=True)
class PermuteContractions(FunctionPass):
    """Lets a matrix product give its result in the order that its only user transposes it to.

    That spares a copy where attention joins its heads, and where a gradient belongs to a transposed
    weight. The factors trade places if the new last axis runs along the first. A product that
    would lose its register tile stays as it is.
    """

    name = "permute-contractions"

    def apply_to(self, function: FuncOp) -> None:
        for view in [op for op in function.walk() if isinstance(op, MapOp)]:
            if (permuted := _permuted(view)) is not None:
                assert view.parent is not None
                view.parent.insert_op_before(permuted, view)
                permuted.results[0].name_hint = view.results[0].name_hint
                view.results[0].replace_all_uses_with(permuted.results[0])
        remove_dead(reversed(function.body.block.ops))


def _permuted(view: MapOp) -> ContractOp | None:
    shape, (source,), index = view.spec.shape, view.operands, view.attrs["index"]
    if view.attrs["within"] or not _reads_each_once(index, source, view):
        return None
    if source.has_one_use() and isinstance(source.owner, ReshapeOp):
        (inner,) = source.owner.operands
        source, index = (
            inner,
            reshape_index(index, *(spec_of(x.type).shape for x in (source, inner))),
        )
    old = source.owner
    if not isinstance(old, ContractOp) or not source.has_one_use() or old.column_axis is None:
        return None
    over = old.attrs["over"]
    if len(over) != 1 or extents.axes_in(*over) or not all(map(extents.is_linear, index)):
        return None
    reads = [
        (operand, apply_map(old.attrs[name], bind("i", index)))
        for operand, name in zip(old.operands, old.map_names, strict=True)
    ]
    enough = min(typical(old.spec.shape[old.column_axis]), MIN_COLUMNS)
    for (a, lhs), (b, rhs) in (reads, reads[::-1]):
        attrs = old.attrs | {"lhs": lhs, "rhs": rhs, "shape": shape}
        new = ContractOp.make((a, b), attrs, view.result_types, old.location)
        if new.column_axis is not None and typical(shape[new.column_axis]) >= enough:
            new.attributes.update(old.attributes)
            return new
        new.drop_all_references()
    return None


def _reads_each_once(index: Index, source: SSAValue, view: MapOp) -> bool:
    """Whether the view neither repeats an axis, nor is of another size than its source."""
    moving = extents.axes_in(*extents.axes("i", view.spec.shape))
    return spec_of(source.type).count == view.spec.count and extents.axes_in(*index) == moving
