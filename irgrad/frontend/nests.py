"""Lists, tuples and dicts of tensors, nested to any depth."""

from collections.abc import Iterable, Iterator
from typing import Any


def leaves(nest: Any, with_none: bool = False) -> list[Any]:
    """What `nest` holds, depth first, and a dict's items by sorted key.

    None holds nothing, unless `with_none`.
    """
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, list | tuple):
        return [leaf for item in nest for leaf in leaves(item, with_none)]
    return [] if nest is None and not with_none else [nest]


def refilled(nest: Any, items: Iterable[Any], with_none: bool = False) -> Any:
    """A copy of `nest` with `items` in the place of its leaves."""
    remaining: Iterator[Any] = iter(items)
    if isinstance(nest, dict):
        filled = {key: refilled(nest[key], remaining, with_none) for key in sorted(nest)}
        return {key: filled[key] for key in nest}
    if isinstance(nest, list | tuple):
        parts = [refilled(item, remaining, with_none) for item in nest]
        return getattr(nest, "_make", type(nest))(parts)
    return None if nest is None and not with_none else next(remaining)


def for_each_leaf(options: Any, nest: Any) -> list[Any]:
    """An option for each of `leaves(nest)`. One that stands for a part holds for all within it."""
    if isinstance(options, dict) and isinstance(nest, dict) and options.keys() == nest.keys():
        options, nest = ([each[key] for key in sorted(nest)] for each in (options, nest))
    if not isinstance(options, list | tuple | dict):
        return [options] * len(leaves(nest))
    if isinstance(options, dict) or not isinstance(nest, list | tuple) or len(options) != len(nest):
        raise ValueError(f"{options} does not match {outline(nest)}")
    return [each for pair in zip(options, nest, strict=True) for each in for_each_leaf(*pair)]


def outline(nest: Any) -> str:
    """The structure as text, such as `[Tensor, {'h': Tensor}]`. A tuple counts as a list."""
    if isinstance(nest, dict):
        return "{" + ", ".join(f"{key!r}: {outline(nest[key])}" for key in sorted(nest)) + "}"
    if isinstance(nest, list | tuple):
        return f"[{', '.join(map(outline, nest))}]"
    return "None" if nest is None else getattr(nest, "outline", "Tensor")
