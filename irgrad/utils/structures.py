"""Functions of nested lists, tuples and dicts. As in Paddle, None is an item like any other."""

from collections.abc import Callable, Sequence
from typing import Any

from irgrad.frontend.nests import leaves, refilled


def flatten(nest: Any) -> list[Any]:
    """The items, depth first, and a dict's by sorted key."""
    return leaves(nest, with_none=True)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """Undoes `flatten`."""
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(f"the structure has {count} items, but {len(flat_sequence)} are given")
    return refilled(structure, flat_sequence, with_none=True)


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """The first structure, with `func` of the matching items of all in the place of its own."""
    groups = zip(*map(flatten, structure), strict=True)
    return pack_sequence_as(structure[0], [func(*items) for items in groups])
