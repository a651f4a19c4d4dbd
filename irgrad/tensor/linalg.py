"""Products of vectors and matrices."""

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import may_equal, require_same_dtype
from irgrad.dialects.value import Value, broadcast_sizes
from irgrad.frontend.recording import operation
from irgrad.frontend.varying import keep_known
from irgrad.tensor.arithmetic import add, multiply
from irgrad.tensor.diagonals import require_matrices
from irgrad.tensor.manipulation import flatten, stack, unstack
from irgrad.tensor.promotion import unify
from irgrad.tensor.sizes import product, to_axes, to_axis
from irgrad.tensor.views import viewing

__all__ = [
    "addmm",
    "baddbmm",
    "bmm",
    "cross",
    "dot",
    "inner",
    "kron",
    "matmul",
    "matrix_transpose",
    "mm",
    "mv",
    "outer",
    "t",
    "vecdot",
]

_FIRST_OF_THREE = 9
"""Paddle's default for the axis of `cross`."""


@operation
def matmul(x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> Value:
    """The matrix product, by NumPy's rules for vectors and for batches of matrices."""
    require_same_dtype(x.spec, y.spec)
    a = x.mT if transpose_x and x.rank > 1 else x
    b = y.mT if transpose_y and y.rank > 1 else y
    fits = a.rank and b.rank and may_equal(a.shape[-1], b.shape[-min(b.rank, 2)])
    if not fits or (batch := broadcast_sizes(a.sizes[:-2], b.sizes[:-2])) is None:
        raise ShapeError(f"cannot multiply shapes {list(a.shape)} and {list(b.shape)}")
    shape = (*batch, *a.sizes[-2:-1], *b.sizes[1:][-1:])
    if b.rank == 1:
        b = b.unsqueeze((1,))
    if a.rank == 1:
        a = a.unsqueeze((0,))
    if b.rank == 2:  # one large product is faster than a batch of small ones
        result = (flatten(a, 0, -2) if a.rank > 2 else a) @ b
    else:
        result = a.broadcast((*batch, *a.sizes[-2:])) @ b.broadcast((*batch, *b.sizes[-2:]))
    return result if result.rank == len(shape) else result.reshape(shape)


@operation
def mm(input: Value, mat2: Value) -> Value:
    """`matmul` with no option."""
    return matmul(input, mat2)


@operation
def bmm(x: Value, y: Value) -> Value:
    """The products of two equally long stacks of matrices."""
    if not x.rank == y.rank == 3:
        raise ShapeError(f"needs two tensors of three axes, but gets {x.spec} and {y.spec}")
    return x @ y


@operation
def dot(x: Value, y: Value) -> Value:
    """The inner product along the last axis of two tensors of one shape."""
    return (x * y).sum([x.rank - 1])


@operation
def outer(x: Value, y: Value) -> Value:
    """The product of each element of `x` with each of `y`, as a matrix."""
    return multiply(flatten(x).unsqueeze((1,)), flatten(y))


@operation
def addmm(input: Value, x: Value, y: Value, beta: float = 1.0, alpha: float = 1.0) -> Value:
    """`beta * input + alpha * (x @ y)`."""
    return add(input * beta, matmul(x, y) * alpha)


@operation
def baddbmm(input: Value, x: Value, y: Value, beta: float = 1.0, alpha: float = 1.0) -> Value:
    """`beta * input + alpha * bmm(x, y)`."""
    return add(input * beta, bmm(x, y) * alpha)


@operation
def mv(x: Value, vec: Value) -> Value:
    """A matrix times a vector."""
    if (x.rank, vec.rank) != (2, 1):
        raise ShapeError(f"needs a matrix and a vector, but gets {x.spec} and {vec.spec}")
    return matmul(x, vec)


@operation
def vecdot(x: Value, y: Value, axis: int = -1) -> Value:
    """The inner product along one axis of two tensors that broadcast."""
    products = multiply(x, y)
    return products.sum(to_axes(axis, products))


@operation
def inner(x: Value, y: Value) -> Value:
    """The inner product of each row of `x` with each row of `y`, along their last axes."""
    if not x.rank or not y.rank:
        return multiply(x, y)
    rows = y.reshape([product(y.sizes[:-1]), y.size(-1)])
    return matmul(x, rows, transpose_y=True).reshape([*x.sizes[:-1], *y.sizes[:-1]])


@operation
def kron(x: Value, y: Value) -> Value:
    """The Kronecker product: a block `element * y` in the place of each element of `x`."""
    rank = max(x.rank, y.rank)
    blocks, within = ((1,) * (rank - each.rank) + each.sizes for each in (x, y))
    left = x.reshape(each for size in blocks for each in (size, 1))
    right = y.reshape(each for size in within for each in (1, size))
    return multiply(left, right).reshape(map(product, zip(blocks, within, strict=True)))


@operation
def cross(x: Value, y: Value, axis: int | None = _FIRST_OF_THREE) -> Value:
    """The cross product along `axis`, by default the first whose size is 3."""
    x, y = unify(x, y)
    if axis in (None, _FIRST_OF_THREE):
        axis = x.shape.index(3) if 3 in x.shape else 0
        keep_known(*x.shape[:axis])
    if not x.rank or not may_equal(x.shape[to_axis(axis, x)], 3):
        raise ShapeError(f"needs an axis of size 3, but gets axis {axis} of {x.spec}")
    (a, b, c), (d, e, f) = unstack(x, axis, 3), unstack(y, axis, 3)
    return stack([b * f - c * e, c * d - a * f, a * e - b * d], axis)


@viewing
@operation
def matrix_transpose(x: Value) -> Value:
    """Swaps the last two axes."""
    require_matrices(x)
    return x.mT


@viewing
@operation
def t(input: Value) -> Value:
    """The transpose of a matrix. A vector or a number stays as it is."""
    if input.rank > 2:
        raise ShapeError(f"needs at most two axes, but gets {input.spec}: use transpose")
    return input.transpose(reversed(range(input.rank)))
