"""RNN, GRU and LSTM. Each direction is one scan, after one product for the inputs of all steps."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from irgrad import tensor
from irgrad.dialects.builder import Builder
from irgrad.dialects.control import loop
from irgrad.dialects.value import Value
from irgrad.nn import functional as F
from irgrad.onnx.importing.errors import chosen, require_among
from irgrad.onnx.importing.registry import converts
from irgrad.tensor.creation import counting
from irgrad.tensor.indexing import getitem
from irgrad.tensor.segments import across_rows

Activation = Callable[[Value], Value]
Cell = Callable[..., list[Value]]
"""Gives the next state from a `_Direction`, the input's part of the sums, and the state."""

_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "relu": (F.relu, ()),
    "tanh": (F.tanh, ()),
    "sigmoid": (F.sigmoid, ()),
    "softsign": (F.softsign, ()),
    "softplus": (F.softplus, ()),
    "elu": (F.elu, (1.0,)),
    "leakyrelu": (F.leaky_relu, (0.01,)),
    "thresholdedrelu": (F.thresholded_relu, (1.0,)),
    "hardsigmoid": (F.hardsigmoid, (0.2, 0.5)),
}
"""Each with the defaults of the `alpha` and `beta` that it takes."""


class _Direction(NamedTuple):
    way: int
    weight: Value
    bias: Value | None
    limit: float | None
    functions: Sequence[Activation]

    def activated(self, which: int, x: Value) -> Value:
        x = x if self.limit is None else tensor.clip(x, -self.limit, self.limit)
        return self.functions[which](x)


def _activation(name: str, options: Sequence[Iterator[float]]) -> Activation:
    function, defaults = chosen("activations", name.lower(), _ACTIVATIONS)
    numbers = list(map(next, options, defaults))
    return lambda x: function(x, *numbers)


def _recur(
    cell: Cell,
    usual: tuple[str, ...],
    x: Value,
    w: Value,
    r: Value,
    b: Value | None,
    lengths: Value | None,
    first: Sequence[Value | None],
    *,
    direction: str,
    layout: int = 0,
    hidden_size: int | None = None,
    clip: float | None = None,
    activations: tuple[str, ...] | None = None,
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
) -> tuple[Value, ...]:
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    backwards, size = chosen("direction", direction, ways), r.size(2)
    require_among("hidden_size", hidden_size, None, size)
    if chosen("layout", layout, {0: False, 1: True}):
        x = x.transpose([1, 0, 2])
        first = [None if each is None else each.transpose([1, 0, 2]) for each in first]
    options = iter(activation_alpha), iter(activation_beta)
    functions = [_activation(name, options) for name in activations or usual * len(backwards)]
    zeros = tensor.zeros([len(backwards), x.size(1), size], x.dtype)
    states = [zeros if each is None else each.reshape(zeros.sizes) for each in first]

    def run(way: int) -> list[Value]:
        row = partial(getitem, index=way)
        own_bias, state_bias = (None, None) if b is None else tensor.split(row(b), 2)
        parts = F.linear(x, row(w).mT, own_bias)
        weights = _Direction(way, row(r).mT, state_bias, clip, functions[way * len(usual) :])

        def step(*arguments: Value) -> list[Value]:
            *state, part, time = arguments
            following = cell(weights, part, *state)
            if lengths is None:
                return [*following, following[0]]
            is_on = across_rows(tensor.less_than(time, lengths.astype(time.dtype)), state[0])
            return [*map(is_on.where, following, state), is_on.where(following[0], 0)]

        rows = [parts, counting(x.size(0))]
        return loop(cast(Builder, x.emitter), step, list(map(row, states)), rows, backwards[way])

    *last, every = zip(*map(run, range(len(backwards))), strict=True)
    y = tensor.stack(every, 1)
    return y.transpose([2, 0, 1, 3]) if layout else y, *(
        tensor.stack(each, layout) for each in last
    )


@converts("RNN")
def simple(
    x: Value, w: Value, r: Value, b: Any = None, lengths: Any = None, h: Any = None, **options: Any
) -> tuple[Value, ...]:
    def cell(own: _Direction, part: Value, h: Value) -> list[Value]:
        return [own.activated(0, part + F.linear(h, own.weight, own.bias))]

    return _recur(cell, ("tanh",), x, w, r, b, lengths, [h], **options)


@converts("GRU")
def gated(
    x: Value,
    w: Value,
    r: Value,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    *,
    linear_before_reset: int,
    **options: Any,
) -> tuple[Value, ...]:
    def cell(own: _Direction, part: Value, h: Value) -> list[Value]:
        given, kept = (tensor.split(y, 3, 1) for y in (part, F.linear(h, own.weight, own.bias)))
        update, reset = (own.activated(0, given[at] + kept[at]) for at in (0, 1))
        if linear_before_reset:
            recalled = reset * kept[2]
        else:
            recalled = tensor.split(F.linear(reset * h, own.weight, own.bias), 3, 1)[2]
        return [(1 - update) * own.activated(1, given[2] + recalled) + update * h]

    return _recur(cell, ("sigmoid", "tanh"), x, w, r, b, lengths, [h], **options)


@converts("LSTM")
def long_short_term(
    x: Value,
    w: Value,
    r: Value,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peepholes: Any = None,
    *,
    input_forget: int,
    **options: Any,
) -> tuple[Value, ...]:
    def cell(own: _Direction, part: Value, h: Value, c: Value) -> list[Value]:
        sums = tensor.split(part + F.linear(h, own.weight, own.bias), 4, 1)

        def gate(at: int, seen: Value) -> Value:
            if peepholes is None:
                return own.activated(0, sums[at])
            weight = tensor.split(getitem(peepholes, own.way), 3)[at]
            return own.activated(0, sums[at] + tensor.multiply(seen, weight))

        admitted = gate(0, c)
        c = (1 - admitted if input_forget else gate(2, c)) * c + admitted * own.activated(
            1, sums[3]
        )
        return [gate(1, c) * own.functions[2](c), c]

    return _recur(cell, ("sigmoid", "tanh", "tanh"), x, w, r, b, lengths, [h, c], **options)
