"""Finds the runs of core ops that ONNX has one node for.

Each idiom takes a float32 value that has just been exported, and may give a better wire for it.
The nodes that this leaves unused are dropped later.
"""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from irgrad.dialects import extents
from irgrad.dialects.core.arithmetic import SubtractOp
from irgrad.dialects.specs import FLOAT32, Axes
from irgrad.dialects.translation import Made, Untranslatable
from irgrad.dialects.value import Value
from irgrad.nn import functional
from irgrad.onnx.exporting.graph import Wire
from irgrad.onnx.exporting.writer import Writer, unspread


def recognize(writer: Writer, y: Made, has_own_operand: bool) -> Wire | None:
    """`has_own_operand` tells whether the op is the one user of an op in its own block."""
    idioms = [_layer_norm, _gelu, _clip, _average_pool, _mean, _product_of_rows]
    for idiom in [*idioms, _with_weight] if has_own_operand else idioms:
        with suppress(Untranslatable):  # the opset lacks the node
            if wire := idiom(writer, y):
                return wire
    return None


def is_same(a: Value, b: Value) -> bool:
    """Whether the same ops made two values from the same sources."""
    if a is b or not (isinstance(a, Made) and isinstance(b, Made) and a.op is b.op):
        return a is b
    if a.name == "core.constant" or a.attrs != b.attrs or len(a.operands) != len(b.operands):
        return False
    return all(map(is_same, a.operands, b.operands))


def _is_result_of(y: Value, function: Callable[..., Value], x: Value, **options: Any) -> bool:
    """Runs the body of an API function again, so that no formula has to be repeated here."""
    return is_same(y, inspect.unwrap(function)(x, **options))


def _source(x: Value) -> Value:
    """What was reshaped and broadcast to give `x`."""
    while isinstance(x, Made) and x.name in ("core.broadcast", "core.reshape"):
        x = x.operands[0]
    return x


def _layer_norm(writer: Writer, y: Made) -> Wire | None:
    match y:
        case Made("core.subtract", [Made("core.multiply", [Made("core.subtract", [x, _]), by]), _]):
            factor = _source(by)
        case _:
            return None
    match factor:
        case Made("core.divide", [_, Made("core.sqrt", [Made("core.add", [_, small])])]):
            shape, epsilon = x.shape[factor.rank :], small.splat
            sizes = [size for size in shape if isinstance(size, int) and size]
            if not (epsilon and 0 < len(sizes) == len(shape)):
                return None
            if _is_result_of(y, functional.layer_norm, x, normalized_shape=sizes, epsilon=epsilon):
                ones = writer.graph.constant(np.ones(sizes, FLOAT32))
                return writer.node("LayerNormalization", x, ones, axis=-len(sizes), epsilon=epsilon)
    return None


def _gelu(writer: Writer, y: Made) -> Wire | None:
    match y:
        case Made("core.multiply", [Made("core.multiply", [x, half]), _]) if half.splat == 0.5:
            for form in ("none", "tanh"):
                if _is_result_of(y, functional.gelu, x, approximate=form):
                    return writer.node("Gelu", x, approximate=form)
    return None


def _bounds(y: Value, depth: int = 2) -> tuple[Value, float, float]:
    """The value that is held between two numbers to give `y`, and those numbers."""
    match y:
        case Made("core.where", [Made("core.less" | "core.less_equal", [a, b]), bound, rest]) if (
            depth and bound.splat is not None
        ):
            x, low, high = _bounds(rest, depth - 1)
            if low <= bound.splat <= high:
                if b.splat == bound.splat and a in (x, rest):
                    return x, bound.splat, high
                if a.splat == bound.splat and b in (x, rest):
                    return x, low, bound.splat
    return y, -math.inf, math.inf


def _clip(writer: Writer, y: Made) -> Wire | None:
    x, *bounds = _bounds(y)
    return (
        None if x is y else writer.node("Clip", x, *(writer.full((), b, FLOAT32) for b in bounds))
    )


