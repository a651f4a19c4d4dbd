"""Example applications of every core and nn op, each with an answer that does not use the op.

Float inputs are float64, and stay clear of ties and kinks, so that finite differences hold.
"""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from irgrad import ir

_rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    op: str
    label: str
    build: Callable[..., ir.Value]
    """Takes a `Value` for each input."""
    expected: Callable[..., np.ndarray]
    """Takes the inputs as arrays."""
    inputs: tuple[np.ndarray, ...]
    fixed: tuple[int, ...] = ()
    """The inputs whose sizes cannot be open."""
    smooth: bool = True
    """Whether finite differences of the result give its derivative."""

    def __str__(self):
        return f"{self.op}-{self.label}" if self.label else self.op

    def arrays(self, floats="float64"):
        return [x.astype(floats) if x.dtype.kind == "f" else x for x in self.inputs]

    def module(self, floats="float64", open_sizes=False):
        """A module whose one function, `f`, applies the op to `arrays(floats)`."""
        module = ir.Module()
        with module.function("f") as f:
            arguments = [
                f.argument(
                    [None] * x.ndim if open_sizes and at not in self.fixed else x.shape, x.dtype
                )
                for at, x in enumerate(self.arrays(floats))
            ]
            f.returns(self.build(*arguments))
        return module


CASES: list[Case] = []


def case(op, label, build, expected, *inputs, **options):
    """`build` may be the attributes with which to apply `op` to the inputs."""
    if isinstance(attrs := build, dict):

        def build(*values):
            return apply(op, *values, **attrs)

    CASES.append(Case(op, label, build, expected, inputs, **options))


def apply(op, *values, **attrs):
    return values[0].emitter.call(op, *values, **attrs)


def floats(*shape, low=-2.0, high=2.0):
    """Distinct numbers, well apart from each other."""
    count = math.prod(shape)
    places = _rng.permutation(count) + _rng.uniform(0.2, 0.8, count)
    return (low + (high - low) * places / max(count, 1)).reshape(shape)


def positive(*shape):
    return floats(*shape, low=0.5, high=3.0)


def ints(*shape, low=-50, high=50, dtype="int64"):
    return _rng.integers(low, high, shape).astype(dtype)


def flags(*shape):
    return _rng.random(shape) < 0.5


def each(function, dtype=None):
    """Applies a function of Python numbers to each element."""
    return lambda *xs: np.vectorize(function, [dtype or xs[-1].dtype])(
        *(x.astype(object) for x in xs)
    )


def tabulate(shape, element, dtype):
    return np.array([element(*index) for index in np.ndindex(*shape)], dtype).reshape(shape)


def wrapped(number, bits):
    """`number` as a signed integer of so many bits."""
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


# Pointwise ops. No width of vector divides 37, and 3 is less than any.

for name, function, make in [
    ("core.negate", operator.neg, floats),
    ("core.abs", abs, floats),
    ("core.floor", math.floor, floats),
    ("core.round", round, floats),
    ("core.sqrt", math.sqrt, positive),
    ("core.exp", math.exp, floats),
    ("core.expm1", math.expm1, floats),
    ("core.log", math.log, positive),
    ("core.log1p", math.log1p, positive),
    ("core.sin", math.sin, floats),
    ("core.cos", math.cos, floats),
    ("core.tanh", math.tanh, floats),
    ("core.erf", lambda x: 1 - math.erfc(x), floats),
    ("core.erfinv", special.erfinv, partial(floats, low=-0.95, high=0.95)),
    ("core.lgamma", math.lgamma, positive),
    ("core.identity", lambda x: x, floats),
    ("nn.relu", lambda x: max(x, 0), floats),
    ("nn.sigmoid", lambda x: (1 + math.tanh(x / 2)) / 2, floats),
]:
    case(name, "", {}, each(function), make(2, 37))

case("core.atan2", "", {}, each(math.atan2), floats(2, 37), floats(2, 37))
case("core.polygamma", "", {"order": 1}, each(partial(special.zeta, 2)), positive(2, 37))

for name, function in [
    ("core.add", operator.add),
    ("core.subtract", operator.sub),
    ("core.multiply", operator.mul),
    ("core.maximum", max),
    ("core.minimum", min),
]:
    case(name, "float", {}, each(function), *floats(2, 37, 3))
    case(name, "int32", {}, each(function), *ints(2, 37, dtype="int32"))

