"""MobileNetV2, whose blocks widen, filter each channel on its own, and narrow again."""

from typing import Any

from irgrad import nn
from irgrad.frontend.tensor import Tensor
from irgrad.vision.models.pretrained import with_weights
from irgrad.vision.models.resnet import normed_conv

__all__ = ["MobileNetV2", "mobilenet_v2"]

_STAGES = (
    # widening, channels, the stride of each block
    (1, 16, [1]),
    (6, 24, [2, 1]),
    (6, 32, [2, 1, 1]),
    (6, 64, [2, 1, 1, 1]),
    (6, 96, [1, 1, 1]),
    (6, 160, [2, 1, 1]),
    (6, 320, [1]),
)


def _whole_eights(channels: float) -> int:
    """The nearest multiple of 8, or the next if that would lose over a tenth."""
    nearest = max(int(channels + 4) // 8, 1) * 8
    return nearest if nearest >= 0.9 * channels else nearest + 8


def _unit(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Layer:
    return nn.Sequential(*normed_conv(inputs, outputs, size, stride, groups), nn.ReLU6())


class InvertedResidual(nn.Layer):
    """It adds its input to its result, if the shapes are equal."""

    def __init__(self, inputs: int, outputs: int, stride: int, widening: int) -> None:
        super().__init__()
        wide, self.is_residual = inputs * widening, stride == 1 and inputs == outputs
        units = [_unit(inputs, wide, 1)] if widening > 1 else []
        units.append(_unit(wide, wide, 3, stride, groups=wide))
        self.conv = nn.Sequential(*units, *normed_conv(wide, outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.is_residual else self.conv(x)


class MobileNetV2(nn.Layer):
    """`scale` multiplies the numbers of channels. The other options are those of `ResNet`."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        layers = [_unit(3, channels := _whole_eights(32 * scale), 3, stride=2)]
        for widening, unscaled, strides in _STAGES:
            for stride in strides:
                inputs, channels = channels, _whole_eights(unscaled * scale)
                layers.append(InvertedResidual(inputs, channels, stride, widening))
        self.last_channel = _whole_eights(1280 * max(scale, 1))
        self.features = nn.Sequential(*layers, _unit(channels, self.last_channel, 1))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(
                nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes)
            )

    def forward(self, x: Tensor) -> Tensor:
        x = self.features(x)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    """A `MobileNetV2`. `pretrained` downloads weights for ImageNet, which exist for `scale=1`."""
    network = MobileNetV2(scale, **kwargs)
    return with_weights(network, f"mobilenet_v2_x{float(scale)}") if pretrained else network
