"""Ops on quantized integers. They give the right values, but are no faster than those on floats."""

from typing import Any

import numpy as np

from irgrad import tensor
from irgrad.dialects.specs import FLOAT32, FLOAT64, INT32, widened
from irgrad.dialects.value import Value
from irgrad.onnx.importing.graph import dtype_of
from irgrad.onnx.importing.ops.windows import convolve
from irgrad.onnx.importing.registry import converts
from irgrad.tensor.creation import counting
from irgrad.tensor.sizes import to_axis


def _spread(numbers: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or a zero point for each element: one for all, for a slice, or for a block."""
    if block_size:
        numbers = tensor.gather(numbers, counting(x.size(axis)) // block_size, axis)
    elif numbers.spec.count == 1:
        numbers = numbers.reshape(())
    elif numbers.rank == 1:
        numbers = numbers.unsqueeze(tuple(range(1, x.rank - to_axis(axis, x))))
    return numbers.broadcast_like(x)


def _centred(x: Value, zero: Value | None, *place: int) -> Value:
    x = x.astype(INT32)
    return x if zero is None else x - _spread(zero.astype(INT32), x, *place)


@converts("QuantizeLinear")
def quantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    """`saturate` acts only on 8-bit floats, which are refused."""
    exact = dtype_of(precision) if precision else scale.dtype if scale.spec.is_float else FLOAT64
    dtype = dtype_of(output_dtype or 2) if zero is None else zero.dtype
    steps = (x.astype(exact) / _spread(scale.astype(exact), x, axis, block_size)).round()
    steps = steps.astype(widened(exact))
    if zero is not None:
        steps += _spread(zero.astype(steps.dtype), x, axis, block_size)
    return tensor.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


@converts("DequantizeLinear")
def dequantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    wide = widened(dtype := dtype_of(output_dtype) if output_dtype else scale.dtype)
    steps = _centred(x, zero, axis, block_size).astype(wide)
    return (steps * _spread(scale.astype(wide), x, axis, block_size)).astype(dtype)


@converts("MatMulInteger")
def multiply(a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> Value:
    return tensor.matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1))


@converts("ConvInteger")
def convolve_integers(
    x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None, **attributes: Any
) -> Value:
    """Float64 holds these sums exactly."""
    x, w = _centred(x, x_zero, 1).astype(FLOAT64), _centred(w, w_zero, 0).astype(FLOAT64)
    return convolve(x, w, **attributes).astype(INT32)


def _rescaled(sums: Value, first: Value, second: Value, scale: Value, zero: Value) -> Value:
    factor = tensor.divide(first.astype(FLOAT32) * second.astype(FLOAT32), scale.astype(FLOAT32))
    y = sums.astype(FLOAT64) * factor.astype(FLOAT64)
    return quantize(y, y.emitter.full((), 1, FLOAT64), zero)


@converts("QLinearMatMul")
def multiply_quantized(*inputs: Value) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, *of_result = inputs
    y = multiply(a, b, a_zero, b_zero)
    return _rescaled(y, _spread(a_scale, y, -2), _spread(b_scale, y, -1), *of_result)


@converts("QLinearConv")
def convolve_quantized(*inputs: Value, **attributes: Any) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    y = convolve_integers(x, w, x_zero, w_zero, **attributes)
    y = sum((_spread(each, y, 1) for each in bias if each is not None), y)
    return _rescaled(y, _spread(x_scale, y, 1), _spread(w_scale, y, 1), scale, zero)
