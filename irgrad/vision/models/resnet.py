"""Residual networks, with their wide and their grouped (ResNeXt) forms."""

from collections.abc import Callable
from typing import Any

from irgrad import nn
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.tensor import Tensor
from irgrad.vision.models.pretrained import with_weights

__all__ = [
    "ResNet",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext50_64x4d",
    "resnext101_32x4d",
    "resnext101_64x4d",
    "resnext152_32x4d",
    "resnext152_64x4d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]

_BLOCKS_BY_DEPTH = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


def normed_conv(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> tuple[nn.Layer, nn.Layer]:
    """A convolution that keeps the centre in place, and its batch norm."""
    conv = nn.Conv2D(inputs, outputs, size, stride, size // 2, groups=groups, bias_attr=False)
    return conv, nn.BatchNorm2D(outputs)


class _Block(nn.Layer):
    """Adds a branch to its input, or to `downsample` of that."""

    expansion: int
    _build: Any
    _branch: Any

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
    ) -> None:
        super().__init__()
        self._build(inplanes, planes, stride, groups, base_width)
        self.relu, self.downsample = nn.ReLU(), downsample

    def forward(self, x: Tensor) -> Tensor:
        shortcut = x if self.downsample is None else self.downsample(x)
        return self.relu(self._branch(x) + shortcut)


class BasicBlock(_Block):
    """Two 3×3 convolutions."""

    expansion = 1

    def _build(self, inputs: int, planes: int, stride: int, groups: int, base_width: int) -> None:
        if (groups, base_width) != (1, 64):
            raise ValueError("groups and another width need BottleneckBlock")
        self.conv1, self.bn1 = normed_conv(inputs, planes, 3, stride)
        self.conv2, self.bn2 = normed_conv(planes, planes, 3)

    def _branch(self, x: Tensor) -> Tensor:
        x = self.relu(self.bn1(self.conv1(x)))
        return self.bn2(self.conv2(x))


class BottleneckBlock(_Block):
    """A 3×3 convolution on fewer channels, between two of 1×1."""

    expansion = 4

    def _build(self, inputs: int, planes: int, stride: int, groups: int, base_width: int) -> None:
        inner = planes * base_width // 64 * groups
        self.conv1, self.bn1 = normed_conv(inputs, inner, 1)
        self.conv2, self.bn2 = normed_conv(inner, inner, 3, stride, groups)
        self.conv3, self.bn3 = normed_conv(inner, planes * self.expansion, 1)

    def _branch(self, x: Tensor) -> Tensor:
        x = self.relu(self.bn1(self.conv1(x)))
        x = self.relu(self.bn2(self.conv2(x)))
        return self.bn3(self.conv3(x))


class ResNet(nn.Layer):
    """With `num_classes=0` it gives the features, and without `with_pool` it keeps their places."""

    layer1: nn.Layer
    layer2: nn.Layer
    layer3: nn.Layer
    layer4: nn.Layer

    def __init__(
        self,
        block: type[_Block],
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__()
        require_choice("depth", depth, _BLOCKS_BY_DEPTH)
        self.num_classes, self.with_pool = num_classes, with_pool
        self.conv1, self.bn1 = normed_conv(3, channels := 64, 7, stride=2)
        self.relu, self.maxpool = nn.ReLU(), nn.MaxPool2D(3, stride=2, padding=1)
        for stage, count in enumerate(_BLOCKS_BY_DEPTH[depth]):
            planes, stride = 64 << stage, 2 if stage else 1
            inputs, channels = channels, planes * block.expansion
            shortcut = None
            if stride > 1 or inputs != channels:
                shortcut = nn.Sequential(*normed_conv(inputs, channels, 1, stride))
            blocks = [block(inputs, planes, stride, shortcut, groups, width)]
            blocks += [block(channels, planes, 1, None, groups, width) for _ in range(count - 1)]
            self.add_sublayer(f"layer{stage + 1}", nn.Sequential(*blocks))
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(channels, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        x = self.avgpool(x) if self.with_pool else x
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


def _variant(name: str, depth: int, **options: Any) -> Callable[..., ResNet]:
    def build(pretrained: bool = False, **kwargs: Any) -> ResNet:
        network = ResNet(BasicBlock if depth < 50 else BottleneckBlock, depth, **options, **kwargs)
        return with_weights(network, name) if pretrained else network

    build.__name__ = build.__qualname__ = name
    build.__doc__ = f"A `ResNet` of {depth} layers. `pretrained` downloads weights for ImageNet."
    return build


resnet18 = _variant("resnet18", 18)
resnet34 = _variant("resnet34", 34)
resnet50 = _variant("resnet50", 50)
resnet101 = _variant("resnet101", 101)
resnet152 = _variant("resnet152", 152)
resnext50_32x4d = _variant("resnext50_32x4d", 50, groups=32, width=4)
resnext50_64x4d = _variant("resnext50_64x4d", 50, groups=64, width=4)
resnext101_32x4d = _variant("resnext101_32x4d", 101, groups=32, width=4)
resnext101_64x4d = _variant("resnext101_64x4d", 101, groups=64, width=4)
resnext152_32x4d = _variant("resnext152_32x4d", 152, groups=32, width=4)
resnext152_64x4d = _variant("resnext152_64x4d", 152, groups=64, width=4)
wide_resnet50_2 = _variant("wide_resnet50_2", 50, width=128)
wide_resnet101_2 = _variant("wide_resnet101_2", 101, width=128)
