"""The state of a random function that is being written, and the making of its inputs."""

import math
import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from irgrad.dialects.specs import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT64, kind_of
from irgrad.dialects.value import Value

FLOATS = [FLOAT32, FLOAT64, FLOAT16, BFLOAT16]
INTEGERS = list(map(np.dtype, ["uint8", "int8", "int16", "int32", "int64"]))
SMALL_SIZES = [0, *[1, 2, 3, 4, 5] * 4, *[6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 65] * 2]
LARGE_SIZES = [1, 2, 3, 7, 16, 19, 48, 64, 67, 100, 128, 129, 257, 400, 1025, 4099, 40001]
UNKNOWN_SIZE = 24
"""What a size counts as if it is worked out at run time."""


@dataclass(frozen=True)
class Style:
    """What a program is limited to."""

    floats: np.dtype
    is_large: bool
    is_smooth: bool
    """All floats are float64 and no gradient is stopped, so finite differences hold."""
    is_batched: bool
    """It will be vectorized, so it takes no size from data."""
    has_specials: bool
    has_bad_indices: bool
    open_share: float
    parameter_share: float
    writes_parameters: bool

    @property
    def most_elements(self):
        return 100_000 if self.is_large else 2000


@dataclass(frozen=True)
class Input:
    """Each size, and the `limit` of an index, has one value for each call of the program."""

    shape: list[tuple[int, int]]
    dtype: np.dtype
    limit: tuple[int, int] | None = None

    def make(self, rng, call, style):
        shape = [size[call] for size in self.shape]
        if self.limit:
            array = rng.integers(max(self.limit[call], 1), size=shape).astype(self.dtype)
            bad = [-1, self.limit[call], 2**40] if style.has_bad_indices else []
            return _sprinkled(rng, array, bad)
        if kind_of(self.dtype) == "b":
            return np.asarray(rng.random(shape) < 0.5)
        if kind_of(self.dtype) != "f":
            limits, reach = np.iinfo(self.dtype), rng.choice([4, 100, 2**62])
            array = rng.integers(-reach, reach, shape).astype(self.dtype)
            return _sprinkled(rng, array, [limits.min, limits.max, 0, -1])
        array = np.asarray(rng.normal(size=shape), self.dtype)
        if not style.has_specials or rng.random() < 0.3:
            return array
        limits = ml_dtypes.finfo(self.dtype)
        specials = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, 90, -100, 1e4]
        specials += map(float, (limits.max, limits.tiny, limits.smallest_subnormal))
        array = np.asarray(array.round()) if rng.random() < 0.3 else array  # for ties
        return _sprinkled(rng, array, rng.choice(specials, 3))


def _sprinkled(rng, array, numbers):
    array = np.asarray(array)
    if array.size and len(numbers):
        places = rng.integers(array.size, size=rng.integers(5))
        array.flat[places] = rng.choice(numbers, len(places)).astype(array.dtype)
    return array


