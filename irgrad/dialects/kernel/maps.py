"""Tensor ops whose access patterns are explicit index maps. `layout` makes them.

In an index map, `i0`, `i1`, ... are the axes of the result, and `k0`, `k1`, ... those that are
folded over. The extent of a folded axis may depend on the result's axes.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from irgrad.dialects import extents
from irgrad.dialects.core.sources import require_number_fits
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import Bounds, Index, ViewOp
from irgrad.dialects.kernel import grids
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import Axes, Number, Shape, TensorSpec, require_kind, require_same_dtype


def bind(prefix: str, values: Sequence[Any]) -> dict[str, Any]:
    return {f"{prefix}{at}": value for at, value in enumerate(values)}


def apply_map(index_map: Index, names: Mapping[str, extents.Size]) -> Index:
    return tuple(extents.substitute(entry, names) for entry in index_map)


def _require_map(index: Index, x: TensorSpec) -> None:
    if len(index) != x.rank:
        raise ShapeError(f"needs an index for each axis of {x}, but gets {list(index)}")


class _MappedOp(TensorOp):
    """Comes after differentiation, and after every size has become a constant or a symbol."""

    takes_sizes = False


class MapOp(_MappedOp, ViewOp):
    """Reads `x` at `index` wherever each `[e, n]` of `within` has `0 <= e < n`; else `fill`."""

    name = "kernel.view"

    @staticmethod
    def infer(
        x: TensorSpec,
        *,
        index: Index,
        within: Bounds = (),
        fill: Number = 0,
        shape: Shape,
    ) -> TensorSpec:
        _require_map(index, x)
        require_number_fits(fill, x.dtype)
        return x.with_shape(shape)

    @staticmethod
    def evaluate(
        x: np.ndarray, *, index: Index, within: Bounds, fill: float, shape: Axes
    ) -> np.ndarray:
        grid = grids.Grid().extend(list(bind("i", shape)), shape)
        inside = np.ones(shape, bool)
        for position, extent in within:
            inside &= (grid(position) >= 0) & (grid(position) < grid(extent))
        return np.where(inside, grids.read(x, map(grid, index), inside), x.dtype.type(fill))

    @staticmethod
    def locate(at: Index, x: TensorSpec, *, index: Index, **_: Any) -> Index:
        return apply_map(index, bind("i", at))

    @staticmethod
    def bounds(at: Index, x: TensorSpec, *, within: Bounds, **_: Any) -> Bounds:
        names = bind("i", at)
        return tuple((extents.substitute(position, names), extent) for position, extent in within)


class FoldOp(_MappedOp):
    """Combines operand elements over the axes `k0`, `k1`, ..., whose extents are `over`."""

    @property
    def combine(self) -> str:
        raise NotImplementedError

    @property
    def index_maps(self) -> tuple[Index, ...]:
        raise NotImplementedError


def _fold(combine: str, shape: Axes, over: Shape, *reads: tuple[np.ndarray, Index]) -> np.ndarray:
    outer = grids.Grid().extend(list(bind("i", shape)), shape)
    inner = outer.extend(list(bind("k", over)), over)
    terms = [grids.read(x, map(inner, index), inner.active) for x, index in reads]
    return np.broadcast_to(inner.fold(combine, terms, outer), shape)


class MappedReduceOp(FoldOp):
    """The sum, maximum or minimum of `x` at `index`."""

    name = "kernel.reduce"

    @staticmethod
    def infer(
        x: TensorSpec,
        *,
        combine: Literal["sum", "max", "min"],
        over: Shape,
        index: Index,
        shape: Shape,
    ) -> TensorSpec:
        _require_map(index, x)
        return x.with_shape(shape)

    @staticmethod
    def evaluate(
        x: np.ndarray, *, combine: str, over: Shape, index: Index, shape: Axes
    ) -> np.ndarray:
        return _fold(combine, shape, over, (x, index))

    @property
    def combine(self) -> str:
        return self.attrs["combine"]

    @property
    def index_maps(self) -> tuple[Index, ...]:
        return (self.attrs["index"],)


class ContractOp(FoldOp):
    """The sum of the products of `a` at `lhs` and `b` at `rhs`."""

    name = "kernel.contract"

    @staticmethod
    def infer(
        a: TensorSpec, b: TensorSpec, *, over: Shape, lhs: Index, rhs: Index, shape: Shape
    ) -> TensorSpec:
        require_same_dtype(a, b)
        require_kind(a, "fiu")
        _require_map(lhs, a)
        _require_map(rhs, b)
        return a.with_shape(shape)

    @staticmethod
    def evaluate(
        a: np.ndarray, b: np.ndarray, *, over: Shape, lhs: Index, rhs: Index, shape: Axes
    ) -> np.ndarray:
        return _fold("dot", shape, over, (a, lhs), (b, rhs))

    @property
    def combine(self) -> str:
        return "dot"

    @property
    def index_maps(self) -> tuple[Index, ...]:
        return self.attrs["lhs"], self.attrs["rhs"]

    @property
    def column_axis(self) -> int | None:
        """The axis along which `a` is reused, which makes the op worth a register tile.

        It is the last one of the result that is not of size 1, and only `b` may depend on it.
        """
        long_axes = [at for at, size in enumerate(self.attrs["shape"]) if size != 1]
        if not long_axes or not self.spec.is_float:
            return None
        name = f"i{long_axes[-1]}"
        strides = [extents.stride(entry, name) for entry in self.attrs["rhs"]]
        is_reused = name not in extents.symbols(*self.attrs["lhs"], *self.attrs["over"])
        return long_axes[-1] if is_reused and None not in strides else None
