"""Takes the gradient of a weight out of a reverse loop.

Each trip would add one thin matrix product to it, and so pass over all of it. The loop stacks the
factors instead, and one deep product after the loop sums over the trips too.
"""

from irgrad.dialects.core import AddOp, MatmulOp, TransposeOp
from irgrad.dialects.value import Value

Factors = tuple[Value, Value]
"""`(a, b)` stands for `a.T @ b`."""

TYPICAL_DEPTH = 8
"""Stands for a batch size that is open."""


def split_products(term: Value) -> tuple[list[Value], list[Factors]]:
    """`term` as a sum of other values, and of products that are larger than their factors."""
    if term.rank != 2 or not term.spec.is_static:
        return [term], []
    others: list[Value] = []
    products: list[Factors] = []
    pending = [(term, False)]
    while pending:
        part, is_transposed = pending.pop()
        if made := part.made_by(AddOp):
            pending += [(each, is_transposed) for each in made[0]]
        elif (made := part.made_by(TransposeOp)) and made[1]["perm"] == (1, 0):
            pending.append((made[0][0], not is_transposed))
        elif (made := part.made_by(MatmulOp)) and _is_thin(*made[0]):
            a, b = made[0]
            products.append((b, a.mT) if is_transposed else (a.mT, b))
        else:
            others.append(part.mT if is_transposed else part)
    return (others, products) if products else ([term], [])


def _is_thin(a: Value, b: Value) -> bool:
    (height, depth), width = a.shape, b.shape[1]
    if not isinstance(height, int) or not isinstance(width, int):
        return False
    stacked = (depth if isinstance(depth, int) else TYPICAL_DEPTH) * (height + width)
    return 2 * stacked < height * width  # a stack is written, and then read


def sum_of_products(a: Value, b: Value) -> Value:
    """The sum over trips, from the stacks of the two factors."""
    rows = a.size(0) * a.size(1)
    return a.reshape((rows, a.size(2))).mT @ b.reshape((rows, b.size(2)))
