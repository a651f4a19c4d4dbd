"""The layers that normalise."""

import math
from typing import Any, ClassVar

from irgrad.dialects.errors import ShapeError
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.places import to_place
from irgrad.frontend.tensor import Tensor
from irgrad.nn import functional as F
from irgrad.nn.functional.activations import activation_named
from irgrad.nn.initializer import Constant
from irgrad.nn.layer import Layer
from irgrad.nn.parameters import ParamAttr

__all__ = ["BatchNorm", "BatchNorm1D", "BatchNorm2D", "BatchNorm3D", "LayerNorm"]


class LayerNorm(Layer):
    """`functional.layer_norm` with its own weight and bias, which are flat vectors."""

    def __init__(
        self,
        normalized_shape: Any,
        epsilon: float = 1e-5,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype)
        to_place(device)
        self._normalized_shape, self._epsilon, self.name = as_list(normalized_shape), epsilon, name
        shape = [math.prod(self._normalized_shape)]
        self.weight = self.create_parameter(
            shape, elementwise_affine and weight_attr, default_initializer=Constant(1)
        )
        self.bias = self.create_parameter(
            shape, elementwise_affine and bias and bias_attr, is_bias=True
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(
            input, self._normalized_shape, self.weight, self.bias, self._epsilon, name=self.name
        )

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class _BatchNorm(Layer):
    """`functional.batch_norm` with its own weight, bias and running statistics."""

    formats: ClassVar[tuple[str, ...]]
    """The data formats that it takes, the default first."""
    ranks: ClassVar[tuple[int, ...]]
    _statistic_names: tuple[str | None, str | None] = (None, None)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str | None = None,
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=getattr(self, "_dtype", None))
        data_format, shape = data_format or self.formats[0], [num_features]
        require_choice("data_format", data_format, self.formats)
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=Constant(1))
        self.bias = self.create_parameter(shape, bias_attr, is_bias=True)
        self._mean, self._variance = (
            self.create_parameter(shape, ParamAttr(given, Constant(first), trainable=False))
            for given, first in zip(self._statistic_names, (0, 1), strict=True)
        )
        self._momentum, self._epsilon, self._data_format = momentum, epsilon, data_format
        self._use_global_stats, self.name = use_global_stats, name

    def forward(self, input: Tensor) -> Tensor:
        if isinstance(input, Tensor) and input.ndim not in self.ranks:
            ranks = " or ".join(map(str, self.ranks))
            raise ShapeError(f"{type(self).__name__} needs {ranks} axes, but gets {input.spec}")
        state = self._mean, self._variance, self.weight, self.bias
        options = self._momentum, self._epsilon, self._data_format, self._use_global_stats
        return F.batch_norm(input, *state, self.training, *options, self.name)

    def extra_repr(self) -> str:
        return f"{self._mean.shape[0]}, momentum={self._momentum}, epsilon={self._epsilon}"


class BatchNorm1D(_BatchNorm):
    """Batch normalisation of vectors or sequences."""

    formats, ranks = ("NCL", "NC", "NLC"), (2, 3)


class BatchNorm2D(_BatchNorm):
    """Batch normalisation of images."""

    formats, ranks = ("NCHW", "NHWC"), (4,)


class BatchNorm3D(_BatchNorm):
    """Batch normalisation of volumes."""

    formats, ranks = ("NCDHW", "NDHWC"), (5,)


class BatchNorm(_BatchNorm):
    """Batch normalisation at any rank, and then the activation that `act` names.

    `is_test` and `use_global_stats` each make it use the running statistics, and
    `trainable_statistics` makes it use and learn the batch's outside training too.
    """

    formats, ranks = ("NCHW", "NHWC"), (2, 3, 4, 5)

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: Any = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        self._dtype, self._statistic_names = dtype, (moving_mean_name, moving_variance_name)
        self._activate = activation_named(act)
        is_frozen = use_global_stats or (False if trainable_statistics else is_test or None)
        super().__init__(
            num_channels, momentum, epsilon, param_attr, bias_attr, data_layout, is_frozen
        )

    def forward(self, input: Tensor) -> Tensor:
        return self._activate(super().forward(input))
