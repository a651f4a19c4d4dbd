"""Reads and writes at indices that come from data. Each write gives a new tensor.

A bad index fails the run. Where several values replace one element, the last stays.
"""

import builtins
from collections.abc import Sequence
from typing import Any

from irgrad.dialects.core import GatherOp, ScatterAddOp, ScatterSetOp, check_index
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import BOOL, INT64, require_kind
from irgrad.dialects.value import Value, broadcast_together, filled_with_size
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import multiply
from irgrad.tensor.creation import counting, full, zeros
from irgrad.tensor.indexing import gather, getitem, setitem, strided_index
from irgrad.tensor.manipulation import concat, flatten, moveaxis, narrow, stack, unstack
from irgrad.tensor.ordering import argsort, cumsum
from irgrad.tensor.outputs import with_last_out
from irgrad.tensor.scans import running
from irgrad.tensor.segments import reduce_segments
from irgrad.tensor.sizes import product, replaced, to_axis

__all__ = [
    "gather_nd",
    "index_add",
    "index_fill",
    "index_put",
    "index_sample",
    "masked_fill",
    "masked_scatter",
    "multiplex",
    "put_along_axis",
    "scatter",
    "scatter_add",
    "scatter_nd",
    "scatter_nd_add",
    "scatter_reduce",
    "select_scatter",
    "shard_index",
    "slice_scatter",
    "take",
    "take_along_axis",
]

_REDUCTIONS = {
    "assign": "assign",
    "add": "sum",
    "sum": "sum",
    "mul": "prod",
    "multiply": "prod",
    "prod": "prod",
    "mean": "mean",
    "amax": "max",
    "amin": "min",
}


def _from_front(indices: Value, size: Any) -> Value:
    """Checked, and with a negative index counted from the end."""
    require_kind(indices.spec, "iu")
    indices = indices.astype(INT64)
    sizes = filled_with_size(indices, size)
    return check_index(((indices < 0) & (indices >= -sizes)).where(indices + sizes, indices), size)


def _as_value(value: Any, x: Value) -> Value:
    return value.astype(x.dtype) if isinstance(value, Value) else full([], value, x.dtype)


def _flat_places(x: Value, indices: Value, axis: int) -> Value:
    """Row-major positions in `x`: `indices` along `axis`, and along the others their own."""
    places = indices.full_like(0, INT64)
    for at, size in enumerate(x.sizes):
        own = _from_front(indices, size) if at == axis else indices.positions(at)
        if at != axis and not (isinstance(size, int) and size == indices.shape[at]):
            own = check_index(own, size)
        places = places * filled_with_size(places, size) + own
    return places


def _spread_indices(x: Value, indices: Value, axis: int, broadcast: bool) -> tuple[Value, Value]:
    if x.rank != indices.rank:
        raise ShapeError(f"needs indices with as many axes as {x.spec}, but gets {indices.spec}")
    if not broadcast or not x.rank:
        return x, indices
    model = x.emitter.full(replaced(x.sizes, axis, 1), 0, INT64)
    indices = broadcast_together(indices, model)[0]
    return x.broadcast(replaced(indices.sizes, axis, x.size(axis))), indices


@operation
def take_along_axis(arr: Value, indices: Value, axis: int, broadcast: bool = True) -> Value:
    """The elements at `indices` along `axis`. The other axes broadcast, or else may be shorter."""
    arr, indices = _spread_indices(arr, indices, axis := to_axis(axis, arr), broadcast)
    return arr.emitter.emit(GatherOp, flatten(arr), _flat_places(arr, indices, axis))


