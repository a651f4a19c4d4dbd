"""Ops that move elements. All are linear, and most are index maps."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from irgrad.dialects.batching import with_batch_axis
from irgrad.dialects.core.sources import require_number_fits
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.extents import OPEN, flatten, unflatten
from irgrad.dialects.families import (
    Bounds,
    ConstantOp,
    Index,
    LinearOp,
    ViewOp,
    drop_axes,
    inverse,
)
from irgrad.dialects.op import Attrs, Precision
from irgrad.dialects.specs import (
    Axes,
    Number,
    Shape,
    TensorSpec,
    common_shape,
    may_equal,
    may_reach,
    require_axes,
    require_kind,
    require_same_dtype,
)
from irgrad.dialects.value import Sizes, Value, add_sizes, known_size, same_sizes


def _unchanged(x: Value, shape: Sizes) -> bool:
    """Whether `x` surely has `shape`. It emits nothing unless the answer turns on an open size."""
    return x.shape == tuple(map(known_size, shape)) and same_sizes(x.sizes, shape)


class IdentityOp(ViewOp, LinearOp):
    """A copy of `x` that can be named, or differentiated by, on its own."""

    name = "core.identity"

    @staticmethod
    def infer(x: TensorSpec) -> TensorSpec:
        return x

    @staticmethod
    def evaluate(x: np.ndarray) -> np.ndarray:
        return x

    @staticmethod
    def locate(index: Index, x: TensorSpec) -> Index:
        return index

    @staticmethod
    def transpose(cotangent: Value, x: Value) -> Value:
        return cotangent

    @staticmethod
    def fold(x: Value) -> Value:
        return x


class StopGradientOp(ViewOp, ConstantOp):
    """A copy of `x` that counts as a constant when it is differentiated."""

    name = "core.stop_gradient"
    infer = staticmethod(IdentityOp.infer)
    evaluate = staticmethod(IdentityOp.evaluate)
    locate = staticmethod(IdentityOp.locate)


class ReshapeOp(ViewOp, LinearOp):
    """The same elements, in row-major order."""

    name = "core.reshape"

    @staticmethod
    def infer(x: TensorSpec, *, shape: Shape) -> TensorSpec:
        result = x.with_shape(shape)
        if not may_equal(x.count, result.count):
            raise ShapeError(f"cannot give {x} the shape {list(shape)}")
        return result

    @staticmethod
    def evaluate(x: np.ndarray, *, shape: tuple[int, ...]) -> np.ndarray:
        return x.reshape(shape)

    @staticmethod
    def locate(index: Index, x: TensorSpec, *, shape: Shape) -> Index:
        return reshape_index(index, shape, x.shape)

    @staticmethod
    def transpose(cotangent: Value, x: Value, *, shape: Sizes) -> Value:
        return cotangent.reshape(x.sizes)

    @staticmethod
    def fold(x: Value, *, shape: Sizes) -> Value | None:
        if made := x.made_by(ReshapeOp):
            return made[0][0].reshape(shape)
        return x if _unchanged(x, shape) else None


def reshape_index(index: Index, shape: Shape, target: Shape) -> Index:
    """Where the element at `index` of `shape` lies in `target`."""
    if shape == target:
        return index
    # Axes that the shapes share at either end map as they are, which spares most divisions.
    kept = [(at, size) for at, size in zip(index, shape, strict=True) if size != 1]
    wanted = [size for size in target if size != 1]
    head: list[Any] = []
    tail: list[Any] = []
    while kept and wanted and kept[0][1] == wanted[0]:
        head.append(kept.pop(0)[0])
        del wanted[0]
    while kept and wanted and kept[-1][1] == wanted[-1]:
        tail.insert(0, kept.pop()[0])
        del wanted[-1]
    position = flatten([at for at, _ in kept], [size for _, size in kept])
    mapped = iter([*head, *unflatten(position, tuple(wanted)), *tail])
    return tuple(0 if size == 1 else next(mapped) for size in target)


class TransposeOp(ViewOp, LinearOp):
    """Reorders the axes: axis `i` of the result is axis `perm[i]` of `x`."""

    name = "core.transpose"

    @staticmethod
    def infer(x: TensorSpec, *, perm: Axes) -> TensorSpec:
        if sorted(perm) != list(range(x.rank)):
            raise ShapeError(f"perm must order the {x.rank} axes of {x}, but is {list(perm)}")
        return x.with_shape(x.shape[axis] for axis in perm)

    @staticmethod
    def evaluate(x: np.ndarray, *, perm: Axes) -> np.ndarray:
        return x.transpose(perm)

    @staticmethod
    def locate(index: Index, x: TensorSpec, *, perm: Axes) -> Index:
        return tuple(index[axis] for axis in inverse(perm))

    @staticmethod
    def transpose(cotangent: Value, x: Value, *, perm: Axes) -> Value:
        return cotangent.transpose(inverse(perm))

    @staticmethod
    def fold(x: Value, *, perm: Axes) -> Value | None:
        if made := x.made_by(TransposeOp):
            (source,), attrs = made
            return source.transpose(attrs["perm"][axis] for axis in perm)
        return x if perm == tuple(range(x.rank)) else None


def _broadcasts(small: Shape, large: Shape) -> bool:
    pairs = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(a == 1 or may_equal(a, b) for a, b in pairs)


def _stretched_axes(small: Sequence[Any], large: Sequence[Any]) -> Axes:
    added = len(large) - len(small)
    return tuple(
        at for at in range(len(large)) if at < added or small[at - added] == 1 != large[at]
    )


class BroadcastOp(ViewOp, LinearOp):
    """Repeats `x` along new leading axes and along its axes of size 1."""

    name = "core.broadcast"

    @staticmethod
    def infer(x: TensorSpec, *, shape: Shape) -> TensorSpec:
        if not _broadcasts(x.shape, shape):
            raise ShapeError(f"cannot broadcast shape {list(x.shape)} to {list(shape)}")
        return x.with_shape(shape)

    @staticmethod
    def evaluate(x: np.ndarray, *, shape: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(x, shape)

    @staticmethod
    def locate(index: Index, x: TensorSpec, *, shape: Shape) -> Index:
        own = index[len(shape) - x.rank :]
        return tuple(0 if size == 1 else at for at, size in zip(own, x.shape, strict=True))

    @staticmethod
    def transpose(cotangent: Value, x: Value, *, shape: Sizes) -> Value:
        return cotangent.sum_to(x.sizes)

    @staticmethod
    def vectorize(size: Any, x: Value, *, shape: Sizes) -> Value:
        added = tuple(range(1, len(shape) + 2 - x.rank))
        return (x.unsqueeze(added) if added else x).broadcast((size, *shape))

    @staticmethod
    def fold(x: Value, *, shape: Sizes) -> Value | None:
        if made := x.made_by(BroadcastOp):
            return made[0][0].broadcast(shape)
        return x if _unchanged(x, shape) else None


class SumToOp(LinearOp):
    """Sums over the axes along which `shape` would broadcast to that of `x`."""

    name = "core.sum_to"
    precision = Precision.FULL

    @staticmethod
    def infer(x: TensorSpec, *, shape: Shape) -> TensorSpec:
        require_kind(x, "fiu")
        if not _broadcasts(shape, x.shape):
            raise ShapeError(f"cannot sum {x} to the shape {list(shape)}")
        return x.with_shape(shape)

    @staticmethod
    def evaluate(x: np.ndarray, *, shape: tuple[int, ...]) -> np.ndarray:
        return accurate_sum(x, _stretched_axes(shape, x.shape)).reshape(shape)

    @staticmethod
    def transpose(cotangent: Value, x: Value, *, shape: Sizes) -> Value:
        return cotangent.broadcast_like(x)

    @staticmethod
    def vectorize(size: Any, x: Value, *, shape: Sizes) -> Value:
        added = (1,) * (x.rank - 1 - len(shape))
        sums = x.sum_to((size, *added, *shape))  # in one op, so that a half is rounded once
        return sums.reshape((size, *shape)) if added else sums

    @staticmethod
    def fold(x: Value, *, shape: Sizes) -> Value | None:
        if any(isinstance(size, Value) for size in shape):
            return None  # which axes are summed depends on which open sizes turn out to be 1
        return x.sum(_stretched_axes(shape, x.shape)).reshape(shape)


def accurate_sum(x: np.ndarray, axes: Axes) -> np.ndarray:
    """NumPy sums all but the last axis one by one, so float32 would drift."""
    return x.sum(axes, np.float64 if x.dtype.kind == "f" else x.dtype).astype(x.dtype)


def _steps(step: Axes, rank: int) -> Axes:
    return step or (1,) * rank


def _require_window(start: Shape, step: Axes, inner: Shape, outer: Shape) -> None:
    """`inner` elements, `step` apart from `start`, must lie inside `outer`."""
    step = _steps(step, len(outer))
    if len({len(start), len(step), len(inner), len(outer)}) != 1 or min(step, default=1) < 1:
        raise ShapeError(f"needs a start, a size and a positive step for each of {len(outer)} axes")
    for first, gap, count, size in zip(start, step, inner, outer, strict=True):
        if count != 0 and not (
            may_reach(first, 0) and may_reach(size, first + (count - 1) * gap + 1)
        ):
            raise ShapeError(
                f"{list(inner)} elements from {list(start)} in steps of {list(step)} "
                f"do not fit in {list(outer)}"
            )


def _window(start: Axes, step: Axes, counts: Axes) -> tuple[slice, ...]:
    triples = zip(start, _steps(step, len(start)), counts, strict=True)
    return tuple(slice(first, first + count * gap, gap) for first, gap, count in triples)


class SliceOp(ViewOp, LinearOp):
    """Takes as many elements as the result has, from `start`, `step` apart (1 if left out)."""

    name = "core.slice"

    @staticmethod
    def infer(x: TensorSpec, *, start: Shape, shape: Shape, step: Axes = ()) -> TensorSpec:
        _require_window(start, step, shape, x.shape)
        return x.with_shape(shape)

    @staticmethod
    def evaluate(x: np.ndarray, *, start: Axes, shape: Axes, step: Axes) -> np.ndarray:
        return x[_window(start, step, shape)]

    @staticmethod
    def locate(index: Index, x: TensorSpec, *, start: Shape, shape: Shape, step: Axes) -> Index:
        triples = zip(index, start, _steps(step, x.rank), strict=True)
        return tuple(first + at * gap for at, first, gap in triples)

    @staticmethod
    def transpose(cotangent: Value, x: Value, *, start: Sizes, shape: Sizes, step: Axes) -> Value:
        return x.emitter.emit(PadOp, cotangent, start=start, shape=x.sizes, step=step)

    @staticmethod
    def fold(x: Value, *, start: Sizes, shape: Sizes, step: Axes) -> Value | None:
        # One entry of a shape that was joined from sizes is that size again.
        made = x.made_by(ConcatOp) if shape == (1,) and isinstance(start[0], int) else None
        if made and all(piece.shape == (1,) for piece in made[0]):
            return made[0][start[0]]
        return x if _unchanged(x, shape) else None


class PadOp(ViewOp, LinearOp):
    """Puts `x` where `slice` would take it from, in a result that is otherwise `fill`."""

    name = "core.pad"

    @staticmethod
    def infer(
        x: TensorSpec, *, start: Shape, shape: Shape, step: Axes = (), fill: Number = 0
    ) -> TensorSpec:
        _require_window(start, step, x.shape, shape)
        require_number_fits(fill, x.dtype)
        return x.with_shape(shape)

    @staticmethod
    def evaluate(x: np.ndarray, *, start: Axes, shape: Axes, step: Axes, fill: float) -> np.ndarray:
        result = np.full(shape, fill, x.dtype)
        result[_window(start, step, x.shape)] = x
        return result

    @staticmethod
    def locate(index: Index, x: TensorSpec, *, start: Shape, step: Axes, **_: Any) -> Index:
        triples = zip(index, start, _steps(step, x.rank), strict=True)
        return tuple((at - first) // gap for at, first, gap in triples)

    @staticmethod
    def bounds(index: Index, x: TensorSpec, *, start: Shape, step: Axes, **_: Any) -> Bounds:
        inside = zip(PadOp.locate(index, x, start=start, step=step), x.shape, strict=True)
        triples = zip(index, start, _steps(step, x.rank), strict=True)
        return (*inside, *(((at - first) % gap, 1) for at, first, gap in triples))

    @staticmethod
    def transpose(cotangent: Value, x: Value, *, start: Sizes, step: Axes, **_: Any) -> Value:
        return cotangent.slice(start, x.sizes, step)

    @classmethod
    def push_forward(
        cls, tangents: Sequence[Value | None], operands: Sequence[Value], attrs: Attrs
    ) -> Value:
        return super().push_forward(tangents, operands, attrs | {"fill": 0})

    @staticmethod
    def fold(x: Value, *, shape: Sizes, fill: float, **_: Any) -> Value | None:
        if 0 in x.shape:
            return x.emitter.full(shape, fill, x.dtype)
        return x if _unchanged(x, shape) else None


class FlipOp(ViewOp, LinearOp):
    """Reverses the order of the elements along `axes`."""

    name = "core.flip"

    @staticmethod
    def infer(x: TensorSpec, *, axes: Axes) -> TensorSpec:
        require_axes(axes, x)
        return x

    @staticmethod
    def evaluate(x: np.ndarray, *, axes: Axes) -> np.ndarray:
        return np.flip(x, axes)

    @staticmethod
    def locate(index: Index, x: TensorSpec, *, axes: Axes) -> Index:
        return tuple(x.shape[a] - 1 - at if a in axes else at for a, at in enumerate(index))

    @staticmethod
    def transpose(cotangent: Value, x: Value, *, axes: Axes) -> Value:
        return x.emitter.emit(FlipOp, cotangent, axes=axes)


class ConcatOp(LinearOp):
    """Joins its operands along `axis`."""

    name = "core.concat"
    takes_halves = True
    vectorize = classmethod(with_batch_axis)

    @staticmethod
    def infer(first: TensorSpec, *others: TensorSpec, axis: int) -> TensorSpec:
        require_axes((axis,), first)
        require_same_dtype(first, *others)
        rest: Shape | None = drop_axes(first.shape, [axis])
        for other in others:
            assert rest is not None
            rest = common_shape(rest, drop_axes(other.shape, [axis]))
            if rest is None or other.rank != first.rank:
                raise ShapeError(f"cannot join {first} and {other} along axis {axis}")
        assert rest is not None
        total = sum((other.shape[axis] for other in others), first.shape[axis])
        return first.with_shape([*rest[:axis], total, *rest[axis:]])

    @staticmethod
    def evaluate(*pieces: np.ndarray, axis: int) -> np.ndarray:
        return np.concatenate(pieces, axis)

    @staticmethod
    def transpose(cotangent: Value, *pieces: Value, axis: int) -> tuple[Value, ...]:
        starts = accumulate((piece.size(axis) for piece in pieces[:-1]), add_sizes, initial=0)
        return tuple(
            cotangent.slice(tuple(start if a == axis else 0 for a in range(x.rank)), x.sizes)
            for start, x in zip(starts, pieces, strict=True)
        )

    @classmethod
    def push_forward(
        cls, tangents: Sequence[Value | None], operands: Sequence[Value], attrs: Attrs
    ) -> Value:
        pairs = zip(tangents, operands, strict=True)
        pieces = [x.full_like(0) if tangent is None else tangent for tangent, x in pairs]
        return operands[0].emitter.emit(cls, *pieces, **attrs)

    @staticmethod
    def fold(*pieces: Value, axis: int) -> Value | None:
        if len(pieces) == 1:
            return pieces[0]
        kept = [piece for piece in pieces if piece.shape[axis] != 0]
        if 0 < len(kept) < len(pieces) and OPEN not in kept[0].shape:
            return kept[0].emitter.emit(ConcatOp, *kept, axis=axis)
        return None
