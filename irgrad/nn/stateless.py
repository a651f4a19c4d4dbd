"""The layers that only call a function with fixed options."""

import inspect
from collections.abc import Callable
from typing import Any

from irgrad.nn import functional as F
from irgrad.nn.layer import Layer, titled
from irgrad.tensor.manipulation import flatten

__all__ = [
    "ELU",
    "GELU",
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CosineSimilarity",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2D",
    "Dropout3D",
    "Flatten",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "Identity",
    "L1Loss",
    "LeakyReLU",
    "LocalResponseNorm",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "Mish",
    "NLLLoss",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "SmoothL1Loss",
    "Softmax",
    "Softplus",
    "Softsign",
    "Swish",
    "Tanh",
]


def _layer_class(
    name: str,
    function: Callable[..., Any],
    inputs: int = 1,
    omit: tuple[str, ...] = (),
    **defaults: Any,
) -> Any:
    """A layer whose options are the arguments of `function` after its `inputs`, less `omit`.

    An argument `training` gets the layer's own mode.
    """
    parameters = inspect.signature(function).parameters
    options = inspect.Signature(
        [
            each.replace(default=defaults.get(each.name, each.default))
            for each in list(parameters.values())[inputs:]
            if each.name not in (*omit, "training")
        ]
    )
    passed = [key for key in parameters if key in options.parameters or key == "training"]

    class FunctionLayer(Layer):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__()
            given = options.bind(*args, **kwargs)
            given.apply_defaults()
            vars(self).update(given.arguments)

        def forward(self, *args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs, **{key: vars(self)[key] for key in passed})

        def extra_repr(self) -> str:
            return ", ".join(
                f"{key}={vars(self)[key]!r}" for key in options.parameters if key != "name"
            )

    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    FunctionLayer.__init__.__signature__ = options.replace(  # type: ignore[attr-defined]
        parameters=[receiver, *options.parameters.values()]
    )
    return titled(FunctionLayer, name, f"`{function.__name__}` as a layer.")


class Identity(Layer):
    """Gives its input back. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Dropout(Layer):
    """`functional.dropout`, which acts while the layer is in training."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Any = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p, self.inplace, self.axis, self.mode, self.name = p, inplace, axis, mode, name

    def forward(self, input: Any) -> Any:
        options = self.p, self.axis, self.training, self.inplace, self.mode
        return F.dropout(input, *options, name=self.name)

    def extra_repr(self) -> str:
        return f"p={self.p}, axis={self.axis}, mode={self.mode!r}"


Flatten = _layer_class("Flatten", flatten, start_axis=1)

CosineSimilarity = _layer_class("CosineSimilarity", F.cosine_similarity, 2)
LocalResponseNorm = _layer_class("LocalResponseNorm", F.local_response_norm)
Dropout2D = _layer_class("Dropout2D", F.dropout2d)
Dropout3D = _layer_class("Dropout3D", F.dropout3d)

ELU = _layer_class("ELU", F.elu)
GELU = _layer_class("GELU", F.gelu)
Hardsigmoid = _layer_class("Hardsigmoid", F.hardsigmoid, omit=("slope", "offset"))
Hardswish = _layer_class("Hardswish", F.hardswish)
Hardtanh = _layer_class("Hardtanh", F.hardtanh)
LeakyReLU = _layer_class("LeakyReLU", F.leaky_relu)
LogSigmoid = _layer_class("LogSigmoid", F.log_sigmoid)
LogSoftmax = _layer_class("LogSoftmax", F.log_softmax, omit=("dtype",))
Mish = _layer_class("Mish", F.mish)
ReLU = _layer_class("ReLU", F.relu)
ReLU6 = _layer_class("ReLU6", F.relu6)
Sigmoid = _layer_class("Sigmoid", F.sigmoid)
Silu = _layer_class("Silu", F.silu)
Softmax = _layer_class("Softmax", F.softmax, omit=("dtype",))
Softplus = _layer_class("Softplus", F.softplus)
Softsign = _layer_class("Softsign", F.softsign)
Swish = _layer_class("Swish", F.swish)
Tanh = _layer_class("Tanh", F.tanh)

AdaptiveAvgPool1D = _layer_class("AdaptiveAvgPool1D", F.adaptive_avg_pool1d)
AdaptiveAvgPool2D = _layer_class("AdaptiveAvgPool2D", F.adaptive_avg_pool2d)
AdaptiveAvgPool3D = _layer_class("AdaptiveAvgPool3D", F.adaptive_avg_pool3d)
AdaptiveMaxPool1D = _layer_class("AdaptiveMaxPool1D", F.adaptive_max_pool1d)
AdaptiveMaxPool2D = _layer_class("AdaptiveMaxPool2D", F.adaptive_max_pool2d)
AdaptiveMaxPool3D = _layer_class("AdaptiveMaxPool3D", F.adaptive_max_pool3d)
AvgPool1D = _layer_class("AvgPool1D", F.avg_pool1d)
AvgPool2D = _layer_class("AvgPool2D", F.avg_pool2d)
AvgPool3D = _layer_class("AvgPool3D", F.avg_pool3d)
MaxPool1D = _layer_class("MaxPool1D", F.max_pool1d)
MaxPool2D = _layer_class("MaxPool2D", F.max_pool2d)
MaxPool3D = _layer_class("MaxPool3D", F.max_pool3d)

BCELoss = _layer_class("BCELoss", F.binary_cross_entropy, 2)
BCEWithLogitsLoss = _layer_class("BCEWithLogitsLoss", F.binary_cross_entropy_with_logits, 2)
CrossEntropyLoss = _layer_class("CrossEntropyLoss", F.cross_entropy, 2)
L1Loss = _layer_class("L1Loss", F.l1_loss, 2)
MSELoss = _layer_class("MSELoss", F.mse_loss, 2)
NLLLoss = _layer_class("NLLLoss", F.nll_loss, 2)
SmoothL1Loss = _layer_class("SmoothL1Loss", F.smooth_l1_loss, 2)
