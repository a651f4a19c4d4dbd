"""The rules for reductions, products, convolutions, and the nn ops that work along axes."""

import math
from typing import Any

from irgrad.dialects import extents
from irgrad.dialects.core import OverlapAddOp, WindowsOp
from irgrad.dialects.families import drop_axes
from irgrad.dialects.kernel.scans import running_dtype
from irgrad.dialects.specs import FLOAT32, INT64, Axes, Shape, TensorSpec
from irgrad.dialects.translation import Made, Rule
from irgrad.dialects.value import Value
from irgrad.onnx.exporting.graph import Wire
from irgrad.onnx.exporting.writer import Spread, Writer, unspread, wide_dtype
from irgrad.tensor.contractions import contract


def _reduce_sum(writer: Writer, result: TensorSpec, x: Value, *, axes: Axes) -> Wire | Value:
    """ONNX Runtime adds integers as doubles, which neither wrap nor hold 64 bits."""
    if result.is_float:
        return writer.node("ReduceSum", x, axes=axes, keepdims=0)
    match x:
        case Made("core.cast", [narrow]) if narrow.dtype.itemsize < 4:
            pass
        case _ if x.dtype == INT64:
            count = extents.product(x.shape[axis] for axis in axes)
            rows = x.transpose((*drop_axes(range(x.rank), axes), *axes))  # type: ignore[arg-type]
            rows = rows.reshape((result.count, count))
            return (rows @ writer.full((count, 1), 1, INT64)).reshape(result.shape)
    return writer.cast(writer.node("ReduceSum", x.astype(INT64), axes=axes, keepdims=0), x.dtype)


def _extreme(op_type: str) -> Rule:
    def write(writer: Writer, result: TensorSpec, x: Value, *, axes: Axes) -> Value:
        writer.check_later(*(x.shape[axis] - 1 for axis in axes))
        best = writer.value(writer.widely(op_type, x, axes=axes, keepdims=0), result.shape)
        if not result.is_float:
            return best
        # ONNX Runtime passes over a NaN. A sum of magnitudes is NaN only if it meets one.
        total = writer.value(writer.node("ReduceL1", x, axes=axes, keepdims=0), result.shape)
        return total.isnan().where(total, best)

    return write


def _cumsum(writer: Writer, _: TensorSpec, x: Value, *, reverse: bool) -> Wire:
    wide = x.astype(running_dtype(x.dtype))
    sums = writer.widely("CumSum", wide, writer.size(x.rank - 1), reverse=int(reverse))
    return writer.cast(sums, x.dtype)


def _argsort(writer: Writer, _: TensorSpec, x: Value, *, descending: bool) -> Value:
    def order_of(keys: Value) -> Value:
        """`TopK` is stable, but has no place for NaN."""
        keys, attrs = keys.astype(wide_dtype(keys.dtype)), {"largest": int(descending)}
        outputs = writer.nodes("TopK", [keys, x.shape[-1:]], [keys.dtype, INT64], **attrs)
        return writer.value(outputs[1], x.shape)

    def taken(values: Value, order: Value) -> Value:
        return writer.value(writer.node("GatherElements", values, order, axis=-1), x.shape)

    if not x.spec.is_float:
        return order_of(x)
    order = order_of(x.isnan().where(math.inf, x))
    return taken(order, order_of(taken(x.isnan(), order)))


def _matmul(writer: Writer, result: TensorSpec, a: Value, b: Value) -> Wire | Spread:
    if any(unspread(x).shape[-2:] != x.shape[-2:] for x in (a, b)):
        return writer.widely("MatMul", a, b)
    wires = [unspread(x) for x in (a, b)]
    batch = (writer.reach((a, b), axis) for axis in range(-max(len(x.shape) for x in wires), -2))
    return Spread(writer.widely("MatMul", *(x.wire for x in wires)), (*batch, *result.shape[-2:]))


def _geometry(*, stride: Axes, low: Axes, high: Axes, dilation: Axes) -> dict[str, Any]:
    return {"strides": stride, "pads": (*low, *high), "dilations": dilation}


def _has_kernel(result: TensorSpec) -> bool:
    """Whether ONNX Runtime can convolve or pool to it. If not, it takes windows."""
    return result.dtype == FLOAT32 and result.rank > 2


def _grouped(x: Value, axis: int, groups: int) -> Value:
    return x.reshape((*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))


def _patches(
    x: Value, window: Shape, groups: int, *, low: Axes, high: Axes, **steps: Axes
) -> Value:
    padded = _grouped(x.pad((0, 0, *low), (0, 0, *high)), 1, groups)
    return x.emitter.emit(WindowsOp, padded, window=window, **steps)