def _products(values: Value, places: Value, table: Value) -> Value:
    """Sorted by place, the running product of each run ends in its total, which is set last."""

    def within_runs(earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        return [earlier[1].equal(later[1]).where(earlier[0] * later[0], later[0]), later[1]]

    order = argsort(places)
    totals, places = running(within_runs, gather(values, order), gather(places, order))
    return table.emitter.emit(ScatterSetOp, table, totals, places)


def _reduce_into(table: Value, values: Value, places: Value, how: str, include_self: bool) -> Value:
    """All three are vectors. An element that gets no value stays as it is."""
    if how == "assign":
        return table.emitter.emit(ScatterSetOp, table, values, places)
    if not include_self:
        hits = reduce_segments(places.full_like(1), places, table.size(0), "sum")
    elif how == "sum":
        return table + reduce_segments(values, places, table.size(0), how)
    else:
        values, places = concat([table, values]), concat([table.positions(0), places])
    if how == "prod":
        return _products(values, places, table)
    reduced = reduce_segments(values, places, table.size(0), how)
    return reduced if include_self else (hits > 0).where(reduced, table)


@operation
def put_along_axis(
    arr: Value,
    indices: Value,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Value:
    """Puts `values` where `take_along_axis` reads, or merges them by add, mul, mean, amax or amin.

    With `include_self`, the old element counts as one of the values.
    """
    require_choice("reduce", reduce, _REDUCTIONS)
    indices = _spread_indices(arr, indices, axis := to_axis(axis, arr), broadcast)[1]
    values = _as_value(values, arr)
    if not broadcast and values.spec.count != 1:
        values = values.slice((0,) * values.rank, indices.sizes)
    places, values = flatten(_flat_places(arr, indices, axis)), values.broadcast_like(indices)
    merged = _reduce_into(flatten(arr), flatten(values), places, _REDUCTIONS[reduce], include_self)
    return merged.reshape(arr.sizes)


@operation
def scatter_reduce(
    input: Value, dim: int, index: Value, src: Value, reduce: str, *, include_self: bool = True
) -> Value:
    """`put_along_axis` by sum, prod, mean, amax or amin, with no broadcasting."""
    return put_along_axis(input, index, src, dim, reduce, include_self, broadcast=False)


@operation
def scatter_add(input: Value, dim: int, index: Value, src: Value) -> Value:
    """`scatter_reduce` by sum."""
    return scatter_reduce(input, dim, index, src, "sum")


@operation
def index_sample(x: Value, index: Value) -> Value:
    """For each row of a matrix, its elements at the same row of `index`."""
    if not x.rank == index.rank == 2:
        raise ShapeError(f"needs two matrices, but gets {x.spec} and {index.spec}")
    return x.emitter.emit(GatherOp, x, index, batch=1)


@operation
def take(x: Value, index: Value, mode: str = "raise") -> Value:
    """The elements of the flattened `x`. An index out of range may "wrap" or "clip" instead."""
    require_choice("mode", mode, ("raise", "wrap", "clip"))
    require_kind(index.spec, "iu")
    index, count = index.astype(INT64), product(x.sizes)
    if mode == "wrap":
        index %= filled_with_size(index, count)
    elif mode == "clip":
        index = index.minimum(filled_with_size(index, count) - 1).maximum(0)
    return getitem(flatten(x), index)


def _rows_at(index: Value, count: Any) -> Value:
    if index.shape[1:] not in ((), (1,)):
        raise ShapeError(f"needs an index with at most one axis, but gets {index.spec}")
    return _from_front(index.reshape(index.sizes[:1]), count)


@with_last_out
@operation
def scatter(x: Value, index: Value, updates: Value, overwrite: bool = True) -> Value:
    """Replaces the rows at `index` by `updates`, or without `overwrite` by their sums."""
    rows = _rows_at(index, x.size(0))
    if rows.rank and updates.rank:
        updates = narrow(updates, 0, 0, rows.size(0))
    if overwrite:
        return x.emitter.emit(ScatterSetOp, x, updates, rows)
    return index_add(x.emitter.emit(ScatterSetOp, x, updates.full_like(0), rows), rows, 0, updates)


@operation
def index_add(x: Value, index: Value, axis: int, value: Value, alpha: Any = 1) -> Value:
    """Adds `alpha * value` to the entries of an axis at `index`."""
    table = moveaxis(x, axis, 0)
    rows = _rows_at(index, table.size(0))
    terms = multiply(moveaxis(value, axis, 0) if value.rank == x.rank else value, alpha)
    if terms.rank == x.rank:
        rows = flatten(rows)
    return x + moveaxis(x.emitter.emit(ScatterAddOp, terms, rows, shape=table.sizes), 0, axis)


def _on_axis(x: Value, axis: int, index: Any) -> tuple[Any, ...]:
    return (*[builtins.slice(None)] * to_axis(axis, x), index)


@operation
def index_fill(x: Value, index: Value, axis: int, value: Any) -> Value:
    """Fills the entries of an axis at `index` with one number."""
    return setitem(x, _on_axis(x, axis, index), _as_value(value, x))


@operation
def index_put(x: Value, indices: Any, value: Value, accumulate: bool = False) -> Value:
    """A copy after `x[indices] = value`. With `accumulate`, every value is added instead."""
    if not accumulate:
        return setitem(x, tuple(indices), value)
    places = getitem(counting(count := product(x.sizes)).reshape(x.sizes), tuple(indices))
    terms = _as_value(value, x).broadcast_like(places)
    return x + x.emitter.emit(ScatterAddOp, terms, places, shape=(count,)).reshape(x.sizes)


def _addressed(x: Value, index: Value) -> tuple[Value, Value]:
    """`x` with the axes that `index` addresses merged, and the rows that it means."""
    if not index.rank or not isinstance(depth := index.shape[-1], int) or depth > x.rank:
        raise ShapeError(f"cannot index {x.spec} by the last axis of {index.spec}")
    rows = x.emitter.full(index.sizes[:-1], 0, INT64)
    for size, part in zip(x.sizes, unstack(index, -1) if depth else (), strict=False):
        rows = rows * filled_with_size(rows, size) + _from_front(part, size)
    return x.reshape([product(x.sizes[:depth]), *x.sizes[depth:]]), rows


@operation
def gather_nd(x: Value, index: Value) -> Value:
    """The parts of `x` whose leading coordinates lie along the last axis of `index`."""
    return x.emitter.emit(GatherOp, *_addressed(x, index))


@operation
def scatter_nd_add(x: Value, index: Value, updates: Value) -> Value:
    """Adds `updates` where `gather_nd` reads."""
    table, rows = _addressed(x, index)
    return x + x.emitter.emit(ScatterAddOp, updates, rows, shape=table.sizes).reshape(x.sizes)


@operation
def scatter_nd(index: Value, updates: Value, shape: Any) -> Value:
    """`scatter_nd_add` into zeros of `shape`."""
    return scatter_nd_add(zeros(shape, updates.dtype), index, updates)


@operation
def masked_fill(x: Value, mask: Value, value: Any) -> Value:
    """`value` where `mask` holds, and `x` elsewhere."""
    return Value.where(*broadcast_together(mask.astype(BOOL), _as_value(value, x), x))


@operation
def masked_scatter(x: Value, mask: Value, value: Value) -> Value:
    """Puts the elements of `value`, one after another, where `mask` holds."""
    require_kind(mask.spec, "b")
    flags = flatten(mask.broadcast_like(x))
    taken = gather(flatten(value).pad((1,), (0,)), flags.where(cumsum(flags), 0))
    return flags.where(taken, flatten(x)).reshape(x.sizes)


@operation
def select_scatter(x: Value, values: Value, axis: int, index: int) -> Value:
    """Replaces entry `index` of an axis by `values`."""
    return setitem(x, _on_axis(x, axis, index), values)


@operation
def slice_scatter(
    x: Value, value: Value, axes: Sequence[int], starts: Any, ends: Any, strides: Any
) -> Value:
    """Puts `value` where `strided_slice` reads."""
    return setitem(x, strided_index(x, axes, starts, ends, strides), value)


@operation
def multiplex(inputs: Sequence[Value], index: Value) -> Value:
    """Row `i` of the result is row `i` of `inputs[index[i]]`."""
    choices = stack(inputs, 1)
    return index.emitter.emit(GatherOp, choices, flatten(index), batch=1)


@operation
def shard_index(
    input: Value, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Value:
    """Each id's offset in one of `nshards` equal ranges, or `ignore_value` if it is in another."""
    if not 0 <= shard_id < nshards:
        raise ShapeError(f"needs a shard_id from 0 to below {nshards}, but gets {shard_id}")
    require_kind(input.spec, "iu")
    ids, size = check_index(input, index_num), -(-index_num // nshards)
    return (ids // size).equal(shard_id).where(ids % size, ignore_value).astype(input.dtype)
