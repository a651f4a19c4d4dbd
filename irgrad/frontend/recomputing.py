"""Says which forward values a backward pass is to compute again, in any mode."""

from collections.abc import Iterator
from contextlib import contextmanager

from irgrad.frontend.eager.segments import forgetting
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.frontend.program import default_main_program
from irgrad.passes.recompute import mark_segment


@contextmanager
def recomputed() -> Iterator[None]:
    """The values that are made meanwhile are not kept for the backward pass."""
    if in_dynamic_mode():
        with forgetting():
            yield
        return
    recorder = default_main_program().recorder
    mark = recorder.last_op
    yield
    mark_segment(recorder.ops_after(mark))
