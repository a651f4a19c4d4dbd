"""The layers that pad the spatial axes. `padding` is one number, or as for `functional.pad`."""

from collections.abc import Iterator
from typing import Any

from irgrad.frontend.recording import operation
from irgrad.nn.functional.geometry import FORMATS
from irgrad.nn.functional.padding import pad_space
from irgrad.nn.stateless import layer_class

__all__ = [
    "CircularPad1D",
    "CircularPad2D",
    "CircularPad3D",
    "ConstantPad1D",
    "ConstantPad2D",
    "ConstantPad3D",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "ReflectionPad1D",
    "ReflectionPad2D",
    "ReflectionPad3D",
    "ReplicationPad1D",
    "ReplicationPad2D",
    "ReplicationPad3D",
    "ZeroPad1D",
    "ZeroPad2D",
    "ZeroPad3D",
]

_pad = operation(pad_space, "pad")


def _family(kind: str, omit: tuple[str, ...] = ("mode", "value"), **defaults: Any) -> Iterator[Any]:
    """A layer for each number of spatial axes."""
    for count, (data_format, _) in FORMATS.items():
        yield layer_class(f"{kind}{count}D", _pad, 1, omit, data_format=data_format, **defaults)


Pad1D, Pad2D, Pad3D = _family("Pad", ())
ConstantPad1D, ConstantPad2D, ConstantPad3D = _family("ConstantPad", ("mode",))
ZeroPad1D, ZeroPad2D, ZeroPad3D = _family("ZeroPad", value=0)
CircularPad1D, CircularPad2D, CircularPad3D = _family("CircularPad", mode="circular")
ReflectionPad1D, ReflectionPad2D, ReflectionPad3D = _family("ReflectionPad", mode="reflect")
ReplicationPad1D, ReplicationPad2D, ReplicationPad3D = _family("ReplicationPad", mode="replicate")
