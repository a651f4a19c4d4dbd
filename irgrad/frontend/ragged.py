"""The offsets of a program's ragged tensors."""

from xdsl.ir import SSAValue

from irgrad.dialects.ragged import OffsetsFinder
from irgrad.frontend.program import program_of
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.frontend.tensor import Tensor


def find_offsets(recorder: StaticRecorder, x: SSAValue) -> SSAValue | None:
    """The offsets of the rows of `x`, or None if it is not ragged."""
    entered: dict[SSAValue, SSAValue] = {}
    versions = recorder.versions
    for region in recorder.regions:
        entered |= {inner: versions[x.name][-1] for x, inner in region.entries.items()}
        versions = versions | region.versions
    return OffsetsFinder(recorder, entered).offsets_of(x)


def lod_level(tensor: Tensor) -> int:
    """1 if the rows are packed sequences, and otherwise 0."""
    if tensor.persistable or tensor.is_eager:
        return 0
    recorder = program_of(tensor).recorder
    return int(find_offsets(recorder, recorder.current(tensor)) is not None)
