"""Records an optimizer's update as one call, which it can repeat on later gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from irgrad.frontend.eager.capture import Capture
from irgrad.frontend.eager.captured import Captured
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.primitives import Rows, sum_of_rows
from irgrad.frontend.mode import no_grad
from irgrad.frontend.tensor import Tensor

Pairs = Sequence[tuple[Tensor, Tensor]]


def parts_of(gradient: Tensor) -> list[Tensor]:
    """The gradient itself, or its rows and their indices, so that an update can see those."""
    slot = gradient._slot
    return list(map(tensor_of, slot.parts)) if type(slot) is Rows else [gradient]


def record_update(update: Callable[[Pairs], object], pairs: Pairs, may_recur: bool) -> Captured:
    """The result takes `parts_of` each gradient. `pairs` are of a parameter and its gradient."""
    with no_grad(), Capture("update") as capture:
        recorder, gradients = capture.recorder, []
        for _, gradient in pairs:
            parts = [capture.stand_in(part.spec) for part in parts_of(gradient)]
            if type(gradient._slot) is Rows:
                whole = sum_of_rows(recorder, *map(recorder.read, parts), table=gradient.spec)
                parts = [recorder.wrap(whole, True, "gradient")]
            gradients += parts
        update([(pair[0], x) for pair, x in zip(pairs, gradients, strict=True)])
        return capture.finish([], may_recur)
