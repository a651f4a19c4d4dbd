"""Numbers for cost models to compare. No result depends on them beyond its rounding."""

from irgrad.dialects import extents
from irgrad.dialects.extents import Size

TYPICAL_SIZE = 128


def typical(size: Size) -> int:
    """The likely value of a size. A loop's varying extent counts as that of its first trip."""
    if isinstance(size, int):
        return size
    values = dict.fromkeys(extents.symbols(size), TYPICAL_SIZE) | dict.fromkeys(
        extents.axes_in(size), 0
    )
    estimate = extents.substitute(size, values)
    assert isinstance(estimate, int)
    return max(estimate, 1)


def even_part(extent: int, limit: int) -> int:
    """The size of the fewest equal parts of `extent` that are at most `limit` each."""
    parts = -(-extent // max(limit, 1))
    return -(-extent // parts) if parts else 1
