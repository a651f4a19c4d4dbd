"""Draws from distributions whose parameters may be tensors. No gradient passes through them."""

import math
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.routines import Routine, sampling
from irgrad.dialects.specs import FLOAT64, INT64, require_kind, widened
from irgrad.dialects.value import Value, broadcast_together
from irgrad.frontend.recording import constant_operation, current_recorder
from irgrad.tensor.arithmetic import add, multiply
from irgrad.tensor.logic import less_than
from irgrad.tensor.promotion import unify
from irgrad.tensor.random import normal, rand

__all__ = ["bernoulli", "binomial", "log_normal", "multinomial", "poisson", "standard_gamma"]


@constant_operation
def bernoulli(x: Value, p: Any = None) -> Value:
    """1 with the chance `x`, or `p` if that is given, and otherwise 0."""
    if p is not None and not isinstance(p, Value) and not 0 <= p <= 1:
        raise ShapeError(f"needs a chance from 0 to 1, but gets {p}")
    chances = x if p is None else p
    return less_than(rand(x.sizes, FLOAT64), chances).astype(x.dtype)


@constant_operation
def log_normal(mean: Any = 1.0, std: Any = 2.0, shape: Any = None) -> Value:
    """The exponential of `normal`."""
    return normal(mean, std, shape).exp()


@constant_operation
def exponential(x: Value, lam: float = 1.0) -> Value:
    """Waiting times at the rate `lam`."""
    if lam <= 0:
        raise ShapeError(f"needs a rate above 0, but gets {lam}")
    return (abs((1 - _unit_like(x)).log()) / lam).astype(x.dtype)


@constant_operation
def geometric(x: Value, probs: Any) -> Value:
    """Waiting times that end in each unit with the chance `probs`. They are not rounded."""
    if not isinstance(probs, Value) and not 0 < probs <= 1:
        raise ShapeError(f"needs a chance above 0 and at most 1, but gets {probs}")
    waits, chances = unify(exponential(x), probs)
    return (waits / -(-chances).log1p()).astype(x.dtype)


@constant_operation
def cauchy(x: Value, loc: Any = 0, scale: Any = 1) -> Value:
    """Cauchy numbers, whose median is `loc`, and of which half lie within `scale` of it."""
    angle = (_unit_like(x) - 0.5) * math.pi
    return add(multiply(angle.sin() / angle.cos(), scale), loc).astype(x.dtype)


def _unit_like(x: Value) -> Value:
    require_kind(x.spec, "f")
    return rand(x.sizes, widened(x.dtype))


def _drawn(
    routine: Routine, parameters: list[Value], sizes: Any, dtype: Any, **options: Any
) -> Value:
    """NumPy draws them on the host, from a seed that the process's generator gives."""
    return routine(
        [current_recorder().random_bits((2,)), *parameters], [(sizes, dtype)], **options
    )[0]


@constant_operation
def poisson(x: Value) -> Value:
    """Counts of events whose mean is `x`."""
    return _drawn(sampling.poisson, [x.astype(FLOAT64)], x.sizes, INT64).astype(x.dtype)


@constant_operation
def binomial(count: Value, prob: Value) -> Value:
    """How many of `count` trials succeed, each with the chance `prob`, as int64."""
    parameters = broadcast_together(count.astype(INT64), prob.astype(FLOAT64))
    return _drawn(sampling.binomial, parameters, parameters[0].sizes, INT64)


@constant_operation
def standard_gamma(x: Value) -> Value:
    """Gamma numbers of shape `x` and scale 1."""
    require_kind(x.spec, "f")
    return _drawn(sampling.standard_gamma, [x.astype(FLOAT64)], x.sizes, FLOAT64).astype(x.dtype)


@constant_operation
def multinomial(x: Value, num_samples: int = 1, replacement: bool = False) -> Value:
    """Draws categories, with chances in proportion to the weights in a vector or in each row."""
    if x.rank not in (1, 2) or num_samples < 1:
        raise ShapeError(f"cannot draw {num_samples} samples from {x.spec}")
    rows = x.astype(FLOAT64).reshape([1, *x.sizes][-2:])
    options = {"count": int(num_samples), "replacement": bool(replacement)}
    picks = _drawn(sampling.multinomial, [rows], (rows.size(0), options["count"]), INT64, **options)
    return picks.reshape([*x.sizes[:-1], options["count"]])
