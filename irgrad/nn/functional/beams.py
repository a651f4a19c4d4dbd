"""Reading the results of a beam search."""

from typing import cast

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import loop
from irgrad.dialects.core import GatherOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import common_shape
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation

__all__ = ["gather_tree"]


@operation
def gather_tree(ids: Value, parents: Value) -> Value:
    """The tokens on the way to each last beam. Both inputs are `[steps, batch, beams]`."""
    if ids.rank != 3 or common_shape(ids.shape, parents.shape) is None:
        raise ShapeError(f"needs two of [steps, batch, beams], not {ids.spec} and {parents.spec}")

    def step_back(beams: Value, tokens: Value, sources: Value) -> list[Value]:
        return [beams.emitter.emit(GatherOp, each, beams, batch=1) for each in (sources, tokens)]

    last = ids.emitter.full(ids.sizes[1:], 0, parents.dtype).positions(1, parents.dtype)
    return loop(cast(Builder, ids.emitter), step_back, [last], [ids, parents], reverse=True)[1]
