"""Keeps a costly value from one loop of a kernel for a later loop, such as a softmax's `exp`.

It waits in the result that the later loop is about to write, which is in cache and costs no memory.
"""

from collections.abc import Hashable, Iterator

from xdsl.ir import SSAValue

from irgrad.dialects.dead_code import erase
from irgrad.dialects.extents import Size, axis, product, substitute
from irgrad.dialects.families import PointwiseOp
from irgrad.dialects.kernel import LaunchOp, LoadOp, LoopOp, StoreOp
from irgrad.dialects.kernel.loops import index_attributes
from irgrad.dialects.literals import literal_key
from irgrad.dialects.op import Op, ops_in
from irgrad.passes.estimates import typical

WORTH_KEEPING = 20
SHORTEST_ROW = 32
"""In a shorter one, the load would still be waiting for the store."""


def reuse_between_loops(launch: LaunchOp) -> None:
    if len(loops := launch.loops) < 2:
        return
    numbers: dict[Hashable, int] = {}
    earlier: dict[int, SSAValue] = {}
    for loop in loops:
        if typical(product(loop.attrs["over"])) < SHORTEST_ROW or loop.accumulates:
            continue
        stores = [op for op in ops_in(loop.body) if isinstance(op, StoreOp)]
        costly = dict(_number_costly_values(loop, numbers))
        for number, value in reversed(costly.items()):
            store = next((op for op in stores if op.operands[1].type == value.type), None)
            if store is not None and number in earlier and value.first_use is not None:
                stores.remove(store)
                _keep(earlier[number], value, store)
                _erase_unused(loop)
        earlier = {n: x for n, x in costly.items() if x.first_use is not None} | earlier


def _number_costly_values(
    loop: LoopOp, numbers: dict[Hashable, int]
) -> Iterator[tuple[int, SSAValue]]:
    """Values of two loops get one number if they are the same at each iteration."""
    own: dict[SSAValue, int] = {}
    for op in ops_in(loop.body):
        if isinstance(op, Op) and op.results:
            attrs = op.attrs | {
                name: loop.by_position(op.attrs[name]) for name in index_attributes(op)
            }
            operands = (own.get(operand, operand) for operand in op.operands)
            key = (loop.attrs["over"], op.name, *operands, *map(literal_key, attrs.values()))
            own[op.results[0]] = number = numbers.setdefault(key, len(numbers))
            if isinstance(op, PointwiseOp) and op.cost >= WORTH_KEEPING:
                yield number, op.results[0]


def _keep(first: SSAValue, again: SSAValue, store: StoreOp) -> None:
    source, target = (value.owner.parent_op() for value in (first, again))
    assert isinstance(source, LoopOp) and isinstance(target, LoopOp) and isinstance(again.owner, Op)
    assert source.body.last_op is not None
    renamed = {old: axis(*new) for old, new in zip(target.axes, source.axes.items(), strict=True)}
    at: Size = store.attrs["at"]
    early = StoreOp.make((store.buffer, first), {"at": substitute(at, renamed)}, (), store.location)
    source.body.insert_op_before(early, source.body.last_op)
    load = LoadOp.make((store.buffer,), {"at": at}, [again.type], store.location)
    target.body.insert_op_before(load, again.owner)
    again.replace_all_uses_with(load.results[0])


def _erase_unused(loop: LoopOp) -> None:
    for op in reversed(ops_in(loop.body)):
        can_fail = isinstance(op, PointwiseOp) and op.can_fail
        if op.results and op.results[0].first_use is None and not can_fail:
            erase(op)
