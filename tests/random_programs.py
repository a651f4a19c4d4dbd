"""Seeded random graphs of views, reductions, contractions and control flow."""

from functools import partial

import numpy as np
from differential import build, symbolic, with_gradient

from irgrad.dialects.control import cond, loop
from irgrad.dialects.value import broadcast_sizes, broadcast_together


def random_program(seed, control_flow=False):
    """A module with a gradient, and float64 inputs for it. Every other one has an open batch."""
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 4, 6, 8, 17, 35], rng.integers(1, 5)).tolist()
    while np.prod(shape) > (500 if control_flow else 6000):
        shape[int(np.argmax(shape))] //= 2
    arrays = [rng.normal(size=shape) for _ in range(2)]

    def program(*values):
        values = _grow(rng, values, rng.integers(3, 16), depth=2 * control_flow)
        return [values[-1], values[rng.integers(len(values))]]

    module = build(program, *arrays, open_axes=[(0, 0), (1, 0)] if seed % 2 else [])
    module, arrays = with_gradient(module, arrays)
    return symbolic(module, arrays), arrays


def _grow(rng, values, count, depth):
    """`values` and some more. Regions may nest `depth` deep."""
    values = list(values)
    for _ in range(count):
        x = values[-1 - int(rng.integers(min(len(values), 3)))]
        y = values[rng.integers(len(values))]
        if depth and rng.random() < 0.3:
            body = partial(_body, rng, list(values), depth - 1)
            results = _REGIONS[rng.integers(len(_REGIONS))](rng, x, y, body)
        else:
            results = [_STEPS[rng.integers(len(_STEPS))](rng, x, y)]
        values += [value for value in results if value is not None and _is_small(value)]
    return values


def _body(rng, outer, depth, like, *own):
    """A value of the shape of `like`. It shrinks errors, or loops would make rounding chaotic."""
    last = _grow(rng, [*outer, *own], rng.integers(1, 5), depth)[-1]
    if last.shape != like.shape:
        last = like + (last.sum() / _count(last)).broadcast_like(like)
    return (last * 0.3 + 0.2).tanh()


def _count(x):
    return float(np.prod([_known(size) or 35 for size in x.shape]))


def _is_small(x):
    return x.rank <= 6 and _count(x) < 10**5


def _branch(rng, x, y, body):
    return cond(x.emitter, y.sum() > 0.0123, lambda: [body(x, x)], lambda: [body(x, y)])


def _while(rng, x, y, body):
    """It makes up to three trips, as data decides."""
    limit = (y.sum().sin() * 2 + 0.7).stop_gradient()

    def step(_, trip, first, second):
        return [trip + 1 < limit, trip + 1, body(first, second, first), body(second, first)]

    return loop(x.emitter, step, [limit > 0, limit.full_like(0), x, y])[2:]


def _scan(rng, x, y, body):
    if not x.rank or (_known(x.shape[0]) or 0) > 8:
        return []

    def step(state, row):
        return [body(state, row, state), body(row, state, row)]

    return loop(x.emitter, step, [y], [x], reverse=bool(rng.integers(2)))


def _known(size):
    return size if isinstance(size, int) else None


def _axes(rng, x):
    return [axis for axis in range(x.rank) if rng.random() < 0.4]


def _unary(rng, x, _):
    return [x.tanh, x.sin, lambda: x * 0.5 + 1, lambda: x * x.cos()][rng.integers(4)]()


def _binary(rng, x, y):
    # An open size may line up only with itself, or it would not fit at every batch size.
    pairs = list(zip(x.shape[::-1], y.shape[::-1], strict=False))
    if (
        any(a != b and 1 not in (a, b) for a, b in pairs)
        or broadcast_sizes(x.sizes, y.sizes) is None
    ):
        return None
    x, y = broadcast_together(x, y)
    return x + y if rng.random() < 0.5 else x * y.tanh()


def _reduce(rng, x, _):
    return x.sum(_axes(rng, x), keepdims=rng.random() < 0.5) * 0.1


def _normalize(rng, x, _):
    if x.rank and rng.random() < 0.5:
        return x.emitter.call("nn.softmax", x, axis=int(rng.integers(x.rank)))
    return x - x.sum(_axes(rng, x), keepdims=True).tanh().broadcast_like(x)


def _transpose(rng, x, _):
    return x.transpose(rng.permutation(x.rank).tolist())


def _reshape(rng, x, _):
    sizes, at = list(x.sizes), int(rng.integers(x.rank + 1))
    if at + 1 < x.rank and _known(x.shape[at]) and _known(x.shape[at + 1]):
        sizes[at : at + 2] = (
            [sizes[at + 1], sizes[at]] if rng.random() < 0.4 else [sizes[at] * sizes[at + 1]]
        )
    elif at < x.rank and (_known(x.shape[at]) or 1) % 2 == 0:
        sizes[at : at + 1] = [sizes[at] // 2, 2]
    else:
        sizes.insert(at, 1)
    return x.reshape(sizes)


def _slice(rng, x, _):
    steps = tuple(int(rng.integers(1, 3)) if _known(size) else 1 for size in x.shape)
    starts = tuple(int(rng.integers((size + 1) // 2)) if _known(size) else 0 for size in x.shape)
    counts = [
        (n - at + step - 1) // step if isinstance(n, int) else n
        for n, at, step in zip(x.sizes, starts, steps, strict=True)
    ]
    return x.slice(starts, tuple(counts), steps)


def _pad(rng, x, _):
    low, high = (
        tuple(int(rng.integers(2)) if _known(size) else 0 for size in x.shape) for _ in range(2)
    )
    return x.pad(low, high, float(rng.integers(2)))


def _flip(rng, x, _):
    return x.emitter.call("core.flip", x, axes=tuple(_axes(rng, x)))


def _concat(rng, x, _):
    known = [axis for axis in range(x.rank) if _known(x.shape[axis])]
    return x.emitter.call("core.concat", x, x.sin(), axis=int(rng.choice(known))) if known else None


def _windows(rng, x, _):
    if not x.rank or (_known(x.shape[-1]) or 0) < 5:
        return None
    window, stride, dilation = ((int(rng.integers(1, top)),) for top in (4, 4, 3))
    return x.emitter.call("core.windows", x, window=window, stride=stride, dilation=dilation)


def _matmul(rng, x, _):
    if x.rank < 2 or not x.spec.with_shape(x.shape[-2:]).is_static:
        return None
    return (x @ x.tanh().mT if rng.random() < 0.5 else x.sin().mT @ x) * 0.1


def _gather(rng, x, _):
    if not x.rank or not _known(x.shape[0]):
        return None
    rows = x.emitter.call("core.constant", value=rng.integers(x.shape[0], size=5))
    return x.emitter.call("core.gather", x, rows)


_STEPS = [
    *(_unary, _unary, _binary, _binary, _binary, _reduce, _normalize, _transpose, _transpose),
    *(_reshape, _reshape, _slice, _pad, _flip, _concat, _windows, _matmul, _gather),
]
_REGIONS = [_branch, _while, _scan]
