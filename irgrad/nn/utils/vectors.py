"""Parameters as one flat vector."""

from collections.abc import Iterable

from irgrad.dialects.errors import ShapeError
from irgrad.frontend.mode import no_grad
from irgrad.frontend.recording import composite, locating
from irgrad.frontend.tensor import Tensor
from irgrad.tensor.creation import assign, cast
from irgrad.tensor.manipulation import concat, flatten, reshape


@composite
def _joined(parameters: list[Tensor], name: str | None) -> Tensor:
    return concat(list(map(flatten, parameters)), name=name)


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """A copy of all their elements, through which gradients pass."""
    return _joined(list(parameters), name)


@composite
def _share_out(vector: Tensor, parameters: list[Tensor]) -> None:
    start = 0
    for each in parameters:
        assign(cast(reshape(vector[start : start + each.size], each.shape), each.dtype), each)
        start += each.size


def vector_to_parameters(
    vec: Tensor, parameters: Iterable[Tensor], name: str | None = None
) -> None:
    """The inverse of `parameters_to_vector`, which sets them in place."""
    listed = list(parameters)
    with locating("vector_to_parameters"), no_grad():
        if vec.shape != [total := sum(each.size for each in listed)]:
            raise ShapeError(f"needs a vector of {total} elements, but gets {vec.spec}")
        _share_out(vec, listed)
