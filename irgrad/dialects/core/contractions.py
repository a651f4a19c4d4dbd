"""Matrix products, and convolution with its two transposes.

An image is `[batch, channel, *space]` and a filter `[out, in / groups, *window]`, in any number of
spatial axes. `low` and `high` count the zeros around each of them.
"""

from typing import Any, ClassVar

import numpy as np

from irgrad.dialects.batching import Batched, merge_batch, split_batch
from irgrad.dialects.core.windows import OverlapAddOp, WindowsOp, count_windows, last_axes
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import LinearOp
from irgrad.dialects.op import Precision
from irgrad.dialects.specs import (
    Axes,
    Shape,
    TensorSpec,
    common_shape,
    may_equal,
    require_kind,
    require_same_dtype,
)
from irgrad.dialects.value import Sizes, Value


class MatmulOp(LinearOp):
    """Multiplies the matrices in the last two axes. The other axes must be the same."""

    name = "core.matmul"
    precision = Precision.HALF

    @staticmethod
    def infer(a: TensorSpec, b: TensorSpec) -> TensorSpec:
        require_same_dtype(a, b)
        require_kind(a, "fiu")
        batch = common_shape(a.shape[:-2], b.shape[:-2])
        if min(a.rank, b.rank) < 2 or batch is None or not may_equal(a.shape[-1], b.shape[-2]):
            raise ShapeError(f"cannot multiply shapes {list(a.shape)} and {list(b.shape)}")
        return a.with_shape([*batch, a.shape[-2], b.shape[-1]])

    @staticmethod
    def evaluate(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """NumPy would add the terms of a broadcast matrix one by one, so float32 would drift."""
        return np.matmul(*(x.copy() if 0 in x.strides[-2:] else x for x in (a, b)))

    @staticmethod
    def transpose(cotangent: Value, a: Value, b: Value) -> tuple[Value, Value]:
        return cotangent @ b.mT, a.mT @ cotangent

    @staticmethod
    def vectorize(size: Any, a: Value, b: Value) -> Value:
        """A shared matrix makes one large product, which is faster than many small ones."""
        if not isinstance(b, Batched):
            rows = b.rank - 2
            return split_batch(merge_batch(a, rows) @ b, rows, size, a.size(-2))
        if isinstance(a, Batched):
            return a @ b
        if b.shape[-1] == 1:  # the columns already lie as the rows of one matrix
            return MatmulOp.vectorize(size, Batched.of(b.mT), a.mT).mT
        columns = a.rank - 1
        return split_batch(a @ merge_batch(b, columns), columns, size, b.size(-1))


def _convolved(
    x: TensorSpec, w: TensorSpec, stride: Axes, low: Axes, high: Axes, dilation: Axes, groups: int
) -> TensorSpec:
    require_same_dtype(x, w)
    require_kind(x, "f")
    if not x.rank == w.rank == len(low) + 2 == len(high) + 2 or min((*low, *high), default=0) < 0:
        raise ShapeError(
            f"needs an image and a filter of rank {len(low) + 2} and no negative padding, "
            f"but gets {x} and {w}"
        )
    if not w.is_static:
        raise ShapeError(f"needs a filter with no open size, but gets {w}")
    if groups < 1 or w.shape[0] % groups != 0 or not may_equal(x.shape[1], w.shape[1] * groups):
        raise ShapeError(
            f"a filter of shape {list(w.shape)} in {groups} groups does not fit "
            f"the channels of an image of shape {list(x.shape)}: it needs {w.shape[1] * groups} "
            "on axis 1, or data_format must say where they are"
        )
    padded = tuple(size + a + b for size, a, b in zip(x.shape[2:], low, high, strict=True))
    return x.with_shape(
        [x.shape[0], w.shape[0], *count_windows(padded, w.shape[2:], stride, dilation)]
    )


def _require_convolved(x: TensorSpec, w: TensorSpec, y: TensorSpec, *geometry: Any) -> None:
    expected = _convolved(x, w, *geometry)
    require_same_dtype(expected, y)
    if common_shape(expected.shape, y.shape) is None:
        raise ShapeError(f"{x} convolved with {w} is {expected}, not {y}")


def _grouped(array: np.ndarray, axis: int, groups: int) -> np.ndarray:
    shape = array.shape
    return array.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def _patches(
    x: np.ndarray, window: Axes, *, low: Axes, high: Axes, groups: int, **steps: Axes
) -> np.ndarray:
    padded = np.pad(x, [(0, 0), (0, 0), *zip(low, high, strict=True)])
    return _grouped(WindowsOp.evaluate(padded, window=window, **steps), 1, groups)


def _contract(formula: str, rank: int, *operands: np.ndarray) -> np.ndarray:
    """An einsum in which S stands for the spatial axes, and W for the window's."""
    spelled = formula.replace("S", "ABCDEFGH"[:rank]).replace("W", "IJKLMNOP"[:rank])
    return np.einsum(spelled, *operands, optimize=True)


class _ConvolutionOp(LinearOp):
    """Gives one of an image `x`, a filter `w` and their correlation `y` from the other two."""

    precision = Precision.HALF
    roles: ClassVar[str]
    """Those of the two operands and the result."""

    @classmethod
    def vectorize(cls, size: Any, a: Value, b: Value, *, groups: int, **attrs: Any) -> Value | None:
        """The batch joins the axis that the shared operand lacks, or else the groups."""
        operands, made = dict(zip(cls.roles, (a, b), strict=False)), cls.roles[2]
        shared = "".join(role for role, x in operands.items() if not isinstance(x, Batched))
        if shared != "w" and not (isinstance(size, int) and size):
            return None  # a filter's sizes are known, and it has at least one group
        places = {  # the axis of each batched tensor, and the groups in it
            "w": {"x": (0, 1), "y": (0, 1)},
            "x": {"w": (0, groups), "y": (1, groups)},
            "y": {"w": (1, 1), "x": (1, groups)},
            "": {"w": (0, 1), "x": (1, 1), "y": (1, 1)},
        }[shared]
        axis, parts = places[made]
        if shape := attrs.get("shape"):
            along = shape[axis]
            attrs["shape"] = (*shape[:axis], size * along, *shape[axis + 1 :])
        else:
            along = (a if shared == "w" else b).size(1)
        merged = (
            x if role in shared else merge_batch(x, *places[role]) for role, x in operands.items()
        )
        result = a.emitter.emit(cls, *merged, groups=groups if shared else groups * size, **attrs)
        return split_batch(result, axis, size, along, parts)


class ConvOp(_ConvolutionOp):
    """Correlates an image with a filter."""

    name = "core.conv"
    roles = "xwy"

    @staticmethod
    def infer(
        x: TensorSpec,
        w: TensorSpec,
        *,
        stride: Axes,
        low: Axes,
        high: Axes,
        dilation: Axes,
        groups: int = 1,
    ) -> TensorSpec:
        return _convolved(x, w, stride, low, high, dilation, groups)

    @staticmethod
    def evaluate(x: np.ndarray, w: np.ndarray, **geometry: Any) -> np.ndarray:
        patches, filters = _patches(x, w.shape[2:], **geometry), _grouped(w, 0, geometry["groups"])
        y = _contract("ngcSW,gocW->ngoS", x.ndim - 2, patches, filters)
        return y.reshape(len(x), len(w), *y.shape[3:])

    @staticmethod
    def transpose(cotangent: Value, x: Value, w: Value, **geometry: Any) -> tuple[Value, Value]:
        emit = x.emitter.emit
        return (
            emit(ConvInputGradOp, cotangent, w, shape=x.sizes, **geometry),
            emit(ConvFilterGradOp, x, cotangent, shape=w.sizes, **geometry),
        )


class ConvInputGradOp(_ConvolutionOp):
    """The transpose of `conv` in its image, also known as a transposed convolution."""

    name = "core.conv_input_grad"
    roles = "ywx"

    @staticmethod
    def infer(
        y: TensorSpec,
        w: TensorSpec,
        *,
        stride: Axes,
        low: Axes,
        high: Axes,
        dilation: Axes,
        groups: int = 1,
        shape: Shape,
    ) -> TensorSpec:
        _require_convolved(x := y.with_shape(shape), w, y, stride, low, high, dilation, groups)
        return x

    @staticmethod
    def evaluate(
        y: np.ndarray,
        w: np.ndarray,
        *,
        shape: Axes,
        low: Axes,
        high: Axes,
        groups: int,
        **steps: Axes,
    ) -> np.ndarray:
        grouped = _grouped(y, 1, groups), _grouped(w, 0, groups)
        patches = _contract("ngoS,gocW->ngcSW", y.ndim - 2, *grouped)
        patches = patches.reshape(*shape[:2], *patches.shape[3:])
        padded = [size + a + b for size, a, b in zip(shape[2:], low, high, strict=True)]
        x = OverlapAddOp.evaluate(patches, shape=(*shape[:2], *padded), **steps)
        return x[last_axes(slice(a, a + size) for a, size in zip(low, shape[2:], strict=True))]

    @staticmethod
    def transpose(
        cotangent: Value, y: Value, w: Value, *, shape: Sizes, **geometry: Any
    ) -> tuple[Value, Value]:
        emit = y.emitter.emit
        return (
            emit(ConvOp, cotangent, w, **geometry),
            emit(ConvFilterGradOp, cotangent, y, shape=w.sizes, **geometry),
        )


class ConvFilterGradOp(_ConvolutionOp):
    """The transpose of `conv` in its filter."""

    name = "core.conv_filter_grad"
    roles = "xyw"

    @staticmethod
    def infer(
        x: TensorSpec,
        y: TensorSpec,
        *,
        stride: Axes,
        low: Axes,
        high: Axes,
        dilation: Axes,
        groups: int = 1,
        shape: Shape,
    ) -> TensorSpec:
        _require_convolved(x, w := x.with_shape(shape), y, stride, low, high, dilation, groups)
        return w

    @staticmethod
    def evaluate(x: np.ndarray, y: np.ndarray, *, shape: Axes, **geometry: Any) -> np.ndarray:
        patches, outputs = _patches(x, shape[2:], **geometry), _grouped(y, 1, geometry["groups"])
        return _contract("ngcSW,ngoS->gocW", x.ndim - 2, patches, outputs).reshape(shape)

    @staticmethod
    def transpose(
        cotangent: Value, x: Value, y: Value, *, shape: Sizes, **geometry: Any
    ) -> tuple[Value, Value]:
        emit = x.emitter.emit
        return (
            emit(ConvInputGradOp, y, cotangent, shape=x.sizes, **geometry),
            emit(ConvOp, x, cotangent, **geometry),
        )
