"""Chooses the roots: the values that are computed once. Any other is computed where it is used."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from types import UnionType

from xdsl.ir import Operation, SSAValue

from irgrad.dialects import core
from irgrad.dialects.extents import axes_in, flatten, product, stride
from irgrad.dialects.families import PointwiseOp, ViewOp
from irgrad.dialects.kernel import ContractOp, FoldOp, MapOp, PairsOp, ScanOp
from irgrad.passes.estimates import typical
from irgrad.passes.fuse.reads import (
    has_checked_indices,
    inherits,
    is_elementwise,
    sets_parameter_rows,
    spec,
)

FREE_COST = 2
"""Work this cheap may be repeated for each element of a broadcast."""
CHEAP_COST = 8
"""Work this cheap may be repeated for each of its users, if it reads only one whole tensor."""
MAX_TREE_SIZE = 64


@dataclass(frozen=True)
class _Tree:
    """What computing a value in place takes."""

    cost: int
    size: int
    streams: frozenset[SSAValue]
    """The tensors that it reads in full."""


def is_tiled(op: Operation) -> bool:
    return isinstance(op, ContractOp) and op.column_axis is not None


def _is_streamable_view(op: Operation, position: int) -> bool:
    """Whether a factor is a view whose source is contiguous along its last term or last index."""
    if not isinstance(op, ContractOp) or not isinstance(view := op.operands[position].owner, MapOp):
        return False
    index, source = op.attrs[op.map_names[position]], spec(view.operands[0])
    at = flatten(MapOp.locate(index, source, **view.attrs), source.shape)
    names = sorted(axes_in(*index), key=lambda name: int(name[1:]))
    return any(stride(at, name) == 1 for name in {name[0]: name for name in names}.values())


def _transforms_image(op: Operation) -> bool:
    """Winograd's method passes over its image about once, so may pad and compute it on the way."""
    if not isinstance(op, ContractOp) or not op.attrs["slides"]:
        return False
    if not isinstance(view := op.operands[0].owner, MapOp):
        return True
    at = flatten(view.attrs["index"], spec(view.operands[0]).shape)
    return stride(at, f"i{view.spec.rank - 1}") == 1  # or it would gather the channels


def _rereads_copy(op: Operation, operand: SSAValue) -> bool:
    """Whether a depthwise convolution would pad or pack the same element for many taps."""
    if not isinstance(op, ContractOp) or not isinstance(view := operand.owner, MapOp):
        return False
    is_copy = not _repeats(view, view.operands[0]) or view.attrs["within"]
    return len(op.attrs["over"]) > 1 and bool(is_copy) and _repeats(op, operand)


def _is_narrow(op: Operation) -> bool:
    """Whether it is an image of so few channels that arithmetic costs more than memory."""
    shape = spec(op.results[0]).shape
    return len(shape) > 3 and shape[-1] in range(2, 9)


def choose_roots(
    ops: Iterable[Operation], outputs: Collection[Operation], on_gpu: bool
) -> set[Operation]:
    ops = list(ops)
    users = _count_users(ops)
    roots: set[Operation] = set()
    trees: dict[SSAValue, _Tree] = {}

    def tree_of(value: SSAValue) -> _Tree:
        return trees.get(value) or _Tree(0, 0, frozenset([value]))

    def make_root(value: SSAValue, through: type | UnionType = core.ReshapeOp | PairsOp) -> None:
        """Roots `value`, or what it is a view of."""
        views = []
        while value in trees and isinstance(value.owner, through):
            assert isinstance(value.owner, Operation)
            views.append(value)
            value = value.owner.operands[0]
        for view in views:
            trees[view] = _Tree(0, 1, trees[view].streams and frozenset([value]))
        if trees.pop(value, None):
            assert isinstance(value.owner, Operation)
            roots.add(value.owner)

    for op in ops:
        for position, operand in enumerate(op.operands):
            if on_gpu and is_tiled(op) and _is_streamable_view(op, position):
                make_root(operand, ViewOp)
            elif position == 0 and _transforms_image(op):
                if tree_of(operand).cost > CHEAP_COST:
                    make_root(operand, ViewOp)
            elif (
                is_tiled(op)
                or (position == 0 and (inherits(op) or _is_gather(op)))
                or sets_parameter_rows(op)
                or isinstance(op, PairsOp)
                or (not on_gpu and _rereads_copy(op, operand))
            ):
                make_root(operand)
            elif not is_fusible(op):
                make_root(operand, type(None))
            elif _repeats(op, operand) and tree_of(operand).cost > FREE_COST:
                make_root(operand, ViewOp)
        # A read of a table that is then changed in place must be done by that time.
        is_urgent = _is_gather(op) and any(inherits(use.operation) for use in op.operands[0].uses)
        can_fail = isinstance(op, PointwiseOp) and op.can_fail
        if op in outputs or not is_elementwise(op) or is_urgent or can_fail:
            roots.add(op)
            continue
        parts = [tree_of(operand) for operand in dict.fromkeys(op.operands)]
        own_cost = op.cost if isinstance(op, PointwiseOp) else 2 * isinstance(op, core.GatherOp)
        is_broadcast = isinstance(op, ViewOp) and _repeats(op, op.operands[0])
        streamed = parts[:1] if _is_gather(op) else parts  # indices are small beside their rows
        tree = _Tree(
            own_cost + sum(part.cost for part in parts),
            1 + sum(part.size for part in parts),
            frozenset()
            if is_broadcast
            else frozenset().union(*(part.streams for part in streamed)),
        )
        is_cheap = (
            tree.cost <= (FREE_COST if _is_narrow(op) else CHEAP_COST) and len(tree.streams) <= 1
        )
        if tree.size > MAX_TREE_SIZE or (own_cost and users[op] > 1 and not is_cheap):
            roots.add(op)
        else:
            trees[op.results[0]] = tree
    return roots


def is_fusible(op: Operation) -> bool:
    has_loops = has_checked_indices(op) or isinstance(op, FoldOp | ScanOp | core.ConcatOp)
    return is_elementwise(op) or has_loops or inherits(op)


def _is_gather(op: Operation) -> bool:
    return isinstance(op, core.GatherOp) and has_checked_indices(op)


def _count_users(ops: list[Operation]) -> dict[Operation, int]:
    """How many ops use each op's result, looking through views."""
    users: dict[Operation, int] = {}
    for op in reversed(ops):
        direct = {use.operation for result in op.results for use in result.uses}
        users[op] = sum(
            max(users[user], 1) if isinstance(user, ViewOp) else 1
            for user in direct
            if user in users
        )
    return users


def _repeats(op: Operation, operand: SSAValue) -> bool:
    """Whether `op` reads each element of `operand` several times."""
    if not isinstance(op, ViewOp | FoldOp):
        return False
    visits = typical(op.spec.count) * typical(product(op.attrs.get("over", ())))
    return visits >= 2 * typical(spec(operand).count)
