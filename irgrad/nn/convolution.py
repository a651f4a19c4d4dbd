"""The convolution layers."""

import math
from typing import Any

from irgrad.frontend.arguments import require_choice
from irgrad.frontend.places import to_place
from irgrad.frontend.recording import operation
from irgrad.frontend.tensor import Tensor
from irgrad.nn import functional as F
from irgrad.nn.functional.convolution import convolve
from irgrad.nn.functional.geometry import FORMATS, per_axis
from irgrad.nn.functional.padding import COPYING_MODES
from irgrad.nn.initializer import Normal
from irgrad.nn.layer import Layer, titled

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]


def _option(name: str, is_per_axis: bool = False) -> property:
    """An option under Paddle's private name, which scripts read and even change."""

    def read(layer: Any) -> Any:
        option = layer._options[name]
        return list(per_axis(name, option, layer._dimensions)) if is_per_axis else option

    def write(layer: Any, option: Any) -> None:
        layer._options = layer._options | {name: option}

    return property(read, write)


class _Convolution(Layer):
    weight: Any
    bias: Any
    _stride, _dilation = _option("stride", True), _option("dilation", True)
    _padding, _groups = _option("padding"), _option("groups")

    def _configure(self, dimensions: int, inputs: int, outputs: int, **options: Any) -> None:
        require_choice("data_format", options["data_format"], FORMATS[dimensions])
        if (groups := options["groups"]) < 1 or inputs % groups or outputs % groups:
            raise ValueError(f"{groups} groups do not divide {inputs} and {outputs} channels")
        self._options, self._dimensions = options, dimensions
        self._in_channels, self._out_channels = inputs, outputs

    def extra_repr(self) -> str:
        options = {"weight": self.weight.shape, **self._options}
        return ", ".join(f"{name}={option!r}" for name, option in options.items())


def _convolution_class(dimensions: int) -> Any:
    function = operation(convolve, f"conv{dimensions}d")

    class Convolution(_Convolution):
        def __init__(
            self,
            in_channels: int,
            out_channels: int,
            kernel_size: Any,
            stride: Any = 1,
            padding: Any = 0,
            dilation: Any = 1,
            groups: int = 1,
            *,
            bias: bool = True,
            padding_mode: str = "zeros",
            device: Any = None,
            dtype: Any = None,
            weight_attr: Any = None,
            bias_attr: Any = None,
            data_format: str = FORMATS[dimensions][0],
        ) -> None:
            super().__init__(dtype=dtype)
            to_place(device)
            require_choice("padding_mode", padding_mode, ("zeros", *COPYING_MODES))
            self._configure(
                dimensions,
                in_channels,
                out_channels,
                stride=stride,
                padding=padding,
                dilation=dilation,
                groups=groups,
                data_format=data_format,
                padding_mode=padding_mode,
            )
            self._kernel_size = window = list(per_axis("kernel_size", kernel_size, dimensions))
            self.weight = self.create_parameter(
                [out_channels, in_channels // groups, *window],
                weight_attr,
                default_initializer=Normal(0, math.sqrt(2 / (in_channels * math.prod(window)))),
            )
            self.bias = self.create_parameter([out_channels], bias and bias_attr, is_bias=True)

        def forward(self, x: Tensor) -> Tensor:
            return function(x, self.weight, self.bias, dimensions=dimensions, **self._options)

    summary = f"`functional.conv{dimensions}d` with its own weight and bias."
    return titled(Convolution, f"Conv{dimensions}D", summary)


def _transposed_class(dimensions: int) -> Any:
    function = getattr(F, f"conv{dimensions}d_transpose")

    class Transposed(_Convolution):
        def __init__(
            self,
            in_channels: int,
            out_channels: int,
            kernel_size: Any,
            stride: Any = 1,
            padding: Any = 0,
            output_padding: Any = 0,
            dilation: Any = 1,
            groups: int = 1,
            weight_attr: Any = None,
            bias_attr: Any = None,
            data_format: str = FORMATS[dimensions][0],
            *,
            dtype: Any = None,
        ) -> None:
            super().__init__(dtype=dtype)
            self._configure(
                dimensions,
                in_channels,
                out_channels,
                stride=stride,
                padding=padding,
                output_padding=output_padding,
                dilation=dilation,
                groups=groups,
                data_format=data_format,
            )
            self._kernel_size = window = list(per_axis("kernel_size", kernel_size, dimensions))
            self.weight = self.create_parameter(
                [in_channels, out_channels // groups, *window], weight_attr
            )
            self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

        def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
            size = {} if output_size is None else {"output_size": output_size, "output_padding": 0}
            return function(x, self.weight, self.bias, **self._options | size)

    summary = f"`functional.{function.__name__}` with its own weight and bias."
    return titled(Transposed, f"Conv{dimensions}DTranspose", summary)


Conv1D, Conv2D, Conv3D = map(_convolution_class, (1, 2, 3))
Conv2DTranspose, Conv3DTranspose = map(_transposed_class, (2, 3))


class Conv1DTranspose(_transposed_class(1)):  # type: ignore[misc]
    """`functional.conv1d_transpose` with its own weight and bias. `groups` precedes `dilation`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        geometry = kernel_size, stride, padding, output_padding, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, weight_attr, bias_attr, data_format)
