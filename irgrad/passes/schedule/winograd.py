"""Chooses how Winograd's method cuts a convolution into tiles, chunks and tasks.

A tile of places, and the patch of the image under it, are transformed to a few points. At each
point the convolution is then one matrix product: of tiles by channels by columns, or for a filter's
gradient, of channels by tiles by columns. A chunk is the part of the image that is held transformed
at one time, which must stay in cache.
"""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, stride
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.kernel.loops import axes_read_by
from irgrad.dialects.op import Attrs
from irgrad.dialects.specs import spec_of
from irgrad.passes.estimates import even_part, typical
from irgrad.passes.schedule.tasks import balanced_part
from irgrad.passes.schedule.tiles import MAX_ROWS, PORTS, step_cycles
from irgrad.passes.targets import Target

MOST_POINTS = 25
"""More points would save more work, but round worse than a direct sum of many channels."""
MOST_POINTS_OF_GRADIENT = 36
"""A filter's gradient is a long sum, and being taken in blocks makes up for the larger tile."""
LONGEST_SUM = 32
"""How many terms are summed before they are added to the rest, which bounds the error too."""
BLOCK_BYTES = 256
"""Of the channels in a chunk, and of the columns in a task."""
STREAMED_CHANNELS = 16
"""Of a filter that is too large to hold. So few leave room for many tiles, which share the cost."""
CHUNK_TILES = 12
"""Enough for a register tile. More would only push each other out of the first cache."""
TASK_TILES = range(16, 257)
"""Each task transforms the filter anew, which this many tiles make cheap."""
LEAST_TASKS = 4
TRANSFORM_CYCLES = 3
"""For each vector that goes to a point or comes from one."""
OVERHANG = 1.05
"""What it costs to test whether a tile crosses the end of an axis."""


