"""NumPy's ways to join tensors and to cut them up."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.value import Value, add_sizes
from irgrad.frontend.recording import operation
from irgrad.frontend.tensor import Tensor
from irgrad.tensor.creation import to_tensor
from irgrad.tensor.indexing import strided_slice
from irgrad.tensor.manipulation import concat, narrow, tensor_list, unsqueeze
from irgrad.tensor.sizes import smaller, to_axis
from irgrad.tensor.views import viewing

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "column_stack",
    "dsplit",
    "dstack",
    "hsplit",
    "hstack",
    "tensor_split",
    "vsplit",
    "vstack",
]

_NEW_AXES = {1: [[0]], 2: [[0, 1], [0]], 3: [[0, 1, 2], [0, 2], [2]]}
"""For each least rank, the axes that a tensor of each lower rank gains."""


def _raised(x: Any, rank: int) -> Any:
    """For a value or a tensor."""
    return unsqueeze(x, _NEW_AXES[rank][x.spec.rank]) if x.spec.rank < rank else x


def _at_least(rank: int) -> Callable[..., Any]:
    def function(*inputs: Any, name: str | None = None) -> Any:
        results = [_raised(x if isinstance(x, Tensor) else to_tensor(x), rank) for x in inputs]
        return results[0] if len(results) == 1 else results

    function.__name__ = function.__qualname__ = f"atleast_{rank}d"
    function.__doc__ = f"Each input with a rank of at least {rank}. Several come as a list."
    return function


atleast_1d, atleast_2d, atleast_3d = map(_at_least, _NEW_AXES)


@operation
def hstack(x: Sequence[Value]) -> Value:
    """Joins vectors end to end, and other tensors along their second axis."""
    pieces = [_raised(piece, 1) for piece in tensor_list(x)]
    return concat(pieces, int(pieces[0].rank > 1))


@operation
def vstack(x: Sequence[Value]) -> Value:
    """Joins tensors along their first axis. A vector counts as one row."""
    return concat([_raised(piece, 2) for piece in tensor_list(x)])


@operation
def dstack(x: Sequence[Value]) -> Value:
    """Joins tensors along their third axis, which `atleast_3d` gives them."""
    return concat([_raised(piece, 3) for piece in tensor_list(x)], 2)


@operation
def column_stack(x: Sequence[Value]) -> Value:
    """Joins tensors along their second axis. A vector counts as one column."""
    return concat([_raised(y, 2).mT if y.rank < 2 else y for y in tensor_list(x)], 1)


@operation
def block_diag(inputs: Sequence[Value]) -> Value:
    """A matrix with the given ones along its diagonal. A vector counts as one row."""
    blocks = [_raised(block, 2) for block in tensor_list(inputs)]
    if any(block.rank > 2 for block in blocks):
        raise ShapeError("needs tensors of at most two axes")
    widths = [block.size(1) for block in blocks]
    bands = [
        block.pad((0, add_sizes(*widths[:at])), (0, add_sizes(*widths[at + 1 :])))
        for at, block in enumerate(blocks)
    ]
    return concat(bands)


@viewing
@operation
def tensor_split(x: Value, num_or_indices: Any, axis: int = 0) -> list[Value]:
    """Cuts an axis at some positions, or into pieces of which the first may be longer by one."""
    if not x.rank:
        raise ShapeError(f"needs at least one axis, but gets {x.spec}")
    size = x.size(axis := to_axis(axis, x))
    if isinstance(num_or_indices, list | tuple):
        bounds = pairwise([0, *num_or_indices, size])
        return [strided_slice(x, [axis], [start], [stop], [1]) for start, stop in bounds]
    if (count := num_or_indices) < 1:
        raise ShapeError(f"needs at least one piece, but gets {count}")
    cuts = [size // count * at + smaller(size % count, at) for at in range(count + 1)]
    return [narrow(x, axis, start, stop - start) for start, stop in pairwise(cuts)]


def hsplit(x: Tensor, num_or_indices: Any, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the second axis, or along the only one."""
    return tensor_split(x, num_or_indices, int(x.ndim > 1), name=name)


def vsplit(x: Tensor, num_or_indices: Any, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the first of at least two axes."""
    return tensor_split(x, num_or_indices, -max(x.ndim, 2), name=name)


def dsplit(x: Tensor, num_or_indices: Any, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the third axis."""
    return tensor_split(x, num_or_indices, 2, name=name)