def _contract(formula: str, rank: int, *operands: Value) -> Value:
    """An einsum in which S stands for the spatial axes, and W for the window's.

    It becomes a `MatMul`, since an empty `Einsum` can crash ONNX Runtime.
    """
    spelled = formula.replace("S", "ABCDEFGH"[:rank]).replace("W", "IJKLMNOP"[:rank])
    *inputs, output = spelled.replace("->", ",").split(",")
    return contract([(x, [*labels]) for x, labels in zip(operands, inputs, strict=True)], [*output])


def _conv(
    writer: Writer, result: TensorSpec, x: Value, w: Value, *, groups: int, **geometry: Axes
) -> Wire | Value:
    if _has_kernel(result):
        attrs = _geometry(**geometry)
        return writer.node("Conv", x, w, kernel_shape=w.shape[2:], group=groups, **attrs)
    operands = _patches(x, w.shape[2:], groups, **geometry), _grouped(w, 0, groups)
    return _contract("ngcSW,gocW->ngoS", x.rank - 2, *operands).reshape(result.shape)


def _conv_filter_grad(
    writer: Writer,
    _: TensorSpec,
    x: Value,
    y: Value,
    *,
    groups: int,
    shape: Shape,
    **geometry: Axes,
) -> Value:
    operands = _patches(x, shape[2:], groups, **geometry), _grouped(y, 1, groups)
    return _contract("ngcSW,ngoS->gocW", x.rank - 2, *operands).reshape(shape)


def _conv_input_grad(
    writer: Writer,
    result: TensorSpec,
    y: Value,
    w: Value,
    *,
    groups: int,
    shape: Shape,
    **geometry: Axes,
) -> Wire | Value:
    low, high, stride, dilation = (geometry[key] for key in ("low", "high", "stride", "dilation"))
    padded = [size + a + b for size, a, b in zip(shape[2:], low, high, strict=True)]
    if _has_kernel(result):
        parts = zip(y.shape[2:], w.shape[2:], stride, dilation, strict=True)
        reached = [(count - 1) * step + (taps - 1) * gap + 1 for count, taps, step, gap in parts]
        extra = tuple(size - part for size, part in zip(padded, reached, strict=True))
        attrs: dict[str, Any] = _geometry(**geometry) | {
            "kernel_shape": w.shape[2:],
            "group": groups,
        }
        if all(isinstance(size, int) for size in extra):
            return writer.node("ConvTranspose", y, w, output_padding=extra, **attrs)
        del attrs["pads"]
        wire = writer.node("ConvTranspose", y, w, **attrs)
        whole = writer.value(wire, (*shape[:2], *reached)).pad((0,) * y.rank, (0, 0, *extra))
    else:
        operands = _grouped(y, 1, groups), _grouped(w, 0, groups)
        patches = _contract("ngoS,gocW->ngcSW", y.rank - 2, *operands)
        patches = patches.reshape((*shape[:2], *patches.shape[3:]))
        sizes = (*shape[:2], *padded)
        whole = writer.emit(OverlapAddOp, patches, stride=stride, dilation=dilation, shape=sizes)
    return whole.slice((0, 0, *low), shape)


def _softmax(op_type: str) -> Rule:
    def write(writer: Writer, _: TensorSpec, x: Value, *, axis: int) -> Wire | None:
        # Before opset 13 it takes all the axes from `axis` on as one.
        is_same = writer.graph.opset >= 13 or axis == x.rank - 1
        keeps_nan = x.dtype == FLOAT32  # ONNX Runtime's kernel for float64 does not
        return writer.node(op_type, x, axis=axis) if is_same and keeps_nan else None

    return write


def _max_pool(
    writer: Writer, result: TensorSpec, x: Value, *, window: Axes, **geometry: Axes
) -> Wire | None:
    sides = zip(window * 2, geometry["low"] + geometry["high"], strict=True)
    if not (
        _has_kernel(result) and x.rank - 2 == len(window) <= 3 and all(a > b for a, b in sides)
    ):
        return None
    return writer.node("MaxPool", x, kernel_shape=window, **_geometry(**geometry))


def _batch_norm(
    writer: Writer, result: TensorSpec, *operands: Value, axis: int, epsilon: float, **mode: Any
) -> Wire | None:
    if not (mode["use_global_stats"] and axis == 1 and result.dtype == FLOAT32):
        return None
    return writer.node("BatchNormalization", *operands, epsilon=float(epsilon))


RULES: dict[str, Rule] = {
    "core.reduce_sum": _reduce_sum,
    "core.reduce_max": _extreme("ReduceMax"),
    "core.reduce_min": _extreme("ReduceMin"),
    "core.cumsum": _cumsum,
    "core.argsort": _argsort,
    "core.matmul": _matmul,
    "core.conv": _conv,
    "core.conv_input_grad": _conv_input_grad,
    "core.conv_filter_grad": _conv_filter_grad,
    "nn.softmax": _softmax("Softmax"),
    "nn.log_softmax": _softmax("LogSoftmax"),
    "nn.max_pool": _max_pool,
    "nn.batch_norm": _batch_norm,
}
