"""Chooses the register tile of a contraction, and how its tasks use the caches.

The tile is some rows by some vectors of columns. Each step of the sum loads those vectors of the
second factor, and one number of the first factor for each row.
"""

import math
from collections.abc import Iterator, Mapping

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, ceildiv, product, stride
from irgrad.dialects.kernel import AccessOp, LaunchOp, LoadOp, LoopOp
from irgrad.dialects.op import Attrs
from irgrad.dialects.specs import spec_of
from irgrad.passes.estimates import even_part, typical
from irgrad.passes.schedule.tasks import TASK_CYCLES, choose_block
from irgrad.passes.schedule.vectors import SLOTS_PER_CYCLE, narrow, op_cost
from irgrad.passes.targets import PAIR_LANES, Target

PORTS = 2
"""Multiply-adds a cycle, and likewise loads."""
LATENCY = 4
MAX_ROWS = 16
MAX_OPEN_ROWS = 8
"""Along an axis of run-time extent, each row needs an address register of its own."""
PACKED_ROWS = 256
"""About how many rows share one packed panel, which makes the copy cheap beside them."""
MIN_PREFETCHED_STRIDE = 64


def has_register_tile(launch: LaunchOp) -> bool:
    """Whether the kernel is a contraction of two plain loads, the second contiguous in columns."""
    if (loop := launch.contraction) is None or not loop.axes:
        return False
    loads = [factor.owner for factor in loop.yielded]
    plain = [op for op in loads if isinstance(op, LoadOp) and len(op.operands) == 1]
    return len(plain) == 2 and stride(plain[1].attrs["at"], list(launch.axes)[-1]) == 1


