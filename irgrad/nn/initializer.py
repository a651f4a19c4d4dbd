"""The first values of parameters."""

import math
from typing import Any

import numpy as np

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import TensorSpec, widened
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice, require_count
from irgrad.frontend.state import initialize
from irgrad.frontend.tensor import Tensor
from irgrad.tensor.creation import full
from irgrad.tensor.diagonals import diagonal
from irgrad.tensor.factorizations import qr
from irgrad.tensor.promotion import constant
from irgrad.tensor.random import randn, truncated_normal, uniform


class Initializer:
    """Adds the ops that compute a parameter's first value to the startup program."""

    def sample(self, spec: TensorSpec) -> Value:
        raise NotImplementedError

    def __call__(self, param: Tensor) -> None:
        """Replaces the first value of a parameter that already exists."""
        initialize(param, self.sample)


class Constant(Initializer):
    """One number throughout."""

    def __init__(self, value: float = 0.0) -> None:
        self.value = value

    def sample(self, spec: TensorSpec) -> Value:
        return full(spec.shape, self.value, spec.dtype)


class Assign(Initializer):
    """A copy of an array or a list."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        self.value = np.array(value)

    def sample(self, spec: TensorSpec) -> Value:
        if self.value.shape != spec.shape and not (
            self.value.ndim < 2 and self.value.size == spec.count
        ):
            raise ShapeError(
                f"a value of shape {list(self.value.shape)} does not fit "
                f"a parameter of shape {list(spec.shape)}"
            )
        return constant(self.value.astype(spec.dtype).reshape(_sizes(spec)))


class Normal(Initializer):
    """Normal numbers."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self.mean, self.std = mean, std

    def sample(self, spec: TensorSpec) -> Value:
        return randn(spec.shape, spec.dtype) * self.std + self.mean


class TruncatedNormal(Initializer):
    """Normal numbers that lie between `a` and `b`."""

    def __init__(
        self,
        mean: float = 0.0,
        std: float = 1.0,
        a: float = -2.0,
        b: float = 2.0,
        name: str | None = None,
    ) -> None:
        if not (std > 0 and a < b):
            raise ValueError(f"needs a positive std and a < b, but gets std={std}, a={a}, b={b}")
        self.mean, self.std, self.a, self.b = mean, std, a, b

    def sample(self, spec: TensorSpec) -> Value:
        low, high = ((bound - self.mean) / self.std for bound in (self.a, self.b))
        return truncated_normal(spec.shape, spec.dtype, low, high) * self.std + self.mean


class Uniform(Initializer):
    """Uniform numbers from `low` to `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        self.low, self.high = low, high

    def sample(self, spec: TensorSpec) -> Value:
        return uniform(spec.shape, spec.dtype, self.low, self.high)


def _sizes(spec: TensorSpec) -> list[int]:
    return [size for size in spec.shape if isinstance(size, int)]


def _fans(spec: TensorSpec) -> tuple[int, int]:
    """Inputs and outputs for each unit. A matrix is `[in, out]`, a filter `[out, in, *window]`."""
    sizes = [max(size, 1) for size in _sizes(spec)] or [1]
    if len(sizes) <= 2:
        return sizes[0], sizes[-1]
    window = math.prod(sizes[2:])
    return sizes[1] * window, sizes[0] * window


class _Scaled(Initializer):
    """Centred numbers whose spread depends on the parameter's shape."""

    is_uniform: bool

    def deviation(self, fan_in: int, fan_out: int) -> float:
        raise NotImplementedError

    def sample(self, spec: TensorSpec) -> Value:
        std = self.deviation(*_fans(spec))
        limit = std * math.sqrt(3)
        return (Uniform(-limit, limit) if self.is_uniform else Normal(0, std)).sample(spec)


class _Xavier(_Scaled):
    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        self.fan_in, self.fan_out, self.gain = fan_in, fan_out, gain

    def deviation(self, fan_in: int, fan_out: int) -> float:
        return self.gain * math.sqrt(2 / ((self.fan_in or fan_in) + (self.fan_out or fan_out)))


class XavierUniform(_Xavier):
    """Uniform numbers of variance `2 * gain**2 / (fan_in + fan_out)`."""

    is_uniform = True