for name, function in [
    ("core.equal", operator.eq),
    ("core.less", operator.lt),
    ("core.less_equal", operator.le),
]:
    case(name, "float", {}, each(function, bool), *ints(2, 37, low=0, high=3, dtype="float64"))
    case(name, "uint8", {}, each(function, bool), *ints(2, 37, low=126, high=130, dtype="uint8"))
    case(name, "bool", {}, each(function, bool), *flags(2, 37))

for name, function in [
    ("core.and", operator.and_),
    ("core.or", operator.or_),
    ("core.xor", operator.xor),
]:
    case(name, "int16", {}, each(function), *ints(2, 37, dtype="int16"))
    case(name, "bool", {}, each(function), *flags(2, 37))

for name, function in [("core.floor_divide", operator.floordiv), ("core.remainder", operator.mod)]:
    by_any = each(lambda x, y, function=function: function(x, y) if y else 0)
    case(name, "", {}, by_any, ints(37), ints(37, low=-4, high=5))
    case(name, "int8", {}, by_any, ints(37, dtype="int8"), ints(37, low=-4, high=5, dtype="int8"))

case("core.xor", "not", operator.invert, each(lambda x: 255 - x), ints(37, low=0, dtype="uint8"))
case("core.add", "rank0", {}, each(operator.add), floats(), floats())
case("core.add", "empty", {}, each(operator.add), floats(0, 3), floats(0, 3))
case(
    "core.add",
    "wraps",
    {},
    each(lambda x, y: wrapped(x + y, 8)),
    *ints(2, 37, high=127, dtype="int8"),
)
case("core.multiply", "repeated", lambda x: x * x * x, each(lambda x: x**3), floats(5))
case("core.negate", "int64", {}, each(operator.neg), ints(37))
case("core.abs", "int32", {}, each(abs), ints(37, dtype="int32"))
case("core.round", "halves", {}, each(round), np.arange(-5, 6) / 2, smooth=False)
case("core.divide", "", {}, each(operator.truediv), floats(37), positive(37))
case("core.multiply_add", "", {}, each(lambda x, y, z: x * y + z), *floats(3, 37))
case("core.pow", "", {}, each(math.pow), positive(37), floats(37))
for power in (0, 1, 2, 3, 4, -1, 0.5, -0.5, 1.7):
    base = floats(37) if power in range(5) else positive(37)
    case("core.pow", f"to{power}", lambda x, y=power: x**y, each(lambda x, y=power: x**y), base)
case("core.where", "", {}, each(lambda c, x, y: x if c else y), flags(37), *floats(2, 37))
case("core.after", "", {}, each(lambda x, _: x), *floats(2, 37))
case("core.stop_gradient", "", {}, each(lambda x: x), floats(5), smooth=False)
for slope in (0.1, -0.5):
    leaky = each(lambda x, slope=slope: x if x > 0 else slope * x)
    case("nn.leaky_relu", str(slope), {"slope": slope}, leaky, floats(37))

_shifted = ints(37, dtype="int32"), ints(37, low=0, high=40, dtype="int32")
case("core.shift_left", "", {}, each(lambda x, n: wrapped(x << n % 32, 32)), *_shifted)
case("core.shift_right", "", {}, each(lambda x, n: wrapped(x % 2**32 >> n % 32, 32)), *_shifted)

for source, target, function in [
    (floats(37, low=-9, high=9), "int32", math.trunc),
    (ints(37, low=-1, high=2, dtype="float64"), "bool", bool),
    (ints(37, low=0, high=256, dtype="uint8"), "float32", float),
    (flags(37), "float64", float),
    (ints(37, low=-999, high=999), "int8", lambda x: wrapped(x, 8)),
]:
    label = f"{source.dtype}-{target}"
    case("core.cast", label, {"dtype": np.dtype(target)}, each(function, target), source)
case(
    "core.bitcast",
    "",
    {"dtype": np.dtype("float32")},
    each(lambda bits: 2.0 ** ((bits >> 23) - 127), "float32"),
    ints(37, low=100, high=150, dtype="int32") << 23,
)
case(
    "core.check_index", "", {}, lambda index, limit: index, ints(37, low=0, high=5), np.full(37, 5)
)


# Ops that read only sizes and attributes.

