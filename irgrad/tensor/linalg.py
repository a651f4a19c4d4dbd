"""Products of vectors and matrices."""

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import may_equal, require_same_dtype
from irgrad.dialects.value import Value, broadcast_sizes
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import add, multiply
from irgrad.tensor.manipulation import flatten

__all__ = ["addmm", "bmm", "dot", "matmul", "mm", "outer", "t"]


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
def t(input: Value) -> Value:
    """The transpose of a matrix. A vector or a number stays as it is."""
    if input.rank > 2:
        raise ShapeError(f"needs at most two axes, but gets {input.spec}: use transpose")
    return input.transpose(reversed(range(input.rank)))