class XavierNormal(_Xavier):
    """Normal numbers of variance `2 * gain**2 / (fan_in + fan_out)`."""

    is_uniform = False


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's spread that makes up for an activation."""
    slope = 0.01 if param is None else param
    linear = ["linear", "sigmoid", "conv1d", "conv2d", "conv3d"]
    gains = dict.fromkeys(linear, 1.0) | {
        "tanh": 5 / 3,
        "relu": math.sqrt(2),
        "leaky_relu": math.sqrt(2 / (1 + slope**2)),
        "selu": 3 / 4,
    }
    require_choice("nonlinearity", nonlinearity, gains)
    return gains[nonlinearity]


class _Kaiming(_Scaled):
    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        require_choice("mode", mode, ("fan_in", "fan_out"))
        self.fan_in, self.mode = fan_in, mode
        self.gain = calculate_gain(nonlinearity, negative_slope)

    def deviation(self, fan_in: int, fan_out: int) -> float:
        return self.gain / math.sqrt(self.fan_in or (fan_in if self.mode == "fan_in" else fan_out))


class KaimingUniform(_Kaiming):
    """Uniform numbers of variance `gain**2 / fan_in`, with the gain of `nonlinearity`."""

    is_uniform = True


class KaimingNormal(_Kaiming):
    """Normal numbers of variance `gain**2 / fan_in`, with the gain of `nonlinearity`."""

    is_uniform = False


class Orthogonal(Initializer):
    """`gain` times a random matrix whose rows, or else columns, are orthonormal.

    The axes after the first count as one.
    """

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self.gain = gain

    def sample(self, spec: TensorSpec) -> Value:
        if spec.rank < 2:
            raise ShapeError(f"needs a parameter of at least two axes, but gets {spec}")
        rows, columns = _sizes(spec)[0], math.prod(_sizes(spec)[1:])
        q, r = qr(randn([max(rows, columns), min(rows, columns)], widened(spec.dtype)))
        q = (diagonal(r) < 0).broadcast_like(q).where(-q, q)  # or it would not be uniform
        return ((q.mT if rows < columns else q) * self.gain).astype(spec.dtype).reshape(spec.shape)


class Dirac(Initializer):
    """A filter that passes on as many channels of each of `groups` as it can, unchanged."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        require_count(groups=groups)
        self.groups = groups

    def sample(self, spec: TensorSpec) -> Value:
        if spec.rank < 3 or (sizes := _sizes(spec))[0] % self.groups:
            raise ShapeError(f"needs a filter with outputs for {self.groups} groups, not {spec}")
        grid = full(sizes, 0, spec.dtype)
        is_one = (grid.positions(0) % (sizes[0] // self.groups)).equal(grid.positions(1))
        for axis, size in enumerate(sizes[2:], 2):
            is_one &= grid.positions(axis).equal(size // 2)
        return is_one.astype(spec.dtype)


class Bilinear(Initializer):
    """Square filters with which a transposed convolution enlarges images by interpolation."""

    def sample(self, spec: TensorSpec) -> Value:
        if spec.rank != 4 or spec.shape[2] != spec.shape[3]:
            raise ShapeError(f"needs a square filter of four axes, but gets {spec}")
        size = _sizes(spec)[3]
        tent = 1 - abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2)
        return constant(np.outer(tent, tent).astype(spec.dtype)).broadcast(spec.shape)


_global_initializers: dict[bool, Initializer | None] = {}


def set_global_initializer(
    weight_init: Initializer | None, bias_init: Initializer | None = None
) -> None:
    """Replaces each layer's own default from now on, but not a `ParamAttr`. None restores it."""
    for given in (weight_init, bias_init):
        if not isinstance(given, Initializer | None):
            raise TypeError(f"expected an Initializer or None, but got {type(given).__name__}")
    _global_initializers.update({False: weight_init, True: bias_init})


def default_for(spec: TensorSpec, is_bias: bool, own: Initializer | None = None) -> Initializer:
    """What a parameter with no initializer in its `ParamAttr` gets. `own` is its layer's choice."""
    usual = XavierUniform() if spec.is_float and not is_bias else Constant(0)
    return _global_initializers.get(is_bias) or own or usual
