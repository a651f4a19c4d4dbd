"""Runs ops as another correct implementation might: with other rounding, where that is free."""

import zlib
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from irgrad.dialects.core.arithmetic import AddOp, MaximumOp, MinimumOp, MultiplyAddOp
from irgrad.dialects.core.contractions import ConvFilterGradOp, ConvInputGradOp, ConvOp
from irgrad.dialects.core.indexing import ScatterMaxOp
from irgrad.dialects.core.logic import BitcastOp, CastOp
from irgrad.dialects.core.reductions import ReduceMaxOp, ReduceMinOp
from irgrad.dialects.core.special import SeriesOp
from irgrad.dialects.core.transcendental import CosOp, PowOp, SinOp
from irgrad.dialects.families import CompositeOp, LinearOp, PointwiseOp
from irgrad.dialects.op import Attrs, TensorOp, evaluate_quietly, needs_widening
from irgrad.dialects.specs import BFLOAT16, kind_of, widened
from irgrad.dialects.value import NumpyEmitter, Value

FUNCTION_ERROR, SUM_ERROR = 4, 16
"""In epsilons: of an approximated function's result, and of the sum of a sum's absolute terms."""
FULL_RUNS = 24
"""So many seeds give large errors, which soon show how far an element can move. Later ones give
small errors to some of the ops."""
LARGEST_ANGLE = 2.0**40
_CONVOLUTIONS = ConvOp, ConvInputGradOp, ConvFilterGradOp
_EXTREMES = MaximumOp, MinimumOp, ReduceMaxOp, ReduceMinOp, ScatterMaxOp


class Perturber(NumpyEmitter):
    """Adds random errors, somewhat larger than any that docs/compiler.md allows.

    Plain arithmetic stays exact, unless it `reorders` additions. Equal results get equal errors,
    so what is computed twice is still equal to itself.
    """

    def __init__(self, seed: int, reorders: bool = False) -> None:
        self.seed, self.reorders = seed, reorders

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        return self.wrap(self.evaluate(op, [x.ref for x in operands], op.defaults | attrs))

    @np.errstate(all="ignore")
    def evaluate(
        self, op: type[TensorOp], operands: Sequence[np.ndarray], attrs: Attrs
    ) -> np.ndarray:
        exact = evaluate_quietly(op, operands, attrs)
        if op in (CastOp, BitcastOp) and kind_of(operands[0].dtype) == "f":
            return self._anything(exact, _is_undefined(op, operands[0], exact.dtype))
        if kind_of(exact.dtype) != "f" or op.takes_halves or not exact.size:
            return exact
        if self.seed > FULL_RUNS and self._random(exact).spawn(1)[0].random() < 0.4:
            return exact  # one op's error can hide another's
        if op is AddOp and self.reorders:
            return self._shaken(exact, abs(operands[0]) + abs(operands[1]))
        wide = list(operands)
        if needs_widening(op, operands):
            wide = [x.astype(widened(x.dtype)) for x in operands]
        if exact.dtype == BFLOAT16 and issubclass(op, LinearOp) and self.seed % 2:
            wide = [x * (abs(x) >= np.finfo(np.float32).tiny) for x in wide]
        return self._in_full_precision(op, wide, attrs).astype(exact.dtype)

    def _in_full_precision(
        self, op: type[TensorOp], operands: Sequence[np.ndarray], attrs: Attrs
    ) -> np.ndarray:
        if issubclass(op, LinearOp) or op is MultiplyAddOp:
            return self._sum(op, operands, attrs)
        if issubclass(op, CompositeOp):
            return op.definition(*map(self.wrap, operands), **attrs).ref
        exact = evaluate_quietly(op, operands, attrs)
        if op in _EXTREMES:
            return self._with_either_zero(exact)
        if not issubclass(op, PointwiseOp) or op.scalar is None:
            return exact
        if issubclass(op, SeriesOp):
            return op.scalar(*map(self.wrap, operands), **attrs).ref
        size = abs(exact)
        if op is PowOp:
            size = size * (1 + abs(np.log(size)))
        result = self._shaken(exact, size, FUNCTION_ERROR)
        if op in (SinOp, CosOp):
            return self._anything(result, np.isfinite(exact) & (abs(operands[0]) > LARGEST_ANGLE))
        return result

    def _sum(self, op: type[TensorOp], operands: Sequence[np.ndarray], attrs: Attrs) -> np.ndarray:
        """Terms add up in any order, and a product may be fused into its sum."""
        exact = evaluate_quietly(op, operands, attrs)
        sizes = [
            np.nan_to_num(abs(x), posinf=0) if kind_of(x.dtype) == "f" else x for x in operands
        ]
        total = evaluate_quietly(op, sizes, attrs)
        is_free = np.isinf(total)  # it may overflow on the way
        if op in _CONVOLUTIONS:  # places share their rounding, and their NaN
            total = np.where(total.any(), total.max(), total)
            is_free = np.isinf(total * 1024) | (not all(np.isfinite(x).all() for x in operands))
        error = 1 if op is MultiplyAddOp else SUM_ERROR
        return self._anything(self._with_either_zero(self._shaken(exact, total, error)), is_free)

    def _random(self, like: np.ndarray) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(like.tobytes())])

    def _shaken(self, exact: np.ndarray, size: np.ndarray, epsilons: int = 1) -> np.ndarray:
        limits = ml_dtypes.finfo(exact.dtype)
        size = np.asarray(size, np.float64)
        error = np.maximum(size * float(limits.eps), float(limits.smallest_subnormal))
        share = self._random(exact).uniform(-0.5, 0.5, exact.shape)
        if self.seed <= FULL_RUNS:
            share += np.copysign(0.5, share)
        error = error * epsilons * share
        return np.where(np.isfinite(error) & (size != 0), exact + error, exact).astype(exact.dtype)

    def _with_either_zero(self, exact: np.ndarray) -> np.ndarray:
        if not (is_zero := exact == 0).any():
            return exact
        return np.where(is_zero & (self._random(exact).random(exact.shape) < 0.5), -exact, exact)

    def _anything(self, exact: np.ndarray, where: np.ndarray) -> np.ndarray:
        if not where.any():
            return exact
        random = self._random(exact)
        if kind_of(exact.dtype) == "f":
            other = random.choice([np.nan, np.inf, -np.inf, -0.5, 0, 0.5], exact.shape)
        else:
            other = random.integers(-(2**63), 2**63, exact.shape)
            other = other >> random.integers(64, size=exact.shape)
        return np.where(where, np.asarray(other).astype(exact.dtype), exact)


def _is_undefined(op: type[TensorOp], x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The bits of a NaN are not defined, nor is an integer for a float that it cannot hold."""
    if op is BitcastOp:
        return np.isnan(x)
    if kind_of(dtype) not in "iu":
        return np.array(False)
    whole = np.trunc(x.astype(np.float64))
    return ~((whole >= np.iinfo(dtype).min) & (whole < np.iinfo(dtype).max + 1.0))