case("core.full", "", lambda x: x.full_like(2.5), lambda x: x * 0 + 2.5, floats(3, 5))
case(
    "core.iota",
    "",
    lambda x: x.positions(1),
    lambda x: tabulate(x.shape, lambda i, j, k: j, "int64"),
    floats(2, 19, 3),
)
case("core.dim", "", {"axis": 1}, lambda x: np.array(5), floats(3, 5))
case(
    "core.broadcast_size",
    "",
    lambda x, y: apply("core.broadcast_size", *(apply("core.dim", z, axis=0) for z in (x, y))),
    lambda x, y: np.array(4),
    floats(1),
    floats(4),
)
_TABLE = np.array([[0.5, -1.25, 3.0], [7.0, 0.0, -2.0]])
case(
    "core.constant",
    "",
    lambda x: x * x.emitter.call("core.constant", value=_TABLE.astype(x.dtype)),
    lambda x: x * _TABLE.astype(x.dtype),
    floats(2, 3),
)


def _splitmix(word):
    word %= 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def _random_bits(state, like):
    (seed, count), golden = state.tolist(), 0x9E3779B97F4A7C15
    stream = _splitmix(_splitmix(seed + golden) + (count + 2) * golden)
    bits = [wrapped(_splitmix(stream + at * golden), 64) for at in range(like.size)]
    return np.array(bits).reshape(like.shape)


case(
    "core.random_bits",
    "",
    lambda state, like: apply("core.random_bits", state, draw=2, shape=like.sizes),
    _random_bits,
    np.array([42, 7]),
    flags(3, 7),
    fixed=(0,),
)


# Ops that move elements.

