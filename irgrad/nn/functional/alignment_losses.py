"""Losses that add up every alignment of a sequence with its labels, in one `scan`."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, cast

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import loop
from irgrad.dialects.core import GatherOp, check_index
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import INT64, common_shape, require_kind, widened
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.nn.functional.activations import log_softmax
from irgrad.nn.functional.losses import picked, reduced
from irgrad.nn.functional.padding import padded
from irgrad.nn.functional.wrappers import with_gradient_scaled
from irgrad.tensor.manipulation import flatten, stack

__all__ = ["ctc_loss", "rnnt_loss"]

_NEVER = -1e30
"""The log-chance of what cannot happen. It is finite, so that no gradient becomes NaN."""


def _log_sum(*terms: Value) -> Value:
    peak = reduce(Value.maximum, terms).stop_gradient()
    return reduce(Value.__add__, ((term - peak).exp() for term in terms)).log() + peak


def _advanced(paths: Value, count: int) -> Value:
    """Moves each column of `[batch, positions]` on by `count`."""
    return padded(paths, {1: (count, -count)}, "constant", _NEVER)


def _lengths(lengths: Value, most: Any) -> Value:
    """One that is negative, or beyond the tensor that it measures, fails the run."""
    require_kind(lengths.spec, "iu")
    return check_index(lengths.astype(INT64), most + 1)


def _without_padding(labels: Value, lengths: Value) -> Value:
    """The padding may hold any number, and becomes class 0."""
    require_kind(labels.spec, "iu")
    return (labels.positions(1) < spread(lengths, (1,), labels)).where(labels.astype(INT64), 0)


def _walk(step: Callable[..., Value], steps: Value, *scores: Value) -> Value:
    """The log-chance of reaching each position from the first, after each sample's `steps`.

    `scores` are `[steps, batch, positions]`, and `step` takes the paths so far and a row of each.
    """
    first = scores[0].emitter.full(scores[0].sizes[1:], 0, scores[0].dtype)
    first = first.positions(1).equal(0).where(first, _NEVER)
    times = steps.emitter.full((scores[0].size(0), steps.size(0)), 0, INT64).positions(0)

    def advance(paths: Value, is_live: Value, *rows: Value) -> list[Value]:
        return [spread(is_live, (1,), paths).where(step(paths, *rows), paths)]

    sliced = [times < steps.broadcast_like(times), *scores]
    return loop(cast(Builder, steps.emitter), advance, [first], sliced)[0]


def _require_batch(size: Any, labels: Value, *lengths: Value) -> None:
    shapes = [labels.shape[:-1], *(each.shape for each in lengths)]
    if any(common_shape(shape, (size,)) is None for shape in shapes):
        given = ", ".join(str(each.spec) for each in (labels, *lengths))
        raise ShapeError(f"needs a row of labels and two lengths for each sample, but gets {given}")


@operation
def ctc_loss(
    log_probs: Value,
    labels: Value,
    input_lengths: Value,
    label_lengths: Value,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Value:
    """Connectionist temporal classification, of logits `[steps, batch, classes]`.

    "mean" first divides each loss by its number of labels. `norm_by_times` divides the gradient
    alone by the number of steps. Labels that do not fit in their steps get no gradient, and a loss
    of inf, or of 0 with `zero_infinity`.
    """
    if log_probs.rank != 3:
        raise ShapeError(f"needs logits of [steps, batch, classes], but gets {log_probs.spec}")
    _require_batch(log_probs.shape[1], labels, input_lengths, label_lengths)
    steps = _lengths(input_lengths, log_probs.size(0))
    counts = _lengths(label_lengths, labels.size(1))
    labels = _without_padding(labels, counts)
    pairs = flatten(stack([labels.full_like(blank), labels], 2), 1)
    symbols = padded(pairs, {1: (0, 1)}, "constant", blank)
    may_skip = ~symbols.equal(padded(symbols, {1: (2, -2)}, "constant", blank))
    scores = log_softmax(log_probs.astype(widened(log_probs.dtype)))
    wanted = symbols.broadcast((scores.size(0), *symbols.sizes))
    scores = scores.emitter.emit(GatherOp, scores, wanted, batch=2).maximum(_NEVER)

    def step(paths: Value, row: Value) -> Value:
        skipping = may_skip.where(_advanced(paths, 2), _NEVER)
        return _log_sum(paths, _advanced(paths, 1), skipping) + row

    paths = _walk(step, steps, scores)
    losses = -_log_sum(picked(paths, counts * 2), picked(_advanced(paths, 1), counts * 2))
    if norm_by_times:
        losses = with_gradient_scaled(losses, 1 / steps.maximum(1).astype(losses.dtype))
    losses = (losses > -_NEVER / 2).where(0 if zero_infinity else math.inf, losses)
    if reduction == "mean":
        losses = losses / counts.maximum(1).astype(losses.dtype)
    return reduced(losses, reduction).astype(log_probs.dtype)


def _by_diagonals(scores: Value, steps: Value) -> Value:
    """`[batch, step, position]` as `[step + position, batch, position]`."""
    batch, length, width = scores.sizes
    grid = scores.emitter.full((batch, width, length + width - 1), 0, INT64)
    times = grid.positions(2) - grid.positions(1)
    is_inside = (times >= 0) & (times < spread(steps, (1, 2), grid))
    taken = scores.emitter.emit(GatherOp, scores.mT, is_inside.where(times, 0), batch=2)
    return is_inside.where(taken.maximum(_NEVER), _NEVER).transpose([2, 0, 1])


@operation
def rnnt_loss(
    input: Value,
    label: Value,
    input_lengths: Value,
    label_lengths: Value,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: str = "mean",
) -> Value:
    """The loss of a transducer, of logits `[batch, steps, labels + 1, classes]`.

    The gradient of emitting a label, but not a blank, is multiplied by `1 + fastemit_lambda`.
    """
    if input.rank != 4:
        raise ShapeError(f"needs logits of four axes, but gets {input.spec}")
    _require_batch(input.shape[0], label, input_lengths, label_lengths)
    steps, counts = _lengths(input_lengths, input.size(1)), _lengths(label_lengths, label.size(1))
    scores = log_softmax(input.astype(widened(input.dtype)))
    symbols = _without_padding(label, counts).pad((0, 0), (0, 1))
    symbols = symbols.unsqueeze((1,)).broadcast(scores.sizes[:3])
    waits = picked(scores, symbols.full_like(blank))
    emits = with_gradient_scaled(picked(scores, symbols), 1 + fastemit_lambda)

    def step(paths: Value, wait: Value, emit: Value) -> Value:
        return _log_sum(paths + wait, _advanced(paths + emit, 1))

    paths = _walk(step, steps + counts, _by_diagonals(waits, steps), _by_diagonals(emits, steps))
    return reduced(-picked(paths, counts), reduction).astype(input.dtype)
