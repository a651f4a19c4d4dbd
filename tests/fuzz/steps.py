"""The steps of a random program. Each gives one or more new values, or None if it finds no use."""

import numpy as np

from irgrad.dialects.families import BinaryOp, UnaryOp
from irgrad.dialects.op import OPS
from irgrad.dialects.specs import BOOL, INT64
from irgrad.dialects.value import Value, broadcast_together

from .writer import FLOATS, INTEGERS

STEPS = {}
"""Each with its weight."""
_DOMAINS = {
    **dict.fromkeys(["core.sqrt", "core.log", "core.log1p"], lambda x: abs(x) + 0.5),
    **dict.fromkeys(["core.lgamma", "core.polygamma", "core.pow"], lambda x: abs(x) + 0.5),
    **dict.fromkeys(["core.exp", "core.expm1"], lambda x: x.minimum(4)),
    "core.erfinv": lambda x: x.tanh() * 0.9,
}


def step(weight):
    return lambda function: STEPS.setdefault(function, weight) and function


def known(size):
    return size if isinstance(size, int) else None


def _family(w, family):
    """Any op of the family, so that a new one is tried with no more work."""
    ops = [op for name, op in OPS.items() if issubclass(op, family) and name[:3] in ("cor", "nn.")]
    ops = [op for op in ops if op.cost < (20 if w.style.is_large and w.chance(0.7) else 1000)]
    op = w.choices(ops, [3 if op.cost < 40 else 1 if op.cost < 200 else 0.3 for op in ops])[0]
    x = w.pick(op.kinds)
    return op, _DOMAINS[op.name](x) if op.name in _DOMAINS and w.chance(0.8) else x


@step(12)
def unary(w):
    op, x = _family(w, UnaryOp)
    return w.op(op.name, x, **{name: w.randint(0, 2) for name in op.defaults})


@step(10)
def binary(w):
    op, x = _family(w, BinaryOp)
    return w.op(op.name, *[x, w.like(x)][:: w.choice([1, 1, -1])])


@step(8)
def arithmetic(w):
    x = w.pick("fiu")
    choices = [lambda: x + w.like(x), lambda: x * w.like(x), lambda: x * x, lambda: w.like(x) - x]
    return w.choice(choices)()


@step(5)
def with_number(w):
    """Most folds are of these."""
    op = w.choice(["add", "subtract", "multiply", "divide", "maximum"])
    x = w.pick(OPS[f"core.{op}"].kinds)
    number = w.choice([0, 1, w.number(x.dtype)])
    return w.op(f"core.{op}", *w.sample([x, x.full_like(number)], 2))


@step(4)
def choose(w):
    x = w.pick()
    test = w.op(w.choice(["core.equal", "core.less", "core.less_equal"]), x, w.like(x))
    return test if w.chance(0.2) else test.where(*w.sample([x, w.like(x)], 2))


@step(2)
def other_pointwise(w):
    x = w.pick("f")
    choices = [
        lambda: x.multiply_add(w.like(x), w.like(x)),
        lambda: x ** w.choice([0, 1, 2, 3, 4, -1, 0.5, -0.5]),
        lambda: w.op("nn.leaky_relu", x, slope=w.choice([0.1, 0.0, -0.5])),
        lambda: w.op("nn.dropout", x, w.input(x.sizes, x.dtype), p=0.25, upscale=w.chance(0.5)),
        lambda: w.op("nn.batch_norm_choice", x, w.like(x), use_global_stats=w.chance(0.5)),
        lambda: w.op("core.after", x, w.like(x)),
        lambda: w.op("core.identity" if w.style.is_smooth else "core.stop_gradient", x),
    ]
    return w.choice(choices)()


@step(4)
def convert(w):
    x = w.pick()
    if w.style.is_smooth:
        return w.converted(x, w.dtype())
    if x.dtype != BOOL and w.chance(0.15):
        return x.bitcast(w.choice([t for t in FLOATS + INTEGERS if t.itemsize == x.dtype.itemsize]))
    return w.converted(x, w.choice([*FLOATS, *INTEGERS, BOOL]))


@step(2)
def source(w):
    x = w.pick("fiu", 1)
    axis = w.randrange(x.rank)
    state = w.input([2], INT64) if w.chance(0.3) else None
    if state is not None:
        return x + w.converted(w.op("core.random_bits", state, draw=axis, shape=x.sizes), x.dtype)
    if w.chance(0.3):
        return x * w.op("core.dim", x, axis=axis).astype(x.dtype).broadcast_like(x)
    if w.chance(0.5) and (size := known(x.shape[-1])) is not None:
        return x + w.op(
            "core.constant", value=(np.arange(size) % 7).astype(x.dtype)
        ).broadcast_like(x)
    return x + x.positions(axis, x.dtype)


