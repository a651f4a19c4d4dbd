"""The initializers as functions that fill a tensor in place, under PyTorch's names."""

import numpy as np

from irgrad.frontend.tensor import Tensor
from irgrad.nn import initializer

calculate_gain = initializer.calculate_gain


def constant_(tensor: Tensor, val: float) -> None:
    """Fills it with one number."""
    initializer.Constant(val)(tensor)


def zeros_(tensor: Tensor) -> None:
    """Fills it with zeros."""
    constant_(tensor, 0)


def ones_(tensor: Tensor) -> None:
    """Fills it with ones."""
    constant_(tensor, 1)


def eye_(tensor: Tensor) -> None:
    """Gives a matrix ones on its diagonal, and zeros elsewhere."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs a matrix, but gets {tensor.spec}")
    rows, columns = tensor.shape
    initializer.Assign(np.eye(rows, columns))(tensor)


def dirac_(tensor: Tensor, groups: int = 1) -> None:
    """As `initializer.Dirac`."""
    initializer.Dirac(groups)(tensor)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> None:
    """Fills it with normal numbers."""
    initializer.Normal(mean, std)(tensor)


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> None:
    """Fills it with normal numbers that lie between `a` and `b`."""
    initializer.TruncatedNormal(mean, std, a, b)(tensor)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> None:
    """Fills it with uniform numbers from `a` to `b`."""
    initializer.Uniform(a, b)(tensor)


def orthogonal_(tensor: Tensor, gain: float = 1) -> None:
    """As `initializer.Orthogonal`."""
    initializer.Orthogonal(gain)(tensor)


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """As `initializer.XavierNormal`."""
    initializer.XavierNormal(fan_in, fan_out, gain)(tensor)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """As `initializer.XavierUniform`."""
    initializer.XavierUniform(fan_in, fan_out, gain)(tensor)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """As `initializer.KaimingNormal`, with `a` for the negative slope."""
    initializer.KaimingNormal(None, a, nonlinearity, mode)(tensor)


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """As `initializer.KaimingUniform`, with `a` for the negative slope."""
    initializer.KaimingUniform(None, a, nonlinearity, mode)(tensor)
