"""Resizing sequences, images and volumes, one axis after another."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32, FLOAT64, INT64, require_kind, widened
from irgrad.dialects.value import Emitter, NumpyEmitter, Value, filled_with_size
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.recording import operation
from irgrad.nn.functional.adaptive_pooling import reduce_to
from irgrad.nn.functional.geometry import spatial_axes
from irgrad.tensor.indexing import gather
from irgrad.tensor.manipulation import flatten, unstack
from irgrad.tensor.promotion import constant
from irgrad.tensor.reductions import mean
from irgrad.tensor.sizes import replaced, to_sizes

__all__ = ["interpolate", "upsample"]

_DIMENSIONS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


class _Axis(NamedTuple):
    """How one axis changes. `scale` is None if the two sizes alone say."""

    old: Any
    new: Any
    scale: float | None

    @property
    def is_known(self) -> bool:
        return isinstance(self.old, int) and isinstance(self.new, int)

    def spacing(self, like: Value) -> Value:
        """The distance between two new elements, in old ones."""
        if self.scale is not None:
            return like.full_like(1 / self.scale)
        return filled_with_size(like, self.old) / filled_with_size(like, self.new)


def cubic_weight(distance: Value, slope: float) -> Value:
    """The filter of Keys (1981)."""
    near = (distance * (slope + 2) - (slope + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * slope
    return (distance <= 1).where(near, (distance < 2).where(far, 0))


class _Filter(NamedTuple):
    mode: str
    align_corners: bool
    align_mode: int
    antialias: bool

    @property
    def is_cubic(self) -> bool:
        return self.mode == "bicubic"

    def centres(self, places: Value, axis: _Axis) -> Value:
        """Where new elements lie among the old ones."""
        if self.align_corners:
            old, new = (filled_with_size(places, size) - 1 for size in (axis.old, axis.new))
            return places * old / new.maximum(1)
        if self.align_mode == 1 and not (self.is_cubic or self.antialias):
            return places * axis.spacing(places)
        return (places + 0.5) * axis.spacing(places) - 0.5

    def weight(self, distance: Value) -> Value:
        """A tent, or a cubic."""
        if not self.is_cubic:
            return (1 - distance).maximum(0)
        return cubic_weight(distance, -0.5 if self.antialias else -0.75)

    def taps(self, emitter: Emitter, axis: _Axis) -> tuple[Value, Value]:
        """The old elements that each new one mixes, and their weights, as `[taps, new]`."""
        if self.antialias and not axis.is_known:
            raise ShapeError("antialias needs a known height and width")
        stretch = 1.0
        if self.antialias:
            stretch = max(axis.old / axis.new if axis.scale is None else 1 / axis.scale, 1)
        reach = math.ceil(stretch * (2 if self.is_cubic else 1))
        grid = emitter.full((2 * reach, axis.new), 0, FLOAT64)
        centres = self.centres(grid.positions(1, FLOAT64), axis)
        sources = centres.floor() + grid.positions(0, FLOAT64) - (reach - 1)
        weights = self.weight(abs(sources - centres) / stretch)
        inside = sources.maximum(0).minimum(filled_with_size(grid, axis.old) - 1)
        if self.antialias:  # it leaves out what lies beyond the edge, where the others repeat it
            weights = inside.equal(sources).where(weights, 0)
            weights = weights / weights.sum([0]).broadcast_like(weights)
        return inside.astype(INT64), weights


def _nearest_sources(emitter: Emitter, axis: _Axis) -> tuple[Value]:
    """They are computed in float32, whose rounding other frameworks' results depend on."""
    places = emitter.full((axis.new,), 0, FLOAT32).positions(0, FLOAT32)
    sources = (places * axis.spacing(places)).astype(INT64)
    return (sources.minimum(filled_with_size(sources, axis.old) - 1),)


def _tables(build: Callable[..., tuple[Value, ...]], x: Value, axis: _Axis) -> list[Value]:
    """What `build` gives, as constants if the sizes are known."""
    if not axis.is_known:
        return list(build(x.emitter, axis))
    return [constant(table.ref) for table in build(NumpyEmitter(), axis)]


def _repeated(x: Value, at: int, times: int) -> Value:
    sizes = replaced(x.sizes, at, x.size(at), times)
    return flatten(x.unsqueeze((at + 1,)).broadcast(sizes), at, at + 1)


