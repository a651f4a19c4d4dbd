"""Functions that fill a tensor in place, with one number or with random ones."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from irgrad.frontend.tensor import Tensor
from irgrad.tensor import creation, distributions, random
from irgrad.tensor.inspection import finfo, iinfo


def _filler(name: str, make: Callable[..., Tensor], contents: str) -> Callable[..., Tensor]:
    """Such a write does not read the old value, so a parameter may take it outside `no_grad`."""

    @wraps(make)
    def fill(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return creation.assign(make(x, *args, **kwargs), x)

    fill.__name__ = fill.__qualname__ = name
    fill.__doc__ = f"Fills `x` with {contents}, and returns it."
    return fill


def _uniform_like(
    x: Tensor, min: float = -1.0, max: float = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    return random.uniform(x.shape, x.dtype, min, max, seed)


def _normal_like(x: Tensor, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> Tensor:
    return random.randn(x.shape, x.dtype) * std + mean


def _full_like(x: Tensor, value: Any) -> Tensor:
    return creation.full_like(x, value)


def _log_normal_like(
    x: Tensor, mean: float = 1.0, std: float = 2.0, name: str | None = None
) -> Tensor:
    return _normal_like(x, mean, std).exp()


def _bernoulli_like(x: Tensor, p: Any = 0.5, name: str | None = None) -> Tensor:
    return distributions.bernoulli(x, p)


def _integers_like(x: Tensor, from_: int = 0, to: int | None = None) -> Tensor:
    if to is None:  # as many as the dtype holds exactly
        to = int(2 / finfo(x.dtype).eps) if x.spec.is_float else iinfo(x.dtype).max
    return random.randint_like(x, from_, to)


_CONTENTS: dict[str, tuple[Callable[..., Tensor], str]] = {
    "fill_": (_full_like, "one number"),
    "zero_": (creation.zeros_like, "zeros"),
    "uniform_": (_uniform_like, "uniform numbers"),
    "normal_": (_normal_like, "normal numbers"),
    "log_normal_": (_log_normal_like, "the exponentials of normal numbers"),
    "bernoulli_": (_bernoulli_like, "ones, each with the chance `p`, and zeros"),
    "random_": (_integers_like, "whole numbers from `from_` to below `to`"),
    "exponential_": (distributions.exponential, "waiting times at the rate `lam`"),
    "geometric_": (distributions.geometric, "waiting times, of which `probs` are below 1"),
    "cauchy_": (distributions.cauchy, "Cauchy numbers"),
}

FILLERS = {name: _filler(name, *contents) for name, contents in _CONTENTS.items()}
