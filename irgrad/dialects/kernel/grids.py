"""The NumPy meaning of loops: all iterations at once, each loop axis an array axis."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from irgrad.dialects import extents
from irgrad.dialects.errors import BadIndexError, IRError
from irgrad.dialects.extents import Size
from irgrad.dialects.specs import Number, kind_of

_FUNCTIONS = {"floordiv": np.floor_divide, "min": np.minimum, "max": np.maximum}


def identity(combine: str, dtype: np.dtype) -> Number:
    """The result of folding no element."""
    if combine in ("sum", "dot"):
        return dtype.type(0).item()
    if kind_of(dtype) == "b":
        return combine == "min"
    if kind_of(dtype) == "f":
        return math.inf if combine == "min" else -math.inf
    return int(np.iinfo(dtype).max if combine == "min" else np.iinfo(dtype).min)


@dataclass(frozen=True)
class Grid:
    """The iterations of some nested loops. An array over it may lack axes of size 1 in front."""

    shape: tuple[int, ...] = ()
    indices: dict[str, np.ndarray] = field(default_factory=dict)
    active: np.ndarray = field(default_factory=lambda: np.array(True))
    """False at the iterations that a loop of varying extent skips."""

    def __call__(self, index: Size) -> np.ndarray:
        if unknown := extents.symbols(index) - self.indices.keys():
            raise IRError(f"{index} uses {', '.join(sorted(unknown))}, which nothing defines")
        return np.asarray(extents.evaluate(index, self.indices, _FUNCTIONS), np.int64)

    def extend(self, names: Sequence[str], over: Sequence[Size]) -> Grid:
        """The grid of loops nested in this one's."""
        limits = [self(extent) for extent in over]
        shape = tuple(int(limit.max(initial=0)) for limit in limits)
        indices = {name: lift(index, len(over)) for name, index in self.indices.items()}
        active = lift(self.active, len(over))
        for name, index, limit in zip(names, np.indices(shape, sparse=True), limits, strict=True):
            indices[name] = index
            if limit.ndim:
                active = active & (index < lift(limit, len(over)))
        return Grid(self.shape + shape, indices, active)

    def fold(self, combine: str, terms: Sequence[np.ndarray], outer: Grid) -> np.ndarray:
        """Combines `terms` over the axes that this grid adds to `outer`."""
        dtype, kept = terms[0].dtype, len(outer.shape)
        nothing = dtype.type(identity(combine, dtype))
        whole = np.ones(self.shape[kept:], bool) & self.active
        terms = [np.where(whole, term, nothing) for term in terms]
        terms = [term.reshape((1,) * (len(self.shape) - term.ndim) + term.shape) for term in terms]
        axes = list(range(len(self.shape)))
        if combine in ("max", "min"):
            return getattr(terms[0], combine)(tuple(axes[kept:]), initial=nothing)
        wide = np.float64 if kind_of(dtype) == "f" else dtype
        labelled = [part for term in terms for part in (term.astype(wide), axes)]
        with np.errstate(all="ignore"):
            return np.asarray(np.einsum(*labelled, axes[:kept], optimize=True)).astype(dtype)

    def running_sum(self, terms: np.ndarray, count: int) -> np.ndarray:
        """Sums `terms` in order over the last `count` axes, and gives each total on the way."""
        kept = self.shape[: len(self.shape) - count]
        terms = np.broadcast_to(np.where(self.active, terms, terms.dtype.type(0)), self.shape)
        rows = terms.reshape((*kept, math.prod(self.shape[len(kept) :])))
        with np.errstate(all="ignore"):
            return rows.cumsum(-1, terms.dtype).reshape(self.shape)


def lift(array: np.ndarray, count: int) -> np.ndarray:
    """An array over a grid, as one over a grid with `count` more axes."""
    return array.reshape(array.shape + (1,) * count) if array.ndim else array


def read(x: np.ndarray, index: Iterable[np.ndarray], active: np.ndarray) -> np.ndarray:
    """`x[index]`. Where `active` is false the index may lie outside, and the result is anything."""
    places = []
    for at, size in zip(index, x.shape, strict=True):
        if ((outside := (at < 0) | (at >= size)) & active).any():
            raise BadIndexError(f"an index map leaves an operand of shape {list(x.shape)}")
        places.append(np.where(outside, 0, at))
    if x.size == 0:
        return np.zeros(np.broadcast_shapes(*(at.shape for at in places)), x.dtype)
    return np.asarray(x[tuple(places)])
