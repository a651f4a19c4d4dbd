"""Cuts an iteration space into tasks."""

from collections.abc import Sequence

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, ceildiv
from irgrad.dialects.specs import Shape
from irgrad.passes.estimates import even_part

TASK_CYCLES = 12_000
"""A few microseconds: well above the cost of claiming a task, and of waking a spinning thread."""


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
            taken: Size = _balanced(trips, room)
        else:
            taken = extents.minimum(trips, room)
        block.append(taken * step)
        room = extents.maximum(room // trips, 1)
    return tuple(reversed(block))


def _balanced(trips: int, room: int) -> int:
    """Prefers an even number of equal parts, which any even number of threads shares well."""
    if trips <= room:
        return trips
    parts = -(-trips // room)
    return even_part(trips, -(-trips // (parts + parts % 2)))