@dataclass(frozen=True)
class Convolution:
    """The parts that the axes of a contraction play. Any other axis just repeats the whole."""

    sizes: Mapping[str, Size]
    places: tuple[str, ...]
    taps: tuple[str, ...]
    sample: str | None
    channel: str
    column: str
    is_gradient: bool
    """Whether the sum is over samples and places, and not over channels and taps."""
    has_phases: bool
    """Whether the sum has further axes, such as the phases of a stride."""

    @classmethod
    def of(
        cls,
        space: Mapping[str, Size],
        summed: Mapping[str, Size],
        slides: Sequence[Size],
        image_reads: Collection[str],
        other_reads: Collection[str],
    ) -> Self | None:
        """From the axes of a contraction, and those that each of its factors depends on."""
        sizes = {**space, **summed}
        kept, folded = (
            tuple(name for slide in slides for name in nest if stride(slide, name) == 1)
            for nest in (space, summed)
        )
        if not len(slides) == len(set(kept)) == len(set(folded)) == 2:
            return None
        is_gradient = list(summed)[-1] in folded  # or the sum would end with the channels
        places, taps = (folded, kept) if is_gradient else (kept, folded)
        *others, column = space
        rows = [x for x in others if x not in (*kept, *other_reads) and sizes[x] != 1]
        terms = [name for name in summed if name not in folded and sizes[name] != 1]
        samples, channels = (terms, rows) if is_gradient else (rows, terms)
        sample, channel = (
            max(names, key=lambda name: typical(sizes[name]), default=None)
            for names in (samples, channels)
        )
        if (
            channel is None
            or extents.data_symbols(*summed.values())  # the sum may be empty
            or any(sizes[name] not in (2, 3) for name in taps)
            or any(name in other_reads for name in kept)
            or column in (*image_reads, *kept)
        ):
            return None
        return cls(sizes, places, taps, sample, channel, column, is_gradient, len(terms) > 1)

    @classmethod
    def in_kernel(cls, launch: LaunchOp) -> Self | None:
        if (loop := launch.contraction) is None:
            return None
        reads = map(axes_read_by, loop.yielded)
        return cls.of(launch.axes, loop.axes, loop.attrs["slides"], *reads)

    def size(self, name: str | None) -> int:
        return 1 if name is None else typical(self.sizes[name])

    @property
    def repeats(self) -> int:
        own = (*self.places, *self.taps, self.sample, self.channel, self.column)
        return math.prod(self.size(name) for name in self.sizes if name not in own)

    def count_points(self, tile: Sequence[int]) -> int:
        return math.prod(n + self.size(tap) - 1 for n, tap in zip(tile, self.taps, strict=True))

    def count_tiles(self, tile: Sequence[int]) -> list[int]:
        """Along the samples, and along each axis of places."""
        along = (-(-self.size(place) // n) for n, place in zip(tile, self.places, strict=True))
        return [self.size(self.sample), *along]


@dataclass(frozen=True)
class Plan:
    tile: tuple[int, ...]
    chunk: list[int]
    """In samples, and in tiles along each axis of places."""
    task: list[int]
    """Likewise."""
    channels: int
    columns: int
    cycles: float


def direct_cycles(convolution: Convolution, target: Target, itemsize: int) -> float:
    lanes, columns = target.vector_bytes // itemsize, convolution.size(convolution.column)
    work = math.prod(map(convolution.size, convolution.sizes))
    return work / columns * -(-columns // lanes) / PORTS


def plan(convolution: Convolution, target: Target, itemsize: int) -> Plan:
    lanes, tile = target.vector_bytes // itemsize, _choose_tile(convolution)
    points, counts = convolution.count_points(tile), convolution.count_tiles(tile)
    channels, columns = map(convolution.size, (convolution.channel, convolution.column))
    channel_vectors, column_vectors = -(-channels // lanes), -(-columns // lanes)
    most = BLOCK_BYTES // target.vector_bytes
    # A filter that fits one chunk is transformed once for all the chunks of a task.
    shares_filter = channel_vectors <= most and not convolution.has_phases
    if convolution.is_gradient:  # its tasks are blocks of channels by columns
        held = most if channel_vectors * column_vectors >= LEAST_TASKS * most**2 else most // 2
    else:
        held = most if shares_filter else STREAMED_CHANNELS // lanes
    depth = even_part(channel_vectors, held) * lanes
    width = even_part(column_vectors, most) * lanes
    channel_blocks, column_blocks = -(-channels // depth), -(-columns // width)
    tiles = math.prod(counts)
    wanted = min(max(tiles * column_blocks // LEAST_TASKS, TASK_TILES[0]), TASK_TILES[-1])

    if convolution.is_gradient:  # whole rows come from memory quicker
        chunk, task = _box(counts, min(max(counts[-1], LONGEST_SUM // 2), LONGEST_SUM)), counts
    elif shares_filter:
        chunk, task = _box(counts, CHUNK_TILES), _box(counts, wanted)
    else:
        elements = target.second_cache * 3 // 4 // (points * itemsize)
        room = max((elements - depth * width) // (depth + width), TASK_TILES[0])
        chunk = task = _box(counts, min(wanted, room))

    row_tasks = math.prod(-(-count // own) for count, own in zip(counts, task, strict=True))
    transformed = (
        tiles * channel_vectors * column_blocks
        + tiles * column_vectors * (channel_blocks if convolution.is_gradient else 1)
        + row_tasks * channels * column_vectors
    )
    cycles = tiles * channels * column_vectors / PORTS + transformed * TRANSFORM_CYCLES
    return Plan(tile, chunk, task, depth, width, cycles * points * convolution.repeats)


def _choose_tile(convolution: Convolution) -> tuple[int, ...]:
    """Of two that cost the same, the taller reads the image fewer times."""
    most = MOST_POINTS_OF_GRADIENT if convolution.is_gradient else MOST_POINTS
    tiles = itertools.product((4, 3, 2), repeat=2)

    def cost(tile: tuple[int, ...]) -> float:
        sizes = map(convolution.size, convolution.places)
        overhangs = sum(size % own != 0 for size, own in zip(sizes, tile, strict=True))
        work = convolution.count_points(tile) * math.prod(convolution.count_tiles(tile))
        return work * OVERHANG**overhangs

    return min((tile for tile in tiles if convolution.count_points(tile) <= most), key=cost)


def _box(counts: Sequence[int], room: int) -> list[int]:
    """At most `room` tiles, in whole rows and whole samples as far as those fit."""
    box = []
    for count in reversed(counts):
        box.append(balanced_part(count, room))
        room = max(room // count, 1)
    return box[::-1]


def choose_winograd(launch: LaunchOp, convolution: Convolution, target: Target) -> Attrs:
    itemsize = spec_of(launch.loops[0].results[0].type).dtype.itemsize
    lanes, chosen = target.vector_bytes // itemsize, plan(convolution, target, itemsize)

    def in_places(box: Sequence[int]) -> list[int]:
        return [count * size for count, size in zip(box, (1, *chosen.tile), strict=True)]

    block: dict[str | None, int] = {convolution.column: chosen.columns}
    if convolution.is_gradient:
        block |= {name: convolution.size(name) for name in convolution.taps}
        block[convolution.channel] = chosen.channels
        rows = min(chosen.channels, convolution.size(convolution.channel))
    else:
        names = (convolution.sample, *convolution.places)
        block |= dict(zip(names, in_places(chosen.task), strict=True))
        rows = math.prod(chosen.chunk)
    height, vectors = _register_tile(rows, chosen.columns // lanes, target.registers)
    return {
        "vector": (convolution.channel, convolution.column),
        "lanes": lanes,
        "tile": (*[1] * (len(launch.axes) - 2), height, vectors * lanes),
        "block": tuple(block.get(name, 1) for name in launch.axes),
        "winograd": chosen.tile,
        "chunk": (*in_places(chosen.chunk), chosen.channels),
    }


def _register_tile(rows: int, vectors: int, registers: int) -> tuple[int, int]:
    tiles = (
        (height, width)
        for width in range(1, vectors + 1)
        for height in range(1, min((registers - 1 - width) // width, MAX_ROWS) + 1)
        if vectors % width == 0
    )
    return min(tiles, key=lambda tile: -(-rows // tile[0]) * step_cycles(*tile) / tile[1])