def choose_tiles(launch: LaunchOp, target: Target) -> Attrs:
    (loop,), (*_, column) = launch.loops, launch.axes
    itemsize = spec_of(loop.results[0].type).dtype.itemsize
    columns = launch.axes[column]
    lanes = narrow(target.vector_bytes // itemsize, [columns])
    lanes = max(lanes, min(PAIR_LANES)) if loop.attrs["pairs"] else lanes
    loads = [op for factor in loop.yielded if isinstance(op := factor.owner, LoadOp)]
    reused, streamed = (op.attrs["at"] for op in loads)
    moving = extents.symbols(streamed, *loop.attrs["over"])
    row_axes = {name: extent for name, extent in launch.axes.items() if name not in moving}

    rows, vectors = min(
        _tiles(row_axes, reused, typical(ceildiv(columns, lanes)), target.registers),
        key=lambda tile: _cycles(tile[0], tile[1], row_axes, typical(ceildiv(columns, lanes))),
    )
    width = vectors * lanes
    tile = tuple(width if name == column else rows.get(name, 1) for name in launch.axes)
    height = math.prod(rows.values())

    length = typical(product(loop.attrs["over"]))
    depth = _choose_depth(loop, width * itemsize, target)
    # Rows of a wide matrix lie far apart, so a panel of them uses only some sets of each cache.
    is_strided = (
        typical(columns) > 2 * width and length * typical(columns) * itemsize > target.first_cache
    )
    is_bounded = all(isinstance(extent, int) for extent in loop.attrs["over"][bool(depth) :])
    panel = typical(product(loop.attrs["over"][1:])) * (depth or typical(loop.attrs["over"][0]))
    is_shared = typical(product(row_axes.values())) >= 8 * height
    pack = (
        is_strided
        and is_shared
        and is_bounded
        and panel * width * itemsize <= target.second_cache // 2
    )

    after = sum(op_cost(op, {column: columns}, lanes) for op in launch.body.ops)
    cycles = length * step_cycles(height, vectors) + height * vectors * after // SLOTS_PER_CYCLE
    is_streamed = _streams_panels(launch, loads, width, target)
    if pack or depth or is_streamed:
        block = _panel_block(launch, row_axes, tile, int(cycles))
    else:
        block = choose_block(launch.attrs["space"], tile, int(cycles), 2 * TASK_CYCLES)
    return {
        "vector": (column,),
        "lanes": lanes,
        "tile": tile,
        "block": block,
        "depth": depth,
        "pack": pack,
        "prefetch": _choose_prefetches(launch, loads[0], row_axes, target)
        + (loads[1].buffer.index,) * is_streamed,
    }


def _streams_panels(launch: LaunchOp, loads: list[LoadOp], width: int, target: Target) -> bool:
    """Whether the second factor is in the panels of `pack-weights`, and too large for the cache."""
    (loop,), names, (reused, streamed) = launch.loops, list(launch.axes), loads
    spec = spec_of(streamed.buffer.type)
    return (
        len(names) > 2
        and stride(reused.attrs["at"], names[-2]) == 0
        and isinstance(panel_step := stride(streamed.attrs["at"], names[-2]), int)
        and panel_step != 0
        and stride(streamed.attrs["at"], loop.attrs["axes"][-1]) == width
        and typical(spec.count) * spec.dtype.itemsize > target.second_cache // 2
    )


def _choose_prefetches(
    launch: LaunchOp, reused: LoadOp, row_axes: Mapping[str, Size], target: Target
) -> tuple[int, ...]:
    """The large buffers that a tile crosses in runs too short for the processor to foresee."""
    (loop,), (*_, column) = launch.loops, launch.axes
    chosen = [
        op
        for op in launch.body.ops
        if isinstance(op, AccessOp)
        and op.row is None
        and stride(op.attrs["at"], column) == 1
        and not extents.symbols(op.attrs["at"]).isdisjoint(row_axes)
    ]
    if len(chosen) == 1:  # a lone store holds nothing up
        chosen.clear()
    step = stride(reused.attrs["at"], loop.attrs["axes"][-1])
    if step is not None and typical(step) >= MIN_PREFETCHED_STRIDE:
        chosen.append(reused)
    specs = {op.buffer.index: spec_of(op.buffer.type) for op in chosen}
    return tuple(
        at
        for at, spec in sorted(specs.items())
        if typical(spec.count) * spec.dtype.itemsize >= target.second_cache // 4
    )


def _tiles(
    row_axes: Mapping[str, Size], reused: Size, most_vectors: int, registers: int
) -> Iterator[tuple[dict[str, int], int]]:
    """Rows may come from the last two row axes, since an image's last one is often short."""
    names = [name for name in row_axes if stride(reused, name) is not None][-2:]
    for vectors in range(1, min(most_vectors, 8) + 1):
        room = min((registers - 1 - vectors) // vectors, MAX_ROWS)
        choices: list[dict[str, int]] = [{}]
        for name in names:
            extent = row_axes[name]
            is_known = isinstance(extent, int) and isinstance(stride(reused, name), int)
            most = min(extent, room) if isinstance(extent, int) else room
            choices = [
                rows | {name: count}
                for rows in choices
                for count in range(1, max(most, 1) + 1)
                if count * math.prod(rows.values())
                <= (room if is_known or count == 1 else min(room, MAX_OPEN_ROWS))
            ]
        yield from ((rows, vectors) for rows in choices)


def step_cycles(rows: int, vectors: int) -> float:
    loads = rows + vectors
    # A little for each load and for the loop itself favours the larger of two tiles at the peak.
    return max(rows * vectors / PORTS, loads / PORTS, LATENCY) + loads / 16 + 0.5


def _cycles(
    rows: Mapping[str, int], vectors: int, row_axes: Mapping[str, Size], total_vectors: int
) -> float:
    """The cycles of one step of the sum, over the whole result."""
    tiles = math.prod(_tile_count(extent, rows.get(name, 1)) for name, extent in row_axes.items())
    height, (panels, rest) = math.prod(rows.values()), divmod(total_vectors, vectors)
    # With few rows a task is a panel, and threads finish together only if those pair up.
    if tiles * height <= PACKED_ROWS and panels > 1 and (rest or panels % 2):
        tiles *= 1.05
    scattered = 1.01 ** sum(count > 1 for count in list(rows.values())[:-1])
    return (
        tiles
        * scattered
        * (panels * step_cycles(height, vectors) + (rest and step_cycles(height, rest)))
    )


def _tile_count(extent: Size, rows: int) -> float:
    """Of an extent that is not known yet, the last tile is half empty on average."""
    return (
        -(-extent // rows) if isinstance(extent, int) else (typical(extent) + (rows - 1) / 2) / rows
    )


def _choose_depth(loop: LoopOp, row_bytes: int, target: Target) -> int:
    """How much of the first summed axis keeps a panel in cache, or 0 for all of it."""
    first, *others = loop.attrs["over"]
    if extents.axes_in(first):
        return 0
    room = max(min(target.second_cache // 4 // row_bytes, 1024) // typical(product(others)), 1)
    if not isinstance(first, int):
        return room
    return even_part(first, room) if first > room else 0


def _panel_block(
    launch: LaunchOp, row_axes: Mapping[str, Size], tile: tuple[int, ...], cycles: int
) -> tuple[Size, ...]:
    """A task is one panel of columns, and a bounded number of the rows that share it."""
    steps = dict(zip(launch.axes, tile, strict=True))
    others = product(
        ceildiv(extent, steps[name]) for name, extent in launch.axes.items() if name not in row_axes
    )
    height = math.prod(steps[name] for name in row_axes)
    tiles = typical(product(ceildiv(extent, steps[name]) for name, extent in row_axes.items()))
    room = max(PACKED_ROWS // height, 1)
    # A few panels alone would leave threads idle.
    while (
        typical(others) * -(-tiles // room) < 6
        and min(room, tiles) >= 16
        and cycles * room > 2 * TASK_CYCLES
    ):
        room = -(-min(room, tiles) // 2)
    block: dict[str, Size] = dict(steps)
    for name, extent in reversed(list(row_axes.items())):
        trips = ceildiv(extent, steps[name])
        taken = even_part(trips, room) if isinstance(trips, int) else room
        block[name] = taken * steps[name]
        room = max(room // trips, 1) if isinstance(trips, int) and trips else 1
    return tuple(block.values())
