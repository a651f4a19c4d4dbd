"""Ops that read between the elements of a tensor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from irgrad import tensor
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32, FLOAT64, INT64, Axes, widened
from irgrad.dialects.value import Emitter, NumpyEmitter, Sizes, Value, filled_with_size, same_sizes
from irgrad.nn import functional as F
from irgrad.nn.functional.resizing import cubic_weight, mixed
from irgrad.onnx.importing.errors import (
    UnsupportedError,
    chosen,
    require_among,
    require_known_sizes,
)
from irgrad.onnx.importing.registry import converts
from irgrad.tensor.creation import counting
from irgrad.tensor.promotion import constant
from irgrad.tensor.sizes import to_axis

_MAX_TABLE = 1 << 16
"""Up to this size, a table of weights is a constant."""
_MAX_REACH = 1024

_ROUNDINGS = {
    "round_prefer_floor": lambda x: -(0.5 - x).floor(),
    "round_prefer_ceil": lambda x: (x + 0.5).floor(),
    "floor": Value.floor,
    "ceil": lambda x: -(-x).floor(),
}


@dataclass
class _Axis:
    """How one axis changes. `scale` is None if the two sizes alone say."""

    old: Any
    new: Any
    scale: float | None
    region: tuple[float, float] = (0.0, 1.0)

    def centres(self, places: Value, mode: str) -> Value:
        """Where new elements lie among the old ones."""
        old, new = (filled_with_size(places, size) for size in (self.old, self.new))
        scale = new / old if self.scale is None else places.full_like(self.scale)
        middle, start, end = (places + 0.5) / scale - 0.5, *self.region
        along = (new > 1).where(places * (old - 1) / (new - 1).maximum(1), (old - 1) / 2)
        modes = {
            "half_pixel": middle,
            "half_pixel_symmetric": middle + (old - new / scale) / 2,
            "pytorch_half_pixel": (new > 1).where(middle, 0),
            "align_corners": (new > 1).where(along, 0),
            "asymmetric": places / scale,
            "tf_half_pixel_for_nn": (places + 0.5) / scale,
            "tf_crop_and_resize": along * (end - start) + (old - 1) * start,
        }
        return chosen("coordinate_transformation_mode", mode, modes)

    def inside(self, places: Value) -> Value:
        return places.maximum(0).minimum(filled_with_size(places, self.old) - 1)


def _changes(
    old: Sizes, scales: np.ndarray | None, sizes: Sizes | None, policy: str
) -> list[_Axis]:
    if not sizes:
        if scales is None or not all(scale > 0 for scale in scales):
            raise ShapeError(f"needs sizes, or positive scales, but gets {scales}")
        pairs = zip(old, scales.tolist(), strict=True)
        return [_Axis(was, _scaled(was, scale), scale) for was, scale in pairs]
    if policy == "stretch":
        return [_Axis(was, new, None) for was, new in zip(old, sizes, strict=True)]
    require_known_sizes(policy, *old, *sizes)
    pick = chosen("keep_aspect_ratio_policy", policy, {"not_larger": min, "not_smaller": max})
    scale = pick(new / was for was, new in zip(old, sizes, strict=True))
    return [_Axis(was, int(was * scale + 0.5), scale) for was in old]


def _scaled(size: Any, scale: float) -> Any:
    if scale == int(scale):
        return size if scale == 1 else size * int(scale)
    if isinstance(size, Value):
        return (size.astype(FLOAT32) * scale).astype(INT64)
    return int(np.float32(size) * np.float32(scale))


@dataclass
class _Filter:
    """It has the attributes of `Resize` that say how old elements make new ones."""

    mode: str
    coordinate_transformation_mode: str
    nearest_mode: str
    cubic_coeff_a: float
    exclude_outside: int
    antialias: int = 0

    def apply(self, x: Value, at: int, axis: _Axis) -> Value:
        how = self.coordinate_transformation_mode
        is_same = same_sizes((axis.old,), (axis.new,)) and axis.scale in (None, 1)
        if is_same and axis.region == (0, 1) and how != "tf_half_pixel_for_nn":
            return x
        if self.mode != "nearest":
            return mixed(x, at, *self._taps(x.emitter, axis))
        repeats = (how, self.nearest_mode) == ("asymmetric", "floor")
        if repeats and axis.scale is not None and axis.scale.is_integer():
            return tensor.repeat_interleave(x, int(axis.scale), at)
        # In float32, a place between two elements goes to the same one as in ONNX Runtime.
        centres = axis.centres(counting(axis.new, FLOAT32), how)
        nearest = chosen("nearest_mode", self.nearest_mode, _ROUNDINGS)(centres)
        return tensor.gather(x, axis.inside(nearest).astype(INT64), at)

    def _taps(self, emitter: Emitter, axis: _Axis) -> list[Value]:
        """The old elements that each new one mixes, and their weights, as `[taps, new]`."""
        radius, stretch = chosen("mode", self.mode, {"linear": 1, "cubic": 2}), 1.0
        if self.antialias and axis.scale is None:
            require_known_sizes("antialias", axis.old, axis.new)
        if self.antialias:
            stretch = max(1 / (axis.scale or axis.new / axis.old), 1)
        if (reach := math.ceil(radius * stretch)) > _MAX_REACH:
            raise UnsupportedError(f"antialias cannot shrink an axis {stretch:g} times")
        is_known = isinstance(axis.old, int) and isinstance(axis.new, int)
        is_table = is_known and reach * axis.new <= _MAX_TABLE
        grid = (NumpyEmitter() if is_table else emitter).full((2 * reach, axis.new), 0, FLOAT64)
        centres = axis.centres(grid.positions(1, FLOAT64), self.coordinate_transformation_mode)
        sources = centres.floor() + grid.positions(0, FLOAT64) - (reach - 1)
        gap = abs(sources - centres) / stretch
        weights = cubic_weight(gap, self.cubic_coeff_a) if radius == 2 else (1 - gap).maximum(0)
        if self.exclude_outside:
            weights = axis.inside(sources).equal(sources).where(weights, 0)
        tables = [
            axis.inside(sources).astype(INT64),
            weights / weights.sum([0]).broadcast_like(grid),
        ]
        return [constant(table.ref) for table in tables] if is_table else tables


@converts("Resize")
def resize(
    x: Value,
    roi: np.ndarray | None = None,
    scales: np.ndarray | None = None,
    sizes: Sizes | None = None,
    *,
    extrapolation_value: float,
    axes: Axes | None = None,
    keep_aspect_ratio_policy: str = "stretch",
    **options: Any,
) -> Value:
    kind = _Filter(**options)
    if kind.mode != "nearest" and not x.spec.is_float:
        raise UnsupportedError(f"mode={kind.mode!r} is not supported for {x.dtype}")
    own = range(x.rank) if axes is None else [to_axis(axis, x) for axis in axes]
    changes = _changes(tuple(map(x.size, own)), scales, sizes, keep_aspect_ratio_policy)
    is_cropped = kind.coordinate_transformation_mode == "tf_crop_and_resize"
    for at, axis in enumerate(changes if is_cropped else ()):
        axis.region = tuple(np.asarray(roi).reshape(2, len(own))[:, at].tolist())
    y = x.astype(widened(x.dtype))
    for at, axis in zip(own[::-1], changes[::-1], strict=True):
        y = kind.apply(y, at, axis)
    for at, axis in zip(own, changes if is_cropped else (), strict=False):
        centres = axis.centres(y.positions(at, FLOAT64), "tf_crop_and_resize")
        y = axis.inside(centres).equal(centres).where(y, extrapolation_value)
    return y.astype(x.dtype)


@converts("GridSample")
def grid_sample(
    x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: int
) -> Value:
    modes = {"linear": "bilinear", "bilinear": "bilinear", "nearest": "nearest"}
    require_among("padding_mode", padding_mode, "zeros", "border", "reflection")
    return F.grid_sample(x, grid, chosen("mode", mode, modes), padding_mode, bool(align_corners))
