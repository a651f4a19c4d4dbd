"""Samples the neighbours of some nodes, and numbers the nodes of the subgraph from 0.

A graph is given by columns: the neighbours of node `i` are `row[colptr[i]:colptr[i + 1]]`.
"""

from collections.abc import Sequence
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT64, INT32, INT64
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import reject
from irgrad.frontend.recording import constant_operation
from irgrad.tensor.arrangements import owners
from irgrad.tensor.distributions import exponential
from irgrad.tensor.indexing import gather
from irgrad.tensor.manipulation import concat, flatten, narrow
from irgrad.tensor.ordering import argsort, cumsum
from irgrad.tensor.search import masked_select, unique

__all__ = ["reindex_graph", "reindex_heter_graph", "sample_neighbors", "weighted_sample_neighbors"]


def _sample(
    row: Value, colptr: Value, nodes: Value, limit: int, eids: Any, return_eids: bool, weights: Any
) -> tuple[Value, ...]:
    if return_eids and eids is None:
        raise ShapeError("needs eids, in order to return them")
    starts = gather(flatten(colptr), nodes := flatten(nodes)).astype(INT64)
    counts = gather(flatten(colptr), nodes + 1).astype(INT64) - starts
    owner = owners(counts)
    offsets = owner.positions(0) - gather(cumsum(counts) - counts, owner)
    edges = gather(starts, owner) + offsets
    if limit >= 0:  # each edge waits for a random time, and a node keeps those that come first
        waits = exponential(edges.astype(FLOAT64))
        if weights is not None:
            waits /= gather(flatten(weights), edges).astype(FLOAT64)
        by_time = argsort(waits)
        by_node = gather(by_time, argsort(gather(owner, by_time)))
        edges = masked_select(edges, gather(offsets, argsort(by_node)) < limit)
        counts = counts.minimum(limit)
    found = gather(flatten(row), edges), counts.astype(INT32)
    return (*found, gather(flatten(eids), edges)) if return_eids else found


@constant_operation
def sample_neighbors(
    row: Value,
    colptr: Value,
    input_nodes: Value,
    sample_size: int = -1,
    eids: Any = None,
    return_eids: bool = False,
    perm_buffer: Any = None,
) -> tuple[Value, ...]:
    """Up to `sample_size` random neighbours of each node, their counts, and any edge ids."""
    reject(perm_buffer=perm_buffer)
    return _sample(row, colptr, input_nodes, sample_size, eids, return_eids, None)


@constant_operation
def weighted_sample_neighbors(
    row: Value,
    colptr: Value,
    edge_weight: Value,
    input_nodes: Value,
    sample_size: int = -1,
    eids: Any = None,
    return_eids: bool = False,
) -> tuple[Value, ...]:
    """As `sample_neighbors`, with chances in proportion to the weights of the edges."""
    return _sample(row, colptr, input_nodes, sample_size, eids, return_eids, edge_weight)


@constant_operation
def reindex_heter_graph(
    x: Value,
    neighbors: Sequence[Value],
    count: Sequence[Value],
    value_buffer: Any = None,
    index_buffer: Any = None,
) -> tuple[Value, Value, Value]:
    """As `reindex_graph`, for lists with the neighbours and the counts of several kinds of edge."""
    reject(value_buffer=value_buffer, index_buffer=index_buffer)
    nodes, firsts, groups = unique(concat([x, *neighbors]), return_index=True, return_inverse=True)
    order = argsort(firsts)
    numbers = gather(argsort(order), groups).astype(x.dtype)
    pairs = zip(count, neighbors, strict=True)
    targets = concat([owners(each.reshape(x.sizes), found.size(0)) for each, found in pairs])
    sources = narrow(numbers, 0, x.size(0), targets.size(0))
    return sources, gather(numbers, targets), gather(nodes, order)


@constant_operation
def reindex_graph(
    x: Value, neighbors: Value, count: Value, value_buffer: Any = None, index_buffer: Any = None
) -> tuple[Value, Value, Value]:
    """Each edge's source and destination in new numbers, and the old number of each node.

    The nodes `x` come first, and then their neighbours in the order in which they appear.
    """
    return reindex_heter_graph(x, [neighbors], [count], value_buffer, index_buffer)
