"""The steps of a random program. Each gives one or more new values, or None if it finds no use."""

import numpy as np

from irgrad.dialects.core import check_index
from irgrad.dialects.families import BinaryOp, UnaryOp
from irgrad.dialects.op import OPS
from irgrad.dialects.ragged import with_offsets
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


def _known(size):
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
    if w.chance(0.5) and (size := _known(x.shape[-1])) is not None:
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
    parts = [n for n in (2, 3, 4, 5, 8) if at < x.rank and (_known(sizes[at]) or 1) % n == 0]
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


def _numbers(w, count, *choices):
    return tuple(w.choice(choices) for _ in range(count))


@step(4)
def windows(w):
    x = w.pick("f" if (pools := w.chance(0.5)) else "fiu", 1)
    rank = w.randint(1, min(x.rank, 2))
    window = _numbers(w, rank, 1, 2, 2, 3, 3)
    steps = {"stride": _numbers(w, rank, 1, 2, 2, 3), "dilation": _numbers(w, rank, 1, 1, 1, 2)}
    if pools:
        low, high = (tuple(w.randint(0, size // 2) for size in window) for _ in range(2))
        return w.op("nn.max_pool", x, window=window, low=low, high=high, **steps)
    y = w.op("core.windows", x, window=window, **steps)
    return y if w.chance(0.6) else w.op("core.overlap_add", y * w.like(y), shape=x.sizes, **steps)


@step(9)
def matmul(w):
    x = w.pick("fiu" if w.chance(0.2) else "f", 2)
    x = x.mT if w.chance(0.3) else x
    *batch, rows, depth = x.sizes
    room = w.style.most_elements / max(w.count([*batch, rows]), w.count([*batch, depth]), 1)
    columns = depth if w.count([depth]) <= room and w.chance(0.3) else w.size(room)
    if w.chance(0.3):
        other = w.partner([*batch, columns, depth], x.dtype).mT
    else:
        other = w.partner([*batch, depth, columns], x.dtype)
    y = other.mT @ x.mT if w.chance(0.2) else x @ other
    if y.spec.is_float and columns is depth and y.shape == x.shape:  # an unrolled recurrence
        y = (y * 0.25).tanh() @ other
    return y * max(w.count([depth]), 1) ** -0.5 if y.spec.is_float and w.chance(0.5) else y


@step(5)
def convolve(w):
    x = w.pick("f", 3)
    if w.style.is_large or w.chance(0.5):
        sizes = [[1, 2, 5], [3, 16, 19, 32], [8, 14, 17], [9, 16, 21]]
        sizes = (
            sizes if w.style.is_large else [[0, 1, 1, 2, 2, 3], [1, 2, 3, 4, 17], [4, 5, 8], [3, 7]]
        )
        shape = [w.choice(each) for each in sizes]
        for at in w.some([0, 2, 3], w.style.open_share):
            shape[at] = shape[at], w.choice(sizes[at])
        x = w.input(shape, x.dtype)
        x = w.op("nn.relu", x * w.like(x)) if w.chance(0.4) else x
    if not (channels := _known(x.shape[1])) or x.rank > 5:
        return None
    groups = w.choice([1, 1, 1, 1, channels, 2 - channels % 2])
    outputs = groups * w.choice([1, 2, 3, 16, 21, 32] if groups < 3 else [1, 2])
    rank, is_plain = x.rank - 2, w.chance(0.5)
    window = (3,) * rank if is_plain else _numbers(w, rank, 1, 2, 3, 4)
    geometry = {name: _numbers(w, rank, 0, 1, 1, 2) for name in ("low", "high")}
    geometry |= {n: _numbers(w, rank, 1, 1, 2 - is_plain) for n in ("stride", "dilation")}
    weights = w.input([outputs, channels // groups, *window], x.dtype) * 0.25
    y = w.op("core.conv", x, weights, groups=groups, **geometry)
    if w.chance(0.15):
        return w.op("core.conv_input_grad", y, weights, shape=x.sizes, groups=groups, **geometry)
    if w.chance(0.1):
        return w.op("core.conv_filter_grad", x, y, shape=weights.shape, groups=groups, **geometry)
    return y


@step(6)
def index(w):
    table = w.pick(rank=1)
    batch = w.choice([0, w.randrange(table.rank)])
    room = w.style.most_elements * w.count([table.size(batch)]) / max(w.count(table.sizes), 1)
    picks = w.choice([[], [w.size(room)], [w.size(room)], [w.size(room / 3), 3]])
    at = w.indices([*table.sizes[:batch], *picks], table.size(batch))
    at = check_index(at, table.size(batch)) if w.chance(0.1) else at
    rows = w.op("core.gather", table, at, batch=batch)
    if w.chance(0.4) or table.dtype == BOOL:
        return rows
    rows = w.like(rows) if w.chance(0.5) else rows * w.like(rows)
    if w.chance(0.35):
        return w.op("core.scatter_set", table, rows, at, batch=batch)
    name = w.choice(["core.scatter_add", "core.scatter_add", "core.scatter_max"])
    scattered = w.op(name, rows, at, batch=batch, shape=table.sizes)
    return w.choice([scattered, table + scattered, w.op("core.gather", scattered, at, batch=batch)])


@step(2)
def running_sum(w):
    return w.op("core.cumsum", w.pick("fiu", 1), reverse=w.chance(0.3))


@step(1)
def sort(w):
    x = w.pick(rank=1)
    if w.count(x.sizes) > 10_000:
        return None
    order = w.op("core.argsort", x, descending=w.chance(0.5))
    return order if w.chance(0.4) else w.op("core.gather", x, order, batch=x.rank - 1)


@step(4)
def normalize(w):
    x = w.pick("f", 1)
    axis, name = w.randrange(x.rank), w.choice(["softmax", "log_softmax", "batch_norm", None])
    if name is None:
        return w.op("nn.cross_entropy", x, w.indices(x.sizes[:-1], x.size(-1)))
    if name != "batch_norm":
        return w.op(f"nn.{name}", x, axis=axis)
    *vectors, root = (w.partner([x.size(axis)], x.dtype) for _ in range(4))
    options = {"axis": axis, "epsilon": 0.125, "use_global_stats": w.chance(0.4)}
    return w.op("nn.batch_norm", x, *vectors, root * root, **options)


@step(2)
def size_from_data(w):
    x = w.pick(rank=1)
    if w.style.is_batched or not (pair := w.pair(x.size(0))):
        return None
    if w.chance(0.2):
        ends = w.op("core.dim", x, axis=0).broadcast([2])
        return with_offsets(x, ends * ends.positions(0))
    count = w.input([], INT64, tuple(size + 1 for size in pair))
    start = w.choice([0, x.size(0) - count])
    return x.slice((start, *[0] * (x.rank - 1)), (count, *x.sizes[1:]))


@step(0.5)
def collective(w):
    x = w.pick()
    if w.builder.nesting:
        return None
    if w.style.is_smooth or w.chance(0.4):
        return w.op("dist.all_reduce", x)
    return (
        w.op("dist.broadcast", x, root=0) if w.chance(0.5) else w.op("dist.all_gather", x, ranks=1)
    )
