"""Sizes as plain data."""

from xdsl.context import Context
from xdsl.parser import Parser

from irgrad.dialects.extents import Size
from irgrad.dialects.extents_syntax import parse_extent

StoredSize = int | str


def store_size(size: Size) -> StoredSize:
    return size if isinstance(size, int) else str(size)


def load_size(size: StoredSize) -> Size:
    return size if isinstance(size, int) else parse_extent(Parser(Context(), size))