@step(3)
def broadcast(w):
    x = w.pick()
    if w.chance(0.4):  # an open size meets an equal one, or one that turns out to be 1
        sizes = [w.choice([s, (1, 1)]) if isinstance(s, Value) else s for s in x.sizes]
        return Value.maximum(*broadcast_together(x, w.input(sizes, x.dtype)))
    x = x.unsqueeze((w.randint(0, x.rank),))
    return x.broadcast(w.size(40) if size == 1 else size for size in x.sizes)


@step(7)
def reduce(w):
    x = w.pick(rank=1)
    axes = w.some(range(x.rank), 0.5)
    if x.dtype != BOOL and w.chance(0.15):
        sizes = [1 if axis in axes else size for axis, size in enumerate(x.sizes)]
        return x.sum_to(sizes[w.randint(0, 1) :])
    method = w.choice([x.max, x.min] + [x.sum] * 4 * (x.dtype != BOOL))
    if w.chance(0.3):
        return w.op(
            w.choice(["core.subtract", "core.minimum"]), x, method(axes, True).broadcast_like(x)
        )
    return method(axes, keepdims=w.chance(0.3))


@step(4)
def transpose(w):
    x = w.pick(rank=2)
    return x.transpose(w.sample(range(x.rank), x.rank))


@step(4)
def reshape(w):
    x = w.pick()
    sizes, at = list(x.sizes), w.randint(0, x.rank)
    parts = [n for n in (2, 3, 4, 5, 8) if at < x.rank and (known(sizes[at]) or 1) % n == 0]
    if parts and w.chance(0.6):
        sizes[at : at + 1] = w.sample([sizes[at] // (part := w.choice(parts)), part], 2)
    elif at + 1 < x.rank:
        first, second = sizes[at : at + 2]
        sizes[at : at + 2] = [second, first] if w.chance(0.3) else [first * second]
    else:
        sizes.insert(at, 1)
    return x.reshape(sizes)


@step(4)
def slice_(w):
    x = w.pick(rank=1)
    steps = tuple(w.choice([1, 1, 1, 2, 3]) for _ in x.shape)
    starts = tuple(w.choice([0, 0, size // 2, size // 3]) for size in x.sizes)
    ends = [w.choice([size, size, size - size // 4]) for size in x.sizes]
    counts = [
        (end - start + (by - 1)) // by for start, end, by in zip(starts, ends, steps, strict=True)
    ]
    return x.slice(starts, tuple(counts), steps)


@step(2)
def split(w):
    """As the gates of a recurrent cell are."""
    x, count = w.pick("fiu", 1), w.randint(2, 4)
    axis = w.randrange(x.rank)
    sizes = tuple(size // count if at == axis else size for at, size in enumerate(x.sizes))
    first, *others = (
        x.slice(tuple(sizes[at] * part if at == axis else 0 for at in range(x.rank)), sizes)
        for part in range(count)
    )
    return sum((first * other for other in others), first)


@step(3)
def pad(w):
    x = w.pick(rank=1)
    steps, starts = (
        tuple(w.choice(each) for _ in x.shape) for each in ([1] * 5 + [2], [0, 0, 1, 3])
    )
    shape = tuple(
        n * by + (at + w.randint(0, 1)) for n, by, at in zip(x.sizes, steps, starts, strict=True)
    )
    fill = x.dtype.type(w.number(x.dtype) if w.chance(0.5) else 0).item()
    return w.op("core.pad", x, start=starts, shape=shape, step=steps, fill=fill)


@step(2)
def flip(w):
    x = w.pick(rank=1)
    return w.op("core.flip", x, axes=w.some(range(x.rank), 0.6))


@step(3)
def concat(w):
    x = w.pick(rank=1)
    axis = w.randrange(x.rank)

    def piece():
        length = w.choice([x.size(axis), w.size(40)])
        return w.partner([*x.sizes[:axis], length, *x.sizes[axis + 1 :]], x.dtype)

    pieces = [x, *(piece() for _ in range(w.randint(0, 3)))]
    return w.op("core.concat", *w.sample(pieces, len(pieces)), axis=axis)
