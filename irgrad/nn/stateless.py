"""The layers that only call a function with fixed options."""

import inspect
from collections.abc import Callable
from typing import Any

from irgrad.nn import functional as F
from irgrad.nn.layer import Layer, titled
from irgrad.tensor.manipulation import flatten
from irgrad.tensor.windows import unflatten

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AlphaDropout",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "ChannelShuffle",
    "CosineEmbeddingLoss",
    "CosineSimilarity",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2D",
    "Dropout3D",
    "FeatureAlphaDropout",
    "Flatten",
    "Fold",
    "FractionalMaxPool2D",
    "FractionalMaxPool3D",
    "GaussianNLLLoss",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "HingeEmbeddingLoss",
    "Identity",
    "KLDivLoss",
    "L1Loss",
    "LPPool1D",
    "LPPool2D",
    "LeakyReLU",
    "LocalResponseNorm",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MarginRankingLoss",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
    "Maxout",
    "Mish",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PairwiseDistance",
    "PixelShuffle",
    "PixelUnshuffle",
    "PoissonNLLLoss",
    "RNNTLoss",
    "RReLU",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "Softmax",
    "Softmax2D",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
    "Unflatten",
    "Unfold",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingNearest2D",
]


def layer_class(
    name: str,
    function: Callable[..., Any],
    inputs: int = 1,
    omit: tuple[str, ...] = (),
    first: tuple[str, ...] = (),
    per_call: str | None = None,
    **defaults: Any,
) -> Any:
    """A layer whose options are the arguments of `function` after its `inputs`, less `omit`.

    Those in `first` come before the others, and `per_call` may also follow the inputs in a call.
    An omitted one takes its value from `defaults`, and `training` gets the layer's own mode.
    """
    parameters = inspect.signature(function).parameters
    options = inspect.Signature(
        [
            parameters[key].replace(default=defaults.get(key, parameters[key].default))
            for key in dict.fromkeys([*first, *list(parameters)[inputs:]])
            if key not in (*omit, "training")
        ]
    )
    fixed = {key: defaults[key] for key in omit if key in defaults}
    passed = [key for key in parameters if key in options.parameters or key == "training"]

    class FunctionLayer(Layer):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__()
            given = options.bind(*args, **kwargs)
            given.apply_defaults()
            vars(self).update(given.arguments)

        def forward(self, *args: Any, **kwargs: Any) -> Any:
            if per_call and len(args) == inputs + 1:
                args, kwargs[per_call] = args[:-1], args[-1]
            own = {key: vars(self)[key] for key in passed if kwargs.get(key) is None}
            return function(*args, **kwargs | own, **fixed)

        def extra_repr(self) -> str:
            return ", ".join(
                f"{key}={vars(self)[key]!r}" for key in options.parameters if key != "name"
            )

    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    FunctionLayer.__init__.__signature__ = options.replace(  # type: ignore[attr-defined]
        parameters=[receiver, *options.parameters.values()]
    )
    settings = "".join(f", with `{key}={value!r}`" for key, value in fixed.items())
    return titled(FunctionLayer, name, f"`{function.__name__}` as a layer{settings}.")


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


Flatten = layer_class("Flatten", flatten, start_axis=1)
Unflatten = layer_class("Unflatten", unflatten)

AlphaDropout = layer_class("AlphaDropout", F.alpha_dropout)
CosineSimilarity = layer_class("CosineSimilarity", F.cosine_similarity, 2)
Dropout2D = layer_class("Dropout2D", F.dropout2d)
Dropout3D = layer_class("Dropout3D", F.dropout3d)
FeatureAlphaDropout = layer_class("FeatureAlphaDropout", F.feature_alpha_dropout)
LocalResponseNorm = layer_class("LocalResponseNorm", F.local_response_norm)
PairwiseDistance = layer_class("PairwiseDistance", F.pairwise_distance, 2)

CELU = layer_class("CELU", F.celu)
ELU = layer_class("ELU", F.elu)
GELU = layer_class("GELU", F.gelu)
GLU = layer_class("GLU", F.glu)
Hardshrink = layer_class("Hardshrink", F.hardshrink)
Hardsigmoid = layer_class("Hardsigmoid", F.hardsigmoid, omit=("slope", "offset"))
Hardswish = layer_class("Hardswish", F.hardswish)
Hardtanh = layer_class("Hardtanh", F.hardtanh)
LeakyReLU = layer_class("LeakyReLU", F.leaky_relu)
LogSigmoid = layer_class("LogSigmoid", F.log_sigmoid)
LogSoftmax = layer_class("LogSoftmax", F.log_softmax, omit=("dtype",))
Maxout = layer_class("Maxout", F.maxout)
Mish = layer_class("Mish", F.mish)
RReLU = layer_class("RReLU", F.rrelu)
ReLU = layer_class("ReLU", F.relu)
ReLU6 = layer_class("ReLU6", F.relu6)
SELU = layer_class("SELU", F.selu)
Sigmoid = layer_class("Sigmoid", F.sigmoid)
Silu = layer_class("Silu", F.silu)
Softmax = layer_class("Softmax", F.softmax, omit=("dtype",))
Softmax2D = layer_class("Softmax2D", F.softmax, omit=("axis", "dtype"), axis=-3)
Softplus = layer_class("Softplus", F.softplus)
Softshrink = layer_class("Softshrink", F.softshrink)
Softsign = layer_class("Softsign", F.softsign)
Swish = layer_class("Swish", F.swish)
Tanh = layer_class("Tanh", F.tanh)
Tanhshrink = layer_class("Tanhshrink", F.tanhshrink)
ThresholdedReLU = layer_class("ThresholdedReLU", F.thresholded_relu)