def _nearest(x: Value, at: int, axis: _Axis) -> Value:
    scale = axis.new / axis.old if axis.scale is None and axis.is_known else axis.scale
    if scale is not None and scale == int(scale):
        return _repeated(x, at, int(scale))
    return gather(x, *_tables(_nearest_sources, x, axis), at)


def mixed(x: Value, at: int, sources: Value, weights: Value) -> Value:
    """Weighted sums of the elements along an axis, from tables of `[taps, new]`."""
    trailing = tuple(range(1, x.rank - at))
    terms = []
    for source, weight in zip(unstack(sources), unstack(weights), strict=True):
        taken = gather(x, source, at)
        terms.append(taken * weight.astype(x.dtype).unsqueeze(trailing).broadcast_like(taken))
    return sum(terms[1:], terms[0])


def _scaled(size: Any, scale: float) -> Any:
    if not scale > 0:
        raise ShapeError(f"scale_factor must be positive, but has {scale}")
    if scale == int(scale):
        return size * int(scale)
    if isinstance(size, Value):
        return (size.astype(FLOAT64) * scale).astype(INT64)
    return int(size * scale)


def _changes(old: list[Any], size: Any, scale_factor: Any, recompute: bool) -> list[_Axis]:
    if (size is None) == (scale_factor is None) or (recompute and size is not None):
        raise ShapeError("needs either size, or scale_factor and perhaps recompute_scale_factor")
    given = list(map(float, as_list(scale_factor))) if size is None else list(to_sizes(size))
    if len(given) not in (1, len(old)):
        raise ShapeError(f"needs a size or scale for {len(old)} axes, but gets {len(given)}")
    pairs = zip(old, given * (len(old) // len(given)), strict=True)
    if size is None:
        axes = [_Axis(was, _scaled(was, by), None if recompute else by) for was, by in pairs]
    else:
        axes = [_Axis(was, new, None) for was, new in pairs]
    if any(isinstance(each, int) and each < 1 for axis in axes for each in axis[:2]):
        raise ShapeError(f"cannot resize {old} to {[axis.new for axis in axes]}")
    return axes


@operation
def interpolate(
    x: Value,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Value:
    """Resizes the spatial axes to `size`, or by `scale_factor`.

    `mode` is "nearest", "area", "linear", "bilinear", "trilinear" or "bicubic". The last four line
    up the outer edges of the old and new elements, or with `align_corners` the centres of the outer
    elements. With `align_mode=1` the linear modes line up only the centres of the first.
    `antialias` widens the filter where an axis shrinks.
    """
    require_choice("mode", mode := mode.lower(), ("nearest", "area", *_DIMENSIONS))
    require_choice("align_mode", align_mode, (0, 1))
    spatial = spatial_axes(x, {"NCW": "NCL", "NWC": "NLC"}.get(data_format or "", data_format))
    if _DIMENSIONS.get(mode, len(spatial)) != len(spatial):
        raise ShapeError(f"'{mode}' needs {_DIMENSIONS[mode] + 2} axes, but gets {x.spec}")
    if (align_corners or antialias) and mode not in _DIMENSIONS:
        raise ValueError(f"the mode '{mode}' takes neither align_corners nor antialias")
    if align_corners and antialias:
        raise NotImplementedError("irgrad does not support antialias with align_corners")
    old = [x.size(at) for at in spatial]
    changes = _changes(old, size, scale_factor, bool(recompute_scale_factor))
    kind = _Filter(mode, align_corners, align_mode, antialias)
    if mode != "nearest":
        require_kind(x.spec, "f")
    y = x if mode == "nearest" else x.astype(widened(x.dtype))
    for at, axis in zip(reversed(spatial), reversed(changes), strict=True):
        if isinstance(axis.new, Value) and mode == "area":
            raise ShapeError("the mode 'area' needs a known size")
        if mode == "area":
            y = reduce_to(y, mean, at, axis.new)
        elif mode == "nearest":
            y = _nearest(y, at, axis)
        else:
            y = mixed(y, at, *_tables(kind.taps, y, axis))
    return y.astype(x.dtype)


@operation
def upsample(
    x: Value,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
) -> Value:
    """`interpolate`, without its last two options."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