case(
    "core.reshape",
    "split-and-join",
    lambda x: x.reshape([x.size(1), x.size(0) * x.size(2)]),
    lambda x: tabulate((3, 10), lambda i, j: x.flat[i * 10 + j], x.dtype),
    floats(2, 3, 5),
)
case("core.reshape", "to-rank0", {"shape": ()}, lambda x: np.array(x[0, 0]), floats(1, 1))
case(
    "core.transpose",
    "",
    {"perm": (2, 0, 1)},
    lambda x: tabulate((19, 2, 3), lambda k, i, j: x[i, j, k], x.dtype),
    floats(2, 3, 19),
)
case(
    "core.broadcast",
    "",
    lambda x, like: x.broadcast_like(like),
    lambda x, like: tabulate(like.shape, lambda i, j, k: x[j, 0], x.dtype),
    floats(3, 1),
    flags(2, 3, 19),
)
case(
    "core.sum_to",
    "",
    lambda x, like: x.sum_to(like.sizes),
    lambda x, like: tabulate((3, 1), lambda j, _: math.fsum(x[:, j].flat), x.dtype),
    floats(2, 3, 19),
    flags(3, 1),
)
case(
    "core.slice",
    "stepped",
    {"start": (1, 2), "shape": (2, 6), "step": (1, 3)},
    lambda x: tabulate((2, 6), lambda i, j: x[1 + i, 2 + 3 * j], x.dtype),
    floats(4, 19),
)
case(
    "core.slice",
    "last-rows",
    lambda x: x.slice((x.size(0) - 2, 0), (2, x.size(1))),
    lambda x: np.stack([x[3], x[4]]),
    floats(5, 3),
)
case(
    "core.pad",
    "filled",
    lambda x: x.pad((1, 0), (0, 2), 1.5),
    lambda x: np.pad(x, [(1, 0), (0, 2)], constant_values=1.5),
    floats(3, 19),
)
case(
    "core.pad",
    "stepped",
    {"start": (1,), "shape": (16,), "step": (3,)},
    lambda x: tabulate((16,), lambda i: x[i // 3] if i % 3 == 1 else 0, x.dtype),
    floats(5),
)
case(
    "core.flip",
    "",
    {"axes": (0, 2)},
    lambda x: tabulate(x.shape, lambda i, j, k: x[-1 - i, j, -1 - k], x.dtype),
    floats(2, 3, 19),
)
case(
    "core.concat",
    "columns",
    {"axis": 1},
    lambda *xs: np.array([[*a, *b, *c] for a, b, c in zip(*xs, strict=True)]),
    floats(3, 2),
    floats(3, 0),
    floats(3, 19),
)
case(
    "core.concat",
    "repeated",
    lambda x, y: apply("core.concat", x, y, x, axis=0),
    lambda x, y: np.array([*x, *y, *x]),
    floats(2, 3),
    floats(1, 3),
)


# Reductions.


def _reduced(function, axes):
    def expected(x):
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        moved = x.transpose([*kept, *axes])
        return tabulate(moved.shape[: len(kept)], lambda *at: function(moved[at].flat), x.dtype)

    return expected


for name, function in [
    ("core.reduce_sum", math.fsum),
    ("core.reduce_max", max),
    ("core.reduce_min", min),
]:
    for axes in [(0,), (2,), (0, 2), (0, 1, 2)]:
        label = "".join(map(str, axes))
        case(name, label, {"axes": axes}, _reduced(function, axes), floats(3, 2, 19))
    case(name, "int32", {"axes": (1,)}, _reduced(function, (1,)), ints(3, 37, dtype="int32"))
case("core.reduce_sum", "empty", {"axes": (1,)}, _reduced(math.fsum, (1,)), floats(3, 0))
case("core.reduce_max", "bool", {"axes": (1,)}, _reduced(any, (1,)), flags(19, 2))


# Indices from data.

case(
    "core.gather",
    "rows",
    {},
    lambda table, picks: tabulate((2, 4, 19), lambda i, j, k: table[picks[i, j], k], table.dtype),
    floats(5, 19),
    ints(2, 4, low=0, high=5),
)
case(
    "core.gather",
    "batched",
    {"batch": 1},
    lambda table, picks: tabulate((3, 7), lambda i, j: table[i, picks[i, j]], table.dtype),
    floats(3, 5),
    ints(3, 7, low=0, high=5, dtype="int32"),
)
case(
    "core.scatter_add",
    "rows",
    lambda rows, picks: apply("core.scatter_add", rows, picks, shape=(4, rows.size(1))),
    lambda rows, picks: tabulate((4, 19), lambda r, k: rows[picks == r, k].sum(), rows.dtype),
    floats(7, 19),
    ints(7, low=0, high=3),
)
case(
    "core.scatter_add",
    "batched",
    lambda rows, picks: apply("core.scatter_add", rows, picks, batch=1, shape=(rows.size(0), 4)),
    lambda rows, picks: tabulate((3, 4), lambda i, r: rows[i, picks[i] == r].sum(), rows.dtype),
    floats(3, 7),
    ints(3, 7, low=0, high=4),
)


# Contractions and windows.


def _matmul(a, b):
    return (a[..., None] * b[..., None, :, :]).sum(-2, a.dtype)


case("core.matmul", "odd", {}, _matmul, floats(7, 5), floats(5, 19))
case("core.matmul", "batched", {}, _matmul, floats(2, 3, 4, 5), floats(2, 3, 5, 2))
case("core.matmul", "dot", {}, _matmul, floats(1, 37), floats(37, 1))
case("core.matmul", "outer", {}, _matmul, floats(7, 1), floats(1, 19))
case("core.matmul", "empty", {}, _matmul, floats(3, 0), floats(0, 2))
case("core.matmul", "int32", {}, _matmul, ints(3, 5, dtype="int32"), ints(5, 7, dtype="int32"))
case("core.matmul", "repeated", lambda x: x @ x, lambda x: _matmul(x, x), floats(3, 3))


def _taps(sizes, counts, window, stride, dilation, low):
    """Each window, each tap of it, and the place inside `sizes` that the tap touches."""
    for which, tap in itertools.product(np.ndindex(*counts), np.ndindex(*window)):
        place = np.multiply(which, stride) + np.multiply(tap, dilation) - low
        if (place >= 0).all() and (place < sizes).all():
            yield which, tap, tuple(place)


def _convolution_cases(label, image, kernel, result, **geometry):
    """The three ops that each give one of an image, a filter and a result from the other two."""
    shapes = {"x": image, "w": kernel, "y": result}

    def summed(wanted, **given):
        arrays = given | {wanted: np.zeros(shapes[wanted], next(iter(given.values())).dtype)}
        steps = [geometry[name] for name in ("stride", "dilation", "low")]
        taps = list(_taps(image[2:], result[2:], kernel[2:], *steps))
        for n, out, channel in np.ndindex(image[0], *kernel[:2]):
            source = out // (kernel[0] // geometry["groups"]) * kernel[1] + channel
            for which, tap, place in taps:
                at = {"x": (n, source, *place), "w": (out, channel, *tap), "y": (n, out, *which)}
                arrays[wanted][at[wanted]] += math.prod(given[name][at[name]] for name in given)
        return arrays[wanted]

    def input_grad(y, w):
        return apply("core.conv_input_grad", y, w, shape=(y.size(0), *image[1:]), **geometry)

    x, w, y = floats(*image), floats(*kernel), floats(*result)
    case("core.conv", label, geometry, lambda x, w: summed("y", x=x, w=w), x, w, fixed=(1,))
    case(
        "core.conv_input_grad",
        label,
        input_grad,
        lambda y, w: summed("x", y=y, w=w),
        y,
        w,
        fixed=(1,),
    )
    attrs = geometry | {"shape": kernel}
    case("core.conv_filter_grad", label, attrs, lambda x, y: summed("w", x=x, y=y), x, y)


for label, image, kernel, result, stride, low, high, dilation, groups in [
    ("1d", (2, 3, 12), (5, 3, 3), (2, 5, 4), (3,), (2,), (1,), (2,), 1),
    ("same", (2, 3, 5, 6), (7, 3, 3, 3), (2, 7, 5, 6), (1, 1), (1, 1), (1, 1), (1, 1), 1),
    ("strided", (2, 2, 8, 7), (3, 2, 3, 2), (2, 3, 4, 3), (2, 3), (1, 0), (0, 2), (1, 1), 1),
    ("grouped", (2, 4, 6, 5), (6, 2, 2, 3), (2, 6, 4, 2), (1, 2), (0, 1), (0, 0), (2, 1), 2),
    ("depthwise", (1, 3, 5, 5), (3, 1, 3, 3), (1, 3, 3, 3), (1, 1), (0, 0), (0, 0), (1, 1), 3),
    ("1x1", (3, 5, 4, 3), (2, 5, 1, 1), (3, 2, 2, 2), (2, 2), (0, 0), (0, 0), (1, 1), 1),
    ("3d", (2, 2, 3, 4, 5), (3, 2, 2, 2, 2), (2, 3, 3, 2, 3),
     (1, 2, 1), (1, 0, 0), (0, 0, 0), (1, 1, 2), 1),
]:  # fmt: skip
    geometry = {"stride": stride, "low": low, "high": high, "dilation": dilation, "groups": groups}
    _convolution_cases(label, image, kernel, result, **geometry)


def _window_cases(label, sizes, counts, window, stride, dilation):
    taps = list(_taps(sizes, counts, window, stride, dilation, 0))
    steps = {"stride": stride, "dilation": dilation}

    def windows(x):
        picked = np.array([[row[place] for _, _, place in taps] for row in x])
        return picked.reshape(len(x), *counts, *window)

    def overlapped(x):
        result = np.zeros((len(x), *sizes), x.dtype)
        for which, tap, place in taps:
            result[:, *place] += x[:, *which, *tap]
        return result

    case("core.windows", label, steps | {"window": window}, windows, floats(3, *sizes))
    attrs = steps | {"shape": (3, *sizes)}
    case("core.overlap_add", label, attrs, overlapped, floats(3, *counts, *window), fixed=(0,))


_window_cases("overlapping", (19,), (8,), (3,), (2,), (2,))
_window_cases("gaps", (7, 6), (2, 5), (2, 2), (3, 1), (1, 1))


def _pool_case(label, sizes, counts, **geometry):
    steps = [geometry[name] for name in ("window", "stride", "dilation", "low")]

    def expected(x):
        result = np.full((2, 3, *counts), -np.inf, x.dtype)
        for which, _, place in _taps(sizes, counts, *steps):
            result[..., *which] = np.maximum(result[..., *which], x[..., *place])
        return result

    case("nn.max_pool", label, geometry, expected, floats(2, 3, *sizes))


for label, sizes, counts, window, stride, low, high, dilation in [
    ("1d", (11,), (5,), (3,), (2,), (1,), (1,), (2,)),
    ("2x2", (5, 6), (2, 3), (2, 2), (2, 2), (0, 0), (0, 0), (1, 1)),
    ("overlapping", (5, 4), (3, 4), (3, 2), (2, 1), (1, 0), (1, 1), (1, 1)),
    ("3d", (2, 3, 4), (1, 2, 2), (2, 2, 2), (1, 1, 2), (0, 0, 0), (0, 0, 0), (1, 1, 1)),
]:
    _pool_case(
        label, sizes, counts, window=window, stride=stride, low=low, high=high, dilation=dilation
    )


# Softmax and its relatives.


def _log_softmax(x, axis):
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


for axis in (0, 2):
    attrs, x = {"axis": axis}, floats(3, 2, 19)
    case("nn.softmax", str(axis), attrs, lambda x, a=axis: np.exp(_log_softmax(x, a)), x)
    case("nn.log_softmax", str(axis), attrs, lambda x, a=axis: _log_softmax(x, a), x)


def _cross_entropy(logits, labels):
    chances = _log_softmax(logits, -1)
    return tabulate(labels.shape, lambda *at: -chances[*at, labels[at]], logits.dtype)


case("nn.cross_entropy", "rows", {}, _cross_entropy, floats(7, 10), ints(7, low=0, high=10))
case(
    "nn.cross_entropy",
    "sequences",
    {},
    _cross_entropy,
    floats(2, 3, 19),
    ints(2, 3, low=0, high=19, dtype="int32"),
)


# Dropout and batch normalisation.

for label, upscale, factor in [("upscale", True, 1 / 0.75), ("plain", False, 1)]:
    case(
        "nn.dropout",
        label,
        {"p": 0.25, "upscale": upscale},
        lambda x, noise, factor=factor: x * (noise >= 0.25) * factor,
        floats(5, 19),
        _rng.choice([0.1, 0.6], (5, 19)),
    )


def _batch_norm(x, scale, shift, mean, variance, *, axis, frozen):
    rows = np.moveaxis(x, axis, -1)
    if not frozen:
        flat = rows.reshape(-1, len(scale))
        mean, variance = flat.mean(0), flat.var(0)
    return np.moveaxis((rows - mean) / np.sqrt(variance + 0.125) * scale + shift, -1, axis)


for label, axis, frozen in [("images", 1, False), ("last", 2, False), ("frozen", 1, True)]:
    case(
        "nn.batch_norm",
        label,
        {"axis": axis, "epsilon": 0.125, "use_global_stats": frozen},
        partial(_batch_norm, axis=axis, frozen=frozen),
        floats(4, 3, 3),
        *(floats(3), floats(3), floats(3), positive(3)),
    )

for label, frozen in [("batch", False), ("running", True)]:
    attrs = {"use_global_stats": frozen}
    case("nn.batch_norm_choice", label, attrs, lambda *xs, at=frozen: xs[at], floats(3), floats(3))


# Running sums and sorting.


def _running_sum(x):
    return tabulate(x.shape, lambda *at: x[*at[:-1], : at[-1] + 1].sum(), x.dtype)


case("core.cumsum", "short", {}, _running_sum, floats(3, 7))
case("core.cumsum", "blocks", {}, _running_sum, floats(2, 37))
case(
    "core.cumsum",
    "reverse",
    {"reverse": True},
    lambda x: _running_sum(x[:, ::-1])[:, ::-1],
    floats(2, 37),
)
case("core.cumsum", "integers", {}, _running_sum, ints(300, dtype="int32"))


def _order(x, sign=1):
    def key(number):
        return (sign, 0) if math.isnan(number) else (0, sign * number)

    rows = x.reshape(-1, x.shape[-1]).tolist()
    order = [sorted(range(len(row)), key=lambda at, row=row: key(row[at])) for row in rows]
    return np.reshape(order, x.shape)


_awkward = np.array([[np.nan, 0.0, -np.inf, -0.0, 1.5, -np.nan, np.inf, 0.0, -1.5]] * 2)
case("core.argsort", "awkward", {}, _order, _awkward)
case("core.argsort", "descending", {"descending": True}, partial(_order, sign=-1), _awkward)
case("core.argsort", "long", {}, _order, ints(600, dtype="int32"))


def _ragged(x, offsets):
    rows = x.emitter.call("core.dim", x, axis=0)
    return x.reshape((apply("nn.ragged_rows", rows, offsets), x.size(1))).sum([0])


case("nn.ragged_rows", "", _ragged, lambda x, _: x.sum(0), floats(5, 3), np.array([0, 2, 5]))


def describe(choice):
    """A test's id, which must be the same in every process."""
    return "-".join(map(describe, choice)) if isinstance(choice, tuple) else str(choice)
