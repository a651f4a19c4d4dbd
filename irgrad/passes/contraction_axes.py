"""Renames and splits the axes in the attributes of a `kernel.contract`."""

from irgrad.dialects.extents import Size, axes
from irgrad.dialects.kernel import ContractOp
from irgrad.dialects.kernel.maps import apply_map, bind
from irgrad.dialects.op import Attrs


def substituted(attrs: Attrs, names: dict[str, Size]) -> Attrs:
    return attrs | {name: apply_map(attrs[name], names) for name in ContractOp.map_names}


def split_axis(attrs: Attrs, name: str, period: int) -> Attrs:
    """The axis `name` as two, of which the second is the phase within a period."""
    prefix, at = name[0], int(name[1:])
    nest = "shape" if prefix == "i" else "over"
    old = attrs[nest]
    new = (*old[:at], old[at] // period, period, *old[at + 1 :])
    index = axes(prefix, new)
    joined = (*index[:at], index[at] * period + index[at + 1], *index[at + 2 :])
    return substituted(attrs, bind(prefix, joined)) | {nest: new}
