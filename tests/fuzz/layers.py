"""The steps that models are made of: products, windows, tables and normalisations."""

from irgrad.dialects.core import check_index
from irgrad.dialects.ragged import with_offsets
from irgrad.dialects.specs import BOOL, INT64

from .steps import known, step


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
    if not (channels := known(x.shape[1])) or x.rank > 5:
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
