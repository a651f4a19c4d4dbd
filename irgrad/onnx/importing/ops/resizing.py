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
from irgrad.tensor.promotion import constant
from irgrad.tensor.sizes import to_axis

_MAX_TABLE = 1 << 16
"""Up to this size of an axis, its places and weights are constants."""
_MAX_TAPS = 1024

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
    pick = chosen(
        "keep_aspect_ratio_policy", policy, {"stretch": None, "not_larger": min, "not_smaller": max}
    )
    if pick is None:
        return [_Axis(was, new, None) for was, new in zip(old, sizes, strict=True)]
    require_known_sizes(policy, *old, *sizes)
    scale = pick(new / was for was, new in zip(old, sizes, strict=True))
    return [_Axis(was, int(was * scale + 0.5), scale) for was in old]


def _scaled(size: Any, scale: float) -> Any:
    if scale == int(scale):
        return size if scale == 1 else size * int(scale)
    if isinstance(size, Value):
        return (size.astype(FLOAT32) * scale).astype(INT64)
    return int(np.float32(size) * np.float32(scale))


@converts("Resize")
def resize(
    x: Value,
    roi: np.ndarray | None = None,
    scales: np.ndarray | None = None,
    sizes: Sizes | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    extrapolation_value: float,
    antialias: int = 0,
    axes: Axes | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    radius = chosen("mode", mode, {"nearest": 0, "linear": 1, "cubic": 2})
    how, rounded = coordinate_transformation_mode, chosen("nearest_mode", nearest_mode, _ROUNDINGS)
    if radius and not x.spec.is_float:
        raise UnsupportedError(f"mode={mode!r} is not supported for {x.dtype}")

    def tables(emitter: Emitter, axis: _Axis) -> list[Value]:
        """The old elements that each new one mixes, their weights, and whether it lies inside."""
        stretch = max(1 / (axis.scale or _ratio(axis)), 1) if antialias and radius else 1
        if (reach := math.ceil(radius * stretch)) > _MAX_TAPS:
            raise UnsupportedError(f"antialias cannot shrink an axis {stretch:g} times")
        # In float32, a place between two elements goes to the same one as in ONNX Runtime.
        dtype = FLOAT64 if radius else FLOAT32
        grid = emitter.full((2 * reach or 1, axis.new), 0, dtype)
        centres = axis.centres(grid.positions(1, dtype), how)
        is_inside = axis.inside(centres).equal(centres).max([0])
        if not radius:
            return [axis.inside(rounded(centres)).astype(INT64), grid, is_inside]
        sources = centres.floor() + grid.positions(0, dtype) - (reach - 1)
        distance = abs(sources - centres) / stretch
        weights = (
            cubic_weight(distance, cubic_coeff_a) if radius == 2 else (1 - distance).maximum(0)
        )
        if exclude_outside:
            weights = axis.inside(sources).equal(sources).where(weights, 0)
        weights /= weights.sum([0]).broadcast_like(weights)
        return [axis.inside(sources).astype(INT64), weights, is_inside]

    own = range(x.rank) if axes is None else [to_axis(axis, x) for axis in axes]
    changes = _changes(tuple(map(x.size, own)), scales, sizes, keep_aspect_ratio_policy)
    y, is_cropped, masks = (
        x.astype(widened(x.dtype)) if radius else x,
        how == "tf_crop_and_resize",
        [],
    )
    for place, (at, axis) in reversed(list(enumerate(zip(own, changes, strict=True)))):
        if is_cropped:
            axis.region = tuple(np.reshape(roi, (2, len(own)))[:, place].tolist())
        is_same = same_sizes((axis.old,), (axis.new,)) and axis.scale in (None, 1)
        if is_same and axis.region == (0, 1) and how != "tf_half_pixel_for_nn":
            continue
        if (
            (mode, how, nearest_mode) == ("nearest", "asymmetric", "floor")
            and axis.scale
            and axis.scale.is_integer()
        ):
            y = tensor.repeat_interleave(y, int(axis.scale), at)
            continue
        if isinstance(axis.old, int) and isinstance(axis.new, int) and axis.new <= _MAX_TABLE:
            sources, weights, is_inside = (constant(t.ref) for t in tables(NumpyEmitter(), axis))
        else:
            sources, weights, is_inside = tables(x.emitter, axis)
        y = (
            mixed(y, at, sources, weights)
            if radius
            else tensor.gather(y, tensor.flatten(sources), at)
        )
        masks.append(is_inside.unsqueeze(tuple(range(1, x.rank - at))))
    for is_inside in masks if is_cropped else ():
        y = is_inside.broadcast_like(y).where(y, extrapolation_value)
    return y.astype(x.dtype)


def _ratio(axis: _Axis) -> float:
    require_known_sizes("antialias", axis.old, axis.new)
    return axis.new / axis.old


@converts("GridSample")
def grid_sample(
    x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: int
) -> Value:
    modes = {"linear": "bilinear", "bilinear": "bilinear", "nearest": "nearest"}
    require_among("padding_mode", padding_mode, "zeros", "border", "reflection")
    return F.grid_sample(x, grid, chosen("mode", mode, modes), padding_mode, bool(align_corners))
