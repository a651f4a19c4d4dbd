"""Cuts an iteration space into tasks."""

from collections.abc import Sequence

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, ceildiv, product
from irgrad.dialects.specs import Shape
from irgrad.passes.estimates import even_part, typical

TASK_CYCLES = 12_000
"""A few microseconds: well above the cost of claiming a task, and of waking a spinning thread."""
WIDE_ROW = 2048


def choose_block(
    space: Shape, steps: Sequence[int], cycles_per_step: Size, task_cycles: int = TASK_CYCLES
) -> Shape:
    """A task's extent along each axis, which advances by its entry of `steps`.

    Inner axes are taken whole for as long as they fit, so each task covers a contiguous run.
    """
    room = extents.maximum(task_cycles // extents.maximum(cycles_per_step, 1), 1)
    block: list[Size] = []
    for extent, step in zip(reversed(space), reversed(steps), strict=True):
        trips = extents.maximum(ceildiv(extent, step), 1)
        if isinstance(trips, int) and isinstance(room, int):
            taken: Size = balanced_part(trips, room)
        else:
            taken = extents.minimum(trips, room)
        block.append(taken * step)
        room = extents.maximum(room // trips, 1)
    return tuple(reversed(block))


def count_table_parts(batch: Shape, height: Size, columns: Shape, picks: Shape) -> int | None:
    """Among how many tasks a scatter divides the rows of its table. None divides the columns.

    Each part looks at every index, so narrow rows allow only a few.
    """
    width, length = typical(product(columns)), product(picks)
    if width >= WIDE_ROW:
        return None
    # A row takes some cycles, and one more for every 8 columns.
    is_small = isinstance(length, int) and (length < 8 or length * (8 + width // 8) < TASK_CYCLES)
    if is_small or width == 1 or typical(height) < 64 or typical(product(batch)) >= 4:
        return 1
    return min(max(width // 64, 1), 8) * 2


def balanced_part(trips: int, room: int) -> int:
    """Prefers an even number of equal parts, which any even number of threads shares well."""
    if trips <= room:
        return trips
    parts = -(-trips // room)
    return even_part(trips, -(-trips // (parts + parts % 2)))