def _average_pool(writer: Writer, y: Made) -> Wire | None:
    total, divisor = (y.operands[0], y.operands[1].splat) if y.name == "core.divide" else (y, 1)
    match total:
        case Made("core.reduce_sum", [Made("core.windows", [x], geometry) as taps], {"axes": axes}):
            window, stride = geometry["window"], geometry["stride"]
            is_pool = x.rank - 2 == len(window) <= 3 and set(geometry["dilation"]) == {1}
            if divisor and is_pool and axes == tuple(range(x.rank, taps.rank)):
                means = writer.node("AveragePool", x, kernel_shape=window, strides=stride)
                return writer.dense(writer.value(means, y.shape) * (math.prod(window) / divisor))
    return None


def _averaged(y: Value) -> tuple[Value, Axes]:
    """The value of which `y` holds the means, and the axes that they are taken over."""
    match y:
        case Made("core.divide", [total, count]):
            match _source(total):
                case Made("core.reduce_sum", [x], {"axes": axes}) as sums:
                    kept = tuple(1 if at in axes else size for at, size in enumerate(x.shape))
                    size = extents.product(x.shape[axis] for axis in axes)
                    if size and _count(count) == size and y.shape in (kept, sums.shape):
                        return x, axes
    return y, ()


def _count(x: Value) -> Any:
    """The one number or size that fills a float value."""
    match _source(x):
        case Made("core.cast", [size]):
            return size.splat
    return x.splat


def _mean(writer: Writer, y: Made) -> Wire | None:
    x, axes = _averaged(y)
    if x is y:
        return None
    source, more = _averaged(x)
    if source.rank == y.rank:  # it may be a mean of means
        x, axes = source, tuple(sorted({*axes, *more}))
    if y.rank == x.rank and axes == tuple(range(2, x.rank)):
        return writer.node("GlobalAveragePool", x)
    if not all(isinstance(x.shape[axis], int) for axis in axes):
        return None  # over an empty axis, `ReduceMean` gives 0 in the place of NaN
    return writer.node("ReduceMean", x, axes=axes, keepdims=int(y.rank == x.rank))


def _product_of_rows(writer: Writer, y: Made) -> Wire | None:
    """`MatMul` needs no help to multiply a stack of matrices by one matrix."""
    match y:
        case Made("core.reshape", [Made("core.matmul", [Made("core.reshape") as rows, weight])]):
            if weight.rank == 2 < y.rank and y.shape[-1] == weight.shape[-1] != 0:
                return writer.node("MatMul", rows.reshape((*y.shape[:-1], rows.shape[-1])), weight)
    return None


def _with_weight(writer: Writer, y: Made) -> Wire | None:
    """A node that can take in the scale or the bias that follows it."""
    if y.name not in ("core.add", "core.multiply"):
        return None
    (x, weight), is_bias = y.operands, y.name == "core.add"
    node, given = unspread(x).wire.node, unspread(weight)
    if node is None or unspread(x).shape != x.shape or len(node.inputs) != 2:
        return None
    match node.op_type:
        case "LayerNormalization" if given.shape == x.shape[node.attrs["axis"] :]:
            if is_bias or x.made_by(SubtractOp):  # a scale takes the place of the ones
                inputs = node.inputs if is_bias else node.inputs[:1]
                return writer.node(node.op_type, *inputs, given.wire, **node.attrs)
        case "MatMul" if is_bias and x.rank == 2 and given.shape == x.shape[1:]:
            return writer.node("Gemm", *node.inputs, given.wire)
        case "Conv" | "ConvTranspose" if is_bias:
            bias, per_channel = _source(weight), (x.shape[1], *[1] * (x.rank - 2))
            if bias.shape == per_channel[:1] and given.shape in (per_channel, (1, *per_channel)):
                return writer.node(node.op_type, *node.inputs, bias, **node.attrs)
    return None
