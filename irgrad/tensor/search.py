"""Functions whose results have a size that depends on data."""

from collections.abc import Callable
from typing import Any, cast

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import loop
from irgrad.dialects.core import ScatterAddOp
from irgrad.dialects.specs import BOOL, INT64, require_kind
from irgrad.dialects.value import Value, broadcast_together, filled_with_size
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.recording import operation
from irgrad.tensor.creation import counting
from irgrad.tensor.indexing import gather
from irgrad.tensor.manipulation import flatten, moveaxis, stack
from irgrad.tensor.ordering import argsort, cumsum
from irgrad.tensor.selection import true_positions
from irgrad.tensor.sizes import product, to_axis

__all__ = ["argwhere", "masked_select", "nonzero", "unique", "unique_consecutive"]


@operation
def nonzero(x: Value, as_tuple: bool = False) -> Any:
    """The indices of the elements that are not zero: one row each, or one vector for each axis."""
    rest = true_positions(x.astype(BOOL))
    indices: list[Value] = []
    for size in reversed(x.sizes[1:]):
        sizes = filled_with_size(rest, size)
        indices.insert(0, rest % sizes)
        rest = rest // sizes
    if as_tuple:
        return (rest, *indices)
    return stack([rest, *indices], 1) if x.rank else x.emitter.full((rest.size(0), 0), 0, INT64)


@operation
def argwhere(input: Value) -> Value:
    """A row of indices for each element that is not zero."""
    return nonzero(input)


@operation
def masked_select(x: Value, mask: Value) -> Value:
    """The elements of `x` where `mask`, which broadcasts with it, is true, as a vector."""
    require_kind(mask.spec, "b")
    x, mask = broadcast_together(x, mask)
    return gather(flatten(x), true_positions(mask))


def _lexical_order(rows: Value) -> Value:
    """Sorts a matrix's rows, by one column after another from the last."""
    if rows.shape[1] == 1:
        return argsort(flatten(rows))

    def refine(order: Value, column: Value) -> list[Value]:
        return [gather(order, argsort(gather(column, order)))]

    first = rows.emitter.full(rows.sizes[:1], 0, INT64).positions(0)
    return loop(cast(Builder, rows.emitter), refine, [first], [rows.mT], reverse=True)[0]


def _distinct(
    x: Value,
    axis: int | None,
    order_of: Callable[[Value], Value],
    dtype: Any,
    return_index: bool,
    return_inverse: bool,
    return_counts: bool,
) -> Any:
    """Merges the slices that are equal neighbours in some order."""
    if axis is None:
        x, axis = flatten(x), 0
    axis = to_axis(axis, x)
    count, *others = (rows := moveaxis(x, axis, 0)).sizes
    order = order_of(rows := rows.reshape([count, product(others)]))
    ordered, places = gather(rows, order), order.positions(0)
    differs = ~ordered.equal(gather(ordered, (places - 1).maximum(0)))
    is_first = (differs.astype(INT64).sum([1]) > 0) | places.equal(0)
    firsts, groups = gather(order, true_positions(is_first)), cumsum(is_first) - 1

    extras = [firsts] * return_index
    if return_inverse:
        extras.append(x.emitter.emit(ScatterAddOp, groups, order, shape=order.sizes))
    if return_counts:
        extras.append(x.emitter.emit(ScatterAddOp, groups.full_like(1), groups, shape=firsts.sizes))
    values = gather(x, firsts, axis)
    return (values, *(each.astype(to_dtype(dtype)) for each in extras)) if extras else values


@operation
def unique(
    x: Value,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: Any = "int64",
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along `axis`, in rising order. Each NaN is distinct.

    On request it adds where each first occurs, which of them each element is, and their counts.
    """
    return _distinct(x, axis, _lexical_order, dtype, return_index, return_inverse, return_counts)


@operation
def unique_consecutive(
    x: Value,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: Any = "int64",
) -> Any:
    """As `unique`, but it keeps the order, and merges only equal neighbours."""
    return _distinct(
        x, axis, lambda rows: counting(rows.size(0)), dtype, False, return_inverse, return_counts
    )