AdaptiveAvgPool1D = layer_class("AdaptiveAvgPool1D", F.adaptive_avg_pool1d)
AdaptiveAvgPool2D = layer_class("AdaptiveAvgPool2D", F.adaptive_avg_pool2d)
AdaptiveAvgPool3D = layer_class("AdaptiveAvgPool3D", F.adaptive_avg_pool3d)
AdaptiveMaxPool1D = layer_class("AdaptiveMaxPool1D", F.adaptive_max_pool1d)
AdaptiveMaxPool2D = layer_class("AdaptiveMaxPool2D", F.adaptive_max_pool2d)
AdaptiveMaxPool3D = layer_class("AdaptiveMaxPool3D", F.adaptive_max_pool3d)
AvgPool1D = layer_class("AvgPool1D", F.avg_pool1d)
AvgPool2D = layer_class("AvgPool2D", F.avg_pool2d)
AvgPool3D = layer_class("AvgPool3D", F.avg_pool3d)
FractionalMaxPool2D = layer_class("FractionalMaxPool2D", F.fractional_max_pool2d)
FractionalMaxPool3D = layer_class("FractionalMaxPool3D", F.fractional_max_pool3d)
LPPool1D = layer_class("LPPool1D", F.lp_pool1d)
LPPool2D = layer_class("LPPool2D", F.lp_pool2d)
MaxPool1D = layer_class("MaxPool1D", F.max_pool1d)
MaxPool2D = layer_class("MaxPool2D", F.max_pool2d)
MaxPool3D = layer_class("MaxPool3D", F.max_pool3d)
MaxUnPool1D = layer_class("MaxUnPool1D", F.max_unpool1d, 2, per_call="output_size")
MaxUnPool2D = layer_class("MaxUnPool2D", F.max_unpool2d, 2, per_call="output_size")
MaxUnPool3D = layer_class("MaxUnPool3D", F.max_unpool3d, 2, per_call="output_size")

BCELoss = layer_class("BCELoss", F.binary_cross_entropy, 2)
BCEWithLogitsLoss = layer_class("BCEWithLogitsLoss", F.binary_cross_entropy_with_logits, 2)
CTCLoss = layer_class("CTCLoss", F.ctc_loss, 4, ("norm_by_times",), per_call="norm_by_times")
CosineEmbeddingLoss = layer_class("CosineEmbeddingLoss", F.cosine_embedding_loss, 3)
CrossEntropyLoss = layer_class("CrossEntropyLoss", F.cross_entropy, 2)
GaussianNLLLoss = layer_class("GaussianNLLLoss", F.gaussian_nll_loss, 3)
HingeEmbeddingLoss = layer_class("HingeEmbeddingLoss", F.hinge_embedding_loss, 2)
KLDivLoss = layer_class("KLDivLoss", F.kl_div, 2)
L1Loss = layer_class("L1Loss", F.l1_loss, 2)
MSELoss = layer_class("MSELoss", F.mse_loss, 2)
MarginRankingLoss = layer_class("MarginRankingLoss", F.margin_ranking_loss, 3)
MultiLabelMarginLoss = layer_class("MultiLabelMarginLoss", F.multi_label_margin_loss, 2)
MultiLabelSoftMarginLoss = layer_class(
    "MultiLabelSoftMarginLoss", F.multi_label_soft_margin_loss, 2
)
MultiMarginLoss = layer_class("MultiMarginLoss", F.multi_margin_loss, 2)
NLLLoss = layer_class("NLLLoss", F.nll_loss, 2)
PoissonNLLLoss = layer_class("PoissonNLLLoss", F.poisson_nll_loss, 2)
RNNTLoss = layer_class("RNNTLoss", F.rnnt_loss, 4)
SmoothL1Loss = layer_class("SmoothL1Loss", F.smooth_l1_loss, 2)
SoftMarginLoss = layer_class("SoftMarginLoss", F.soft_margin_loss, 2)
TripletMarginLoss = layer_class("TripletMarginLoss", F.triplet_margin_loss, 3)
TripletMarginWithDistanceLoss = layer_class(
    "TripletMarginWithDistanceLoss", F.triplet_margin_with_distance_loss, 3
)

_PATCH_OPTIONS = "kernel_sizes", "dilations", "paddings", "strides"
_FILTER_OPTIONS = "mode", "align_corners", "align_mode"
ChannelShuffle = layer_class("ChannelShuffle", F.channel_shuffle)
Fold = layer_class("Fold", F.fold, first=("output_sizes", *_PATCH_OPTIONS))
PixelShuffle = layer_class("PixelShuffle", F.pixel_shuffle)
PixelUnshuffle = layer_class("PixelUnshuffle", F.pixel_unshuffle)
Unfold = layer_class("Unfold", F.unfold, first=_PATCH_OPTIONS)
Upsample = layer_class("Upsample", F.interpolate, omit=("antialias",))
UpsamplingBilinear2D = layer_class(
    "UpsamplingBilinear2D",
    F.upsample,
    omit=_FILTER_OPTIONS,
    mode="bilinear",
    align_corners=True,
    data_format="NCHW",
)
UpsamplingNearest2D = layer_class(
    "UpsamplingNearest2D", F.upsample, omit=_FILTER_OPTIONS, data_format="NCHW"
)
