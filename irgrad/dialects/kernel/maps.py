"""Tensor ops whose access patterns are explicit index maps. `layout` makes them.

In an index map, `i0`, `i1`, ... are the axes of the result, and `k0`, `k1`, ... those that are
folded over. The extent of a folded axis may depend on the result's axes.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar, Literal

import numpy as np

from irgrad.dialects import extents
from irgrad.dialects.core.indexing import ScatterAddOp, ScatterSetOp
from irgrad.dialects.core.sources import require_number_fits
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import Bounds, Index, ViewOp
from irgrad.dialects.kernel import grids
from irgrad.dialects.kernel.pairs import dtype_of_sums, split_arrays
from irgrad.dialects.literals import literal_key
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import (
    Axes,
    Number,
    Shape,
    TensorSpec,
    require_kind,
    require_same_dtype,
    spec_of,
)
from irgrad.dialects.value import Value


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

    @staticmethod
    def fold(x: Value, *, index: Index, within: Bounds, fill: Number, shape: Shape) -> Value | None:
        if x.splat is not None and not within:
            return x.emitter.full(shape, x.splat, x.dtype)
        if 0 in x.shape:
            return x.emitter.full(shape, fill, x.dtype)
        if made := x.made_by(MapOp):
            (source,), inner = made
            if not (within and inner["within"]) or literal_key(fill) == literal_key(inner["fill"]):
                added = [
                    b
                    for b in MapOp.bounds(index, source.spec, **inner)
                    if not extents.lies_within(*b)
                ]
                attrs = {"within": (*within, *added), "fill": inner["fill"] if added else fill}
                index = MapOp.locate(index, source.spec, **inner)
                return x.emitter.emit(MapOp, source, index=index, shape=shape, **attrs)
        position = extents.flatten(extents.axes("i", shape), shape)
        is_reshape = (
            x.spec.count == extents.product(shape) and extents.flatten(index, x.shape) == position
        )
        return x.reshape(shape) if is_reshape and not within else None


class FoldOp(_MappedOp):
    """Combines operand elements over the axes `k0`, `k1`, ..., whose extents are `over`."""

    map_names: ClassVar[tuple[str, ...]]
    """The attribute that holds each operand's index map."""

    @property
    def combine(self) -> str:
        raise NotImplementedError

    @property
    def folds_rows(self) -> bool:
        """Whether the first operand is read along its last axis as the fold goes on."""
        moving = [at for at in self.attrs[self.map_names[0]] if not isinstance(at, int)]
        names = bind("k", self.attrs["over"])
        return not moving or not extents.symbols(moving[-1]).isdisjoint(names)


def _fold(combine: str, shape: Axes, over: Shape, *reads: tuple[np.ndarray, Index]) -> np.ndarray:
    outer = grids.Grid().extend(list(bind("i", shape)), shape)
    inner = outer.extend(list(bind("k", over)), over)
    terms = [grids.read(x, map(inner, index), inner.active) for x, index in reads]
    return np.broadcast_to(inner.fold(combine, terms, outer), shape)


class MappedReduceOp(FoldOp):
    """The sum, maximum or minimum of `x` at `index`."""

    name = "kernel.reduce"
    map_names = ("index",)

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


class ContractOp(FoldOp):
    """The sum of the products of `a` at `lhs` and `b` at `rhs`. Halves give float32.

    `slides` and `pairs` are as for `kernel.loop`.
    """

    name = "kernel.contract"
    map_names = ("lhs", "rhs")

    @staticmethod
    def infer(
        a: TensorSpec,
        b: TensorSpec,
        *,
        over: Shape,
        lhs: Index,
        rhs: Index,
        slides: Index = (),
        pairs: bool = False,
        shape: Shape,
    ) -> TensorSpec:
        require_same_dtype(a, b)
        require_kind(a, "fiu")
        _require_map(lhs, a)
        _require_map(rhs, b)
        return TensorSpec(shape, dtype_of_sums(a, pairs))

    @staticmethod
    def evaluate(
        a: np.ndarray,
        b: np.ndarray,
        *,
        over: Shape,
        lhs: Index,
        rhs: Index,
        pairs: bool,
        shape: Axes,
        **_: Any,
    ) -> np.ndarray:
        sides = split_arrays(a, b) if pairs else [[a, b]]
        return reduce(np.add, (_fold("dot", shape, over, (x, lhs), (y, rhs)) for x, y in sides))

    @property
    def combine(self) -> str:
        return "dot"

    @property
    def column_axis(self) -> int | None:
        """The axis along which `a` is reused, which makes the op worth a register tile.

        It is the last one of the result that is not of size 1, if only `b` moves along it, and
        that contiguously.
        """
        long_axes = [at for at, size in enumerate(self.attrs["shape"]) if size != 1]
        if not long_axes or not self.spec.is_float:
            return None
        name = f"i{long_axes[-1]}"
        position = extents.flatten(self.attrs["rhs"], spec_of(self.operands[1].type).shape)
        is_reused = name not in extents.symbols(*self.attrs["lhs"], *self.attrs["over"])
        return long_axes[-1] if is_reused and extents.stride(position, name) == 1 else None


class AddRowsOp(_MappedOp):
    """A table plus a `core.scatter_add` of `rows`. In a loop that is done in place."""

    name = "kernel.add_rows"
    infer = staticmethod(ScatterSetOp.infer)

    @staticmethod
    def evaluate(
        table: np.ndarray, rows: np.ndarray, indices: np.ndarray, *, batch: int
    ) -> np.ndarray:
        return table + ScatterAddOp.evaluate(rows, indices, batch=batch, shape=table.shape)
