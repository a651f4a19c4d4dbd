"""Chooses the vector axes of a kernel that has no register tile."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, ceildiv, product, stride
from irgrad.dialects.families import PointwiseOp
from irgrad.dialects.kernel import AccessOp, LaunchOp, LoadOp, LoopOp, RunningSumOp, StoreOp
from irgrad.dialects.kernel.loops import axes_read_by, index_attributes
from irgrad.dialects.op import Attrs, ops_in
from irgrad.dialects.specs import spec_of
from irgrad.passes.estimates import typical
from irgrad.passes.schedule.tasks import choose_block
from irgrad.passes.targets import Target

# Costs are in instruction slots, of which a core gets through about this many a cycle.
SLOTS_PER_CYCLE = 2
ACCESS = 3
GATHERED_LANE = 3
SCATTERED_LANE = 10
LANE_REDUCTION = 12
LANE_SCAN = 24
LOOP = 2
TRANSPOSED_VECTOR = 12
TRANSPOSE_WORTH = 8000
"""A kernel cheaper than this is not worth the time that a transpose takes to compile."""
PREFETCHED_ROWS = range(256, 32768)
"""The processor runs ahead of a shorter row by itself, and a longer one does not stay in cache."""


def choose_vectors(launch: LaunchOp, target: Target) -> Attrs:
    lanes = count_lanes(launch, target)
    costs = {axes: _total_cost(launch, axes, lanes) for axes in _candidates(launch)}
    vector = min(costs, key=costs.__getitem__)
    if tiled := _choose_transpose(launch, lanes, costs[vector]):
        return tiled
    if lanes < target.vector_bytes // 4:
        lanes = count_lanes(launch, target, vector)
    register_lanes = lanes
    if not vector:
        lanes = 1
    elif vector[0] in launch.axes and launch.loops:
        lanes = _widen(launch, vector[0], lanes)
    elif launch.loops:
        lanes = _widen_rows(launch, vector, lanes)
    runs = [
        extent
        for op in (launch, *launch.loops)
        for name, extent in op.axes.items()
        if name in vector
    ]
    lanes = narrow(lanes, runs)
    steps = [lanes if name in vector else 1 for name in launch.axes]
    cycles = ceildiv(_point_cost(launch, vector, lanes), SLOTS_PER_CYCLE)
    cycles = cycles * max(lanes // register_lanes, 1)
    return {
        "vector": vector,
        "lanes": lanes,
        "block": choose_block(launch.attrs["space"], steps, cycles),
        "prefetch": _choose_prefetches(launch, vector, target),
    }


def _choose_prefetches(
    launch: LaunchOp, vector: tuple[str, ...], target: Target
) -> tuple[int, ...]:
    """The large buffers whose next row can arrive while the second loop works on this one."""
    if len(loops := launch.loops) < 2 or not launch.axes or not loops[1].results:
        return ()
    row = {name: extent for name, extent in loops[1].axes.items() if name in vector}
    if not row or typical(product(row.values())) not in PREFETCHED_ROWS:
        return ()
    specs = {
        op.buffer.index: spec_of(op.buffer.type)
        for op in ops_in(loops[1].body)
        if isinstance(op, AccessOp) and op.row is None and stride(op.attrs["at"], *row) == 1
    }
    sizes = {at: typical(spec.count) * spec.dtype.itemsize for at, spec in specs.items()}
    return tuple(sorted(at for at, size in sizes.items() if size >= 2 * target.second_cache))


def narrow(lanes: int, runs: Sequence[Size]) -> int:
    """No more lanes than the runs need, since a load that follows a masked store must wait."""
    if not all(isinstance(run, int) for run in runs):
        return lanes
    return min(lanes, 1 << (max(map(typical, runs), default=lanes) - 1).bit_length())


def count_lanes(launch: LaunchOp, target: Target, axes: Collection[str] | None = None) -> int:
    """As many as fill a register with its floats, or else its integers. Indices may take two."""
    dtypes = {spec_of(value.type).dtype for value in _varying_values(launch, axes)}
    floats = [dtype.itemsize for dtype in dtypes if dtype.kind == "f"]
    integers = [dtype.itemsize for dtype in dtypes if dtype.kind == "i"]
    return target.vector_bytes // max(4, max(floats, default=min(integers, default=4)))


def _varying_values(launch: LaunchOp, axes: Collection[str] | None) -> set[SSAValue]:
    """What is stored, and all that depends on `axes`, or on any. The rest stays scalar."""
    varying: set[SSAValue] = set()
    for op in launch.body.walk():
        indices = (op.attrs[name] for name in index_attributes(op))  # type: ignore[attr-defined]
        read = extents.axes_in(*indices)
        moves = bool(read) if axes is None else not read.isdisjoint(axes)
        if moves or op.regions or not varying.isdisjoint(op.operands):
            varying.update(op.results)
    return varying | {op.operands[1] for op in launch.accesses() if isinstance(op, StoreOp)}


def crosswise_loads(launch: LaunchOp, along: str, across: str) -> list[LoadOp]:
    """The loads that are contiguous on the axis `across`, and strided on the axis `along`."""
    loads = (op for op in launch.body.ops if isinstance(op, LoadOp) and op.row is None)
    return [
        op
        for op in loads
        if stride(op.attrs["at"], across) == 1 and stride(op.attrs["at"], along) not in (0, 1)
    ]


def _choose_transpose(launch: LaunchOp, lanes: int, cost_to_beat: int) -> Attrs | None:
    """Square tiles of the last axis and another, if transposing some loads there is cheaper."""
    if launch.loops or len(launch.axes) < 2 or cost_to_beat < TRANSPOSE_WORTH or lanes < 4:
        return None
    *others, along = launch.axes
    best = None
    for across in others:
        loads = crosswise_loads(launch, along, across)
        body = sum(
            op_cost(op, {along: launch.axes[along]}, lanes)
            for op in launch.body.ops
            if op not in loads
        )
        tile = tuple(lanes if name in (along, across) else 1 for name in launch.axes)
        cost = (
            min(lanes, typical(launch.axes[across])) * (body + LOOP)
            + len(loads) * lanes * TRANSPOSED_VECTOR
        )
        total = cost * typical(_trips(launch.axes, (along, across), lanes))
        if loads and total < cost_to_beat:
            block = choose_block(launch.attrs["space"], tile, cost // SLOTS_PER_CYCLE)
            best, cost_to_beat = (
                {"vector": (along,), "lanes": lanes, "tile": tile, "block": block},
                total,
            )
    return best


def _widen(launch: LaunchOp, axis: str, lanes: int) -> int:
    """A short fold down columns takes several vectors at once, so that its sums overlap."""
    if sum(1 for _ in launch.body.walk()) > 16:
        return lanes
    if any(stride(op.attrs["at"], axis) not in (0, 1) for op in launch.accesses()):
        return lanes
    if not isinstance(extent := launch.axes[axis], int):
        return lanes
    if extent >= 64 * lanes:  # its last, partial step matters little
        return 4 * lanes
    return next((lanes * n for n in (4, 2) if extent % (lanes * n) == 0), lanes)


def _widen_rows(launch: LaunchOp, vector: tuple[str, ...], lanes: int) -> int:
    """So does a short fold along long rows."""
    is_short = sum(1 for _ in launch.body.walk()) <= 12 and len(vector) == 1
    lengths = (loop.axes.get(vector[0], 0) for loop in launch.loops)
    is_long = all(isinstance(length, int) and length >= 16 * lanes for length in lengths)
    is_dense = all(stride(op.attrs["at"], vector[0]) in (0, 1) for op in launch.accesses())
    return 4 * lanes if is_short and is_long and is_dense else lanes


def _candidates(launch: LaunchOp) -> Iterator[tuple[str, ...]]:
    """One axis of the space, or one axis of each loop, or none."""
    ragged = extents.symbols(*(extent for loop in launch.loops for extent in loop.attrs["over"]))
    if not any(loop.owning_store for loop in launch.loops):
        yield from ((name,) for name in reversed(launch.axes) if name not in ragged)
    if inner := [list(loop.axes)[-1] for loop in launch.loops if _has_own_lanes(loop)]:
        yield tuple(inner)
    yield ()


def _has_own_lanes(loop: LoopOp) -> bool:
    """Whether its last axis can be a vector. Along a scatter's indices, lanes could hit one row."""
    if not loop.axes:
        return False
    last = list(loop.axes)[-1]
    return all(
        last not in axes_read_by(op.row) and stride(op.attrs["at"], last) == 1
        for op in loop.body.ops
        if isinstance(op, StoreOp) and op.row is not None
    )