class Writer(random.Random):
    """Steps take values from it, and ask it for new inputs that fit them."""

    def __init__(self, seed, style, function):
        super().__init__(seed)
        self.style, self.function, self.builder = style, function, function._builder
        self.values, self.arguments, self.data, self.parameters = [], [], [], {}
        self.opened = {}
        """The two values of each open size of an input, by the SSA value that holds it."""

    def chance(self, share):
        return self.random() < share

    def some(self, items, share=0.4):
        return tuple(item for item in items if self.chance(share))

    def op(self, name, /, *operands, **attrs):
        return self.builder.call(name, *operands, **attrs)

    def dtype(self, kinds="fiub"):
        floats = [self.style.floats] * 20 + ([] if self.style.is_smooth else FLOATS)
        return self.choice([x for x in (*floats, *INTEGERS, np.dtype(bool)) if kind_of(x) in kinds])

    def size(self, most=math.inf):
        sizes = LARGE_SIZES if self.style.is_large else SMALL_SIZES
        return self.choice([size for size in sizes if size <= max(most, 1)])

    def shape(self, rank):
        """Its open sizes are pairs."""
        shape = []
        for _ in range(rank):
            most = self.style.most_elements / 2 / max(self.count(shape), 1)
            is_open = self.chance(self.style.open_share)
            shape.append((self.size(most), self.size(most)) if is_open else self.size(most))
        return self.sample(shape, rank)

    def pair(self, size):
        """The size in each call, or None if only a run can tell."""
        if isinstance(size, Value):
            return self.opened.get(size.ref)
        return size if isinstance(size, tuple) else (size, size)

    def count(self, sizes):
        return math.prod(max(self.pair(size) or [UNKNOWN_SIZE]) for size in sizes)

    def input(self, sizes, dtype, limit=None):
        """A new argument, data op or parameter. It is broadcast along sizes that it cannot take."""
        own = [size if self.pair(size) else 1 for size in sizes]
        shape = [size if isinstance(size, int) else None for size in own]
        made = Input(list(map(self.pair, own)), dtype, limit)
        with self.builder.outside():
            if None not in shape and self.chance(self.style.parameter_share):
                self.parameters[name := f"p{len(self.parameters)}"] = made
                x = self.function.parameter(name, shape, dtype)
            elif self.chance(0.1):
                self.data.append(made)
                x = self.function.op(
                    "core.data", name=f"d{len(self.data)}", shape=shape, dtype=dtype
                )
            else:
                self.arguments.append(made)
                x = self.function.argument(shape, dtype)
            self.opened |= {
                size.ref: pair
                for size, pair in zip(x.sizes, made.shape, strict=True)
                if isinstance(size, Value)
            }
        if all(map(self.pair, sizes)):
            return x
        return x.broadcast(b if self.pair(a) else a for a, b in zip(sizes, x.sizes, strict=True))

    def indices(self, sizes, limit):
        """Numbers below `limit`, from an input or worked out."""
        if (pair := self.pair(limit)) and self.chance(0.7):
            fitting = [dtype for dtype in INTEGERS if np.iinfo(dtype).max >= max(pair)]
            return self.input(sizes, self.choice(fitting), pair)
        raw = self.partner(sizes, INT64)
        return raw % (limit.broadcast_like(raw) if isinstance(limit, Value) else limit)

    def partner(self, sizes, dtype):
        """A value with these sizes: an earlier one, a constant, or a new input."""
        if self.chance(0.6) and (found := [y for y in self.values if self._fits(y, sizes)]):
            return self.converted(self.choice(found[-4:]), dtype).broadcast(sizes)
        if self.chance(0.15):
            return self.builder.full(sizes, self.number(dtype), dtype)
        own = sizes
        if self.chance(0.3):
            own = [1 if self.chance(0.4) else size for size in sizes[self.randint(0, len(sizes)) :]]
        return self.input(own, dtype).broadcast(sizes)

    def like(self, x):
        return self.partner(x.sizes, x.dtype)

    def _fits(self, y, sizes):
        def key(size):
            return (isinstance(size, int), self.pair(size) or size.ref)

        pairs = zip(y.sizes[::-1], sizes[::-1], strict=False)
        return y.rank <= len(sizes) and all(a == 1 or key(a) == key(b) for a, b in pairs)

    def number(self, dtype):
        if kind_of(dtype) != "f":
            return self.choice([0, 1, 1, 2, 3, 7, 127, -1][: {"b": 2, "u": 7}.get(kind_of(dtype))])
        specials = [-0.0, math.inf, -math.inf, math.nan] * self.style.has_specials
        return self.choice([0, 1, 1, -1, 2, 3, 0.5, -0.5, 0.3, 1.7, *specials])

    def converted(self, x, dtype):
        if kind_of(dtype) == "b" and x.spec.is_float:
            return x > 0.25
        if x.spec.is_float and kind_of(dtype) in "iu" and self.chance(0.9):
            x = abs(x).minimum(15) * 8  # a float that the type cannot hold gives any value
        elif kind_of(x.dtype) in "iu" and kind_of(dtype) == "f" and self.chance(0.9):
            x = x % 5
        return x.astype(dtype)

    def pick(self, kinds="fiub", rank=0):
        """A recent value of one of those kinds, with at least that rank."""
        fitting = [x for x in self.values if x.rank >= rank]
        if not fitting:
            return self.input(self.shape(rank + self.randint(0, 1)), self.dtype(kinds))
        x = self.choice(fitting[-2:] if self.chance(0.75) else fitting)
        return x if kind_of(x.dtype) in kinds else self.converted(x, self.dtype(kinds))
