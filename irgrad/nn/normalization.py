"""The layers that normalise."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from irgrad.dialects.errors import ShapeError
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.places import to_place
from irgrad.frontend.tensor import Tensor
from irgrad.nn import functional as F
from irgrad.nn.functional.activations import activation_named
from irgrad.nn.functional.geometry import FORMATS
from irgrad.nn.functional.weight_norms import over_singular_value, power_iteration
from irgrad.nn.initializer import Constant, Normal
from irgrad.nn.layer import Layer, titled
from irgrad.nn.parameters import ParamAttr

__all__ = [
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "RMSNorm",
    "SpectralNorm",
]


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


class RMSNorm(Layer):
    """`functional.rms_norm` with its own weight."""

    def __init__(
        self,
        normalized_shape: Any,
        epsilon: float = 1e-5,
        *,
        dtype: Any = None,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype)
        self._normalized_shape, self._epsilon, self.name = as_list(normalized_shape), epsilon, name
        self.weight = self.create_parameter(
            self._normalized_shape, weight_attr, default_initializer=Constant(1)
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self._normalized_shape, self.weight, self._epsilon, name=self.name)


class SpectralNorm(Layer):
    """Divides a weight by its largest singular value, as `power_iters` steps estimate that.

    Each call starts from the same vectors. `nn.utils.spectral_norm` keeps refining its own.
    """

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        rows, attr = weight_shape[dim], ParamAttr(initializer=Normal(), trainable=False)
        self.weight_u = self.create_parameter([rows], attr)
        self.weight_v = self.create_parameter([math.prod(weight_shape) // rows], attr)
        self._dim, self._power_iters, self._eps = dim, power_iters, eps

    def forward(self, x: Tensor) -> Tensor:
        options = self._dim, self._power_iters, self._eps
        u, v = power_iteration(x, self.weight_u, self.weight_v, *options)
        return over_singular_value(x, u, v, self._dim)


class GroupNorm(Layer):
    """`functional.group_norm` with its own weight and bias."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        *,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype)
        to_place(device)
        self._num_groups, self._epsilon = num_groups, epsilon
        self._data_format, self.name = data_format, name
        self.weight = self.create_parameter(
            [num_channels], affine and weight_attr, default_initializer=Constant(1)
        )
        self.bias = self.create_parameter([num_channels], affine and bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        options = self._num_groups, self._epsilon, self.weight, self.bias, self._data_format
        return F.group_norm(input, *options, name=self.name)


def _require_rank(layer: Layer, input: Tensor, ranks: Sequence[int]) -> None:
    if isinstance(input, Tensor) and input.ndim not in ranks:
        choices = " or ".join(map(str, ranks))
        raise ShapeError(f"{type(layer).__name__} needs {choices} axes, but gets {input.spec}")


def _instance_norm_class(dimensions: int) -> Any:
    class InstanceNorm(Layer):
        def __init__(
            self,
            num_features: int,
            epsilon: float = 1e-5,
            momentum: float = 0.9,
            weight_attr: Any = None,
            bias_attr: Any = None,
            data_format: str = FORMATS[dimensions][0],
            name: str | None = None,
        ) -> None:
            super().__init__()
            require_choice("data_format", data_format, FORMATS[dimensions])
            self._options = {
                "momentum": momentum,
                "eps": epsilon,
                "data_format": data_format,
                "name": name,
            }
            self.scale = self.create_parameter(
                [num_features], weight_attr, default_initializer=Constant(1)
            )
            self.bias = self.create_parameter([num_features], bias_attr, is_bias=True)

        def forward(self, input: Tensor) -> Tensor:
            _require_rank(self, input, [dimensions + 2])
            return F.instance_norm(input, weight=self.scale, bias=self.bias, **self._options)

    summary = "`functional.instance_norm` with its own scale and bias."
    return titled(InstanceNorm, f"InstanceNorm{dimensions}D", summary)


InstanceNorm1D, InstanceNorm2D, InstanceNorm3D = map(_instance_norm_class, (1, 2, 3))


class _BatchNorm(Layer):
    """`functional.batch_norm` with its own weight, bias and running statistics."""

    formats: ClassVar[tuple[str, ...]]
    ranks: ClassVar[tuple[int, ...]]

    def _create_state(
        self, channels: int, weight_attr: Any, bias_attr: Any, names: Sequence[str | None]
    ) -> None:
        shape = [channels]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=Constant(1))
        self.bias = self.create_parameter(shape, bias_attr, is_bias=True)
        self._mean, self._variance = (
            self.create_parameter(shape, ParamAttr(name, Constant(first), trainable=False))
            for name, first in zip(names, (0, 1), strict=True)
        )

    def _configure(
        self, momentum: float, epsilon: float, data_format: str, use_global_stats: bool | None
    ) -> None:
        require_choice("data_format", data_format, self.formats)
        self._momentum, self._epsilon, self._data_format = momentum, epsilon, data_format
        self._use_global_stats = use_global_stats

    def forward(self, input: Tensor) -> Tensor:
        _require_rank(self, input, self.ranks)
        state = self._mean, self._variance, self.weight, self.bias
        options = self._momentum, self._epsilon, self._data_format, self._use_global_stats
        return F.batch_norm(input, *state, self.training, *options)

    def extra_repr(self) -> str:
        return f"{self._mean.shape[0]}, momentum={self._momentum}, epsilon={self._epsilon}"


def _batch_norm_class(title: str, data_formats: tuple[str, ...], what: str) -> Any:
    """The layer for some data formats, of which the first is the default."""

    class FormattedBatchNorm(_BatchNorm):
        formats, ranks = data_formats, tuple(sorted(set(map(len, data_formats))))

        def __init__(
            self,
            num_features: int,
            momentum: float = 0.9,
            epsilon: float = 1e-5,
            weight_attr: Any = None,
            bias_attr: Any = None,
            data_format: str = data_formats[0],
            use_global_stats: bool | None = None,
            name: str | None = None,
        ) -> None:
            super().__init__(name)
            self._configure(momentum, epsilon, data_format, use_global_stats)
            self._create_state(num_features, weight_attr, bias_attr, (None, None))

    summary = f"`functional.batch_norm` of {what}, with its own state."
    return titled(FormattedBatchNorm, title, summary)


BatchNorm1D = _batch_norm_class("BatchNorm1D", ("NCL", "NC", "NLC"), "vectors or sequences")
BatchNorm2D = _batch_norm_class("BatchNorm2D", ("NCHW", "NHWC"), "images")
BatchNorm3D = _batch_norm_class("BatchNorm3D", ("NCDHW", "NDHWC"), "volumes")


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
        super().__init__(dtype=dtype)
        self._activate = activation_named(act)
        is_frozen = use_global_stats or (False if trainable_statistics else is_test or None)
        self._configure(momentum, epsilon, data_layout, is_frozen)
        names = moving_mean_name, moving_variance_name
        self._create_state(num_channels, param_attr, bias_attr, names)
        for statistic in (self._mean, self._variance):
            statistic.do_model_average = do_model_average_for_mean_and_var

    def forward(self, input: Tensor) -> Tensor:
        return self._activate(super().forward(input))
