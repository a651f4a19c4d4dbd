"""Records an optimizer's update as one call, which it can repeat on later gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from irgrad.dialects.control.branch import FLAG, either_spec
from irgrad.dialects.specs import TensorSpec
from irgrad.frontend.eager.capture import Capture
from irgrad.frontend.eager.captured import Captured
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.primitives import Rows, sum_of_rows
from irgrad.frontend.eager.writes import set_slot
from irgrad.frontend.mode import no_grad
from irgrad.frontend.state import undo_unless
from irgrad.frontend.tensor import Tensor
from irgrad_runtime.interruptions import uninterrupted

Pairs = Sequence[tuple[Tensor, Tensor]]


def parts_of(gradient: Tensor) -> list[Tensor]:
    """The gradient itself, or its rows and their indices, so that an update can see those."""
    slot = gradient._slot
    return list(map(tensor_of, slot.parts)) if type(slot) is Rows else [gradient]


def set_parts(gradient: Tensor, parts: Sequence[Tensor]) -> None:
    """Gives the gradient new values for its `parts_of`."""
    old, slots = gradient._slot, [part._slot for part in parts]
    set_slot(gradient, Rows(old.spec, slots, old.passes) if type(old) is Rows else slots[0])


def takes(update: Captured, parts: Sequence[Tensor]) -> bool:
    for declared, part in zip(update.template.inputs, parts, strict=False):
        if declared is not part.spec and _covering(declared, part.spec) != declared:
            return False
    return True


def _covering(earlier: TensorSpec | None, spec: TensorSpec) -> TensorSpec:
    if earlier is None or (earlier.rank, earlier.dtype) != (spec.rank, spec.dtype):
        return spec
    return either_spec(earlier, spec)


@uninterrupted()
def record_update(
    update: Callable[[Pairs], object],
    pairs: Pairs,
    may_recur: bool,
    earlier: Captured | None = None,
    is_conditional: bool = False,
) -> Captured:
    """The result takes `parts_of` each gradient. `pairs` are of a parameter and its gradient.

    Where the number of rows differs from that in an `earlier` recording, it is left open.
    If it `is_conditional`, it takes a last flag, and changes nothing unless that is true.
    """
    seen = iter(earlier.template.inputs if earlier else ())
    with no_grad(), Capture("update") as capture:
        recorder, gradients = capture.recorder, []
        for _, gradient in pairs:
            specs = [_covering(next(seen, None), part.spec) for part in parts_of(gradient)]
            parts = list(map(capture.stand_in, specs))
            if type(gradient._slot) is Rows:
                whole = sum_of_rows(gradient.spec, recorder, *map(recorder.read, parts))
                parts = [recorder.wrap(whole, True, "gradient")]
            gradients += parts
        update([(pair[0], x) for pair, x in zip(pairs, gradients, strict=True)])
        if is_conditional:
            undo_unless(capture.stand_in(FLAG), recorder, {})
        return capture.finish([], may_recur)
