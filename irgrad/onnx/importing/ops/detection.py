"""Choosing among boxes."""

import math
from typing import cast

from irgrad import tensor
from irgrad.dialects.builder import Builder
from irgrad.dialects.control import loop
from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value
from irgrad.onnx.importing.errors import chosen
from irgrad.onnx.importing.ops.shapes import scalar
from irgrad.onnx.importing.registry import converts
from irgrad.tensor.ordering import pick


@converts("NonMaxSuppression")
def suppress(
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    most_overlap: Value | None = None,
    least_score: Value | None = None,
    *,
    center_point_box: int,
) -> Value:
    """Each trip takes the best box that is left, in every image and class at once."""
    scores, (first, second) = scores.stop_gradient(), tensor.split(boxes.stop_gradient(), 2, 2)
    if chosen("center_point_box", center_point_box, {0: False, 1: True}):
        first, second = first - second / 2, first + second / 2
    corners = tensor.concat([first.minimum(second), first.maximum(second)], 2)
    sides = [x.unsqueeze((1,)).broadcast_like(scores) for x in tensor.unstack(corners, 2, 4)]
    areas = (sides[2] - sides[0]) * (sides[3] - sides[1])
    most = 0 if limit is None else scalar(limit)
    allowed = 0 if most_overlap is None else scalar(most_overlap)

    def goes_on(trip: Value, is_left: Value) -> Value:
        return (trip < most) & tensor.any(is_left)

    def step(_: Value, trip: Value, is_left: Value) -> list[Value]:
        best = tensor.argmax(is_left.where(scores, -math.inf), 2, True)
        *own, area = (pick(x, best, 2).broadcast_like(x) for x in (*sides, areas))
        height, width = (
            (sides[at + 2].minimum(own[at + 2]) - sides[at].maximum(own[at])).maximum(0)
            for at in (0, 1)
        )
        overlap = height * width / (areas + area - height * width)
        is_gone = tensor.greater_than(overlap, allowed) | tensor.equal(scores.positions(2), best)
        taken, is_left = pick(is_left, best, 2).where(best, -1), is_left & ~is_gone
        return [goes_on(trip + 1, is_left), trip + 1, is_left, taken]

    is_left = tensor.greater_than(scores, -math.inf if least_score is None else scalar(least_score))
    start = tensor.zeros([], INT64)
    taken = loop(cast(Builder, scores.emitter), step, [goes_on(start, is_left), start, is_left])[3]
    taken = tensor.moveaxis(taken.reshape([taken.size(0), *scores.sizes[:2]]), 0, 2)
    image, kind, _ = tensor.nonzero(taken >= 0, as_tuple=True)
    return tensor.stack([image, kind, tensor.masked_select(taken, taken >= 0)], 1)