def _trips(axes: Mapping[str, Size], vector: tuple[str, ...], lanes: int) -> Size:
    return product(
        ceildiv(extent, lanes) if name in vector else extent for name, extent in axes.items()
    )


def _total_cost(launch: LaunchOp, vector: tuple[str, ...], lanes: int) -> int:
    return typical(_trips(launch.axes, vector, lanes)) * typical(_point_cost(launch, vector, lanes))


def _point_cost(launch: LaunchOp, vector: tuple[str, ...], lanes: int) -> Size:
    """The cost of the kernel's body, run once."""
    outer = {name: extent for name, extent in launch.axes.items() if name in vector}
    cost: Size = _block_cost(launch.body, outer, lanes)
    for loop in launch.loops:
        inner = {name: extent for name, extent in loop.axes.items() if name in vector}
        over = {
            name: typical(extent) if extents.axes_in(extent) else extent
            for name, extent in loop.axes.items()
        }
        cost = cost + _trips(over, vector, lanes) * _block_cost(loop.body, outer | inner, lanes)
        cost = cost + len(loop.results) * LANE_REDUCTION * bool(inner)
    return cost


def _block_cost(block: Block, vector: Mapping[str, Size], lanes: int) -> int:
    return LOOP + sum(op_cost(op, vector, lanes) for op in ops_in(block))


def op_cost(op: Operation, vector: Mapping[str, Size], lanes: int) -> int:
    """`vector` holds the vector axis and its extent, if there is one."""
    if isinstance(op, AccessOp):
        for name, extent in vector.items():
            is_scattered = op.row is not None and name in axes_read_by(op.row)
            is_plain = len(op.operands) == 1 + isinstance(op, StoreOp)
            runs = (0, 1, -1) if is_plain else (0, 1)  # a plain access may go backwards
            if is_scattered or stride(op.attrs["at"], name) not in runs:
                per_lane = SCATTERED_LANE if isinstance(op, StoreOp) else GATHERED_LANE
                return per_lane * max(min(lanes, typical(extent)), lanes // 2)
        return ACCESS
    if isinstance(op, RunningSumOp):
        return LANE_SCAN if vector.keys() & op.loop.axes else 1
    return op.cost if isinstance(op, PointwiseOp) else 0
