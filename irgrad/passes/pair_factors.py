"""The `pair-factors` pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, axes, ceildiv, stride, substitute, symbols
from irgrad.dialects.families import Bounds, Index
from irgrad.dialects.kernel import ContractOp, MapOp
from irgrad.dialects.kernel.maps import apply_map, bind
from irgrad.dialects.kernel.pairs import PairsOp, join
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import BFLOAT16, Shape
from irgrad.dialects.value import Value
from irgrad.passes.layout.placement import as_written
from irgrad.passes.narrow_factors import has_halves, narrowed
from irgrad.passes.rewriting import FunctionPass
from irgrad.passes.simplify import Simplifier
from irgrad.passes.targets import find_target


@dataclass(frozen=True)
class PairFactors(FunctionPass):
    """Lets a processor multiply bfloat16 factors two terms at a time, if it has the instruction.

    A `kernel.contract` of casts from `bf16` becomes one of `pairs`, with half as many terms along
    one axis. Neighbours in memory are read as pairs where they lie, and others are joined in a
    copy. An odd axis gets a last term of zero. Run it after `layout`.

    target: The machine to pair for.
    """

    name = "pair-factors"
    target: str = "host"

    def apply_to(self, function: FuncOp) -> None:
        if find_target(self.target).multiplies_pairs and has_halves(function):
            _Pairer(function).run()


class _Pairer(Simplifier):
    def rewrite(self, op: TensorOp) -> Value | None:
        paired = self._paired(op) if isinstance(op, ContractOp) else None
        return super().rewrite(op) if paired is None else paired

    def _paired(self, op: ContractOp) -> Value | None:
        factors = [
            x for operand in op.operands if (x := narrowed(self.mapped(operand))) is not None
        ]
        if op.column_axis is None or [x.dtype for x in factors] != [BFLOAT16] * 2:
            return None
        over, maps = op.attrs["over"], [op.attrs[name] for name in op.map_names]
        # An even axis needs no zeros, and a later one is likelier to run along memory.
        for summed in sorted(range(len(over)), key=lambda at: (over[at] % 2 != 0, -at)):
            name, extent = f"k{summed}", over[summed]
            found = [
                _axis_of(x.shape, index, name, extent)
                for x, index in zip(factors, maps, strict=True)
            ]
            if None in found or extent == 1 or extents.axes_in(extent):
                continue
            halved = (*over[:summed], ceildiv(extent, 2), *over[summed + 1 :])
            turn = axes("k", halved)[summed]
            operands, attrs = [], op.attrs | {"over": halved, "pairs": True}
            for x, axis, map_name in zip(factors, found, op.map_names, strict=True):
                assert axis is not None
                index = list(op.attrs[map_name])
                index[axis] = substitute(index[axis], {name: 0}) // 2 + turn
                attrs[map_name] = tuple(index)
                operands.append(_pairs_along(x, axis))
            return self.emit(ContractOp, *operands, **attrs)
        return None


def _axis_of(shape: Shape, index: Index, name: str, extent: Size) -> int | None:
    """The one axis of a factor whose pairs hold the terms along `name`, and no others."""
    moving = [axis for axis, at in enumerate(index) if name in symbols(at)]
    if len(moving) != 1 or not _starts_a_pair(index[axis := moving[0]], name):
        return None
    return axis if extent % 2 == 0 or shape[axis] == extent else None


def _starts_a_pair(position: Size, name: str) -> bool:
    """Whether `position` is the axis `name` plus an even number."""
    return stride(position, name) == 1 and substitute(position, {name: 0}) % 2 == 0


def _pairs_along(x: Value, axis: int) -> Value:
    shape = (*x.shape[:axis], ceildiv(x.shape[axis], 2), *x.shape[axis + 1 :])
    index = axes("i", shape)
    first, second = ((*index[:axis], 2 * index[axis] + at, *index[axis + 1 :]) for at in range(2))
    if (in_place := _neighbours(x, axis, shape, first)) is not None:
        return in_place
    within = ((second[axis], x.shape[axis]),)
    return join(as_written(x).view(shape, first), as_written(x).view(shape, second, within))


def _neighbours(x: Value, axis: int, shape: Shape, first: Index) -> Value | None:
    """The pairs as a view, if each lies together in `x`, or in what `x` is a view of."""
    source, index = x, axes("i", x.shape)
    within: Bounds = ()
    if (made := x.made_by(MapOp)) and made[1]["fill"] == 0:
        (source,), attrs = made
        index, within = attrs["index"], attrs["within"]
    name, position = f"i{axis}", extents.flatten(index, source.shape)
    is_even = x.shape[axis] % 2 == 0 and source.spec.count % 2 == 0
    is_padded = name in symbols(*(at for at, _ in within))
    if is_padded or not (is_even and _starts_a_pair(position, name)):
        return None
    words = x.emitter.emit(PairsOp, source.reshape([source.spec.count]))
    (start,) = apply_map((position,), bind("i", first))
    return as_written(words).view(shape, [start // 2], within)
