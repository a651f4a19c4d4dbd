"""Lists, tuples and dicts of tensors, nested to any depth."""

from collections.abc import Iterable, Iterator
from typing import Any


def leaves(nest: Any) -> list[Any]:
    """What `nest` holds, depth first, and a dict's items by sorted key. None holds nothing."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, list | tuple):
        return [leaf for item in nest for leaf in leaves(item)]
    return [] if nest is None else [nest]


def refilled(nest: Any, items: Iterable[Any]) -> Any:
    """A copy of `nest` with `items` in the place of its leaves."""
    remaining: Iterator[Any] = iter(items)
    if isinstance(nest, dict):
        filled = {key: refilled(nest[key], remaining) for key in sorted(nest)}
        return {key: filled[key] for key in nest}
    if isinstance(nest, list | tuple):
        parts = [refilled(item, remaining) for item in nest]
        return getattr(nest, "_make", type(nest))(parts)
    return None if nest is None else next(remaining)


def outline(nest: Any) -> str:
    """The structure as text, such as `[Tensor, {'h': Tensor}]`. A tuple counts as a list."""
    if isinstance(nest, dict):
        return "{" + ", ".join(f"{key!r}: {outline(nest[key])}" for key in sorted(nest)) + "}"
    if isinstance(nest, list | tuple):
        return f"[{', '.join(map(outline, nest))}]"
    return "None" if nest is None else getattr(nest, "outline", "Tensor")
