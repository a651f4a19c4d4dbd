"""A small network for digits."""

from irgrad import nn
from irgrad.frontend.tensor import Tensor

__all__ = ["LeNet"]


class LeNet(nn.Layer):
    """For images of `[1, 28, 28]`. With `num_classes=0` it gives the feature maps."""

    def __init__(self, num_classes: int = 10) -> None:
        super().__init__()
        self.num_classes = num_classes
        stages = (nn.Conv2D(1, 6, 3, padding=1), nn.Conv2D(6, 16, 5))
        self.features = nn.Sequential(
            *(layer for conv in stages for layer in (conv, nn.ReLU(), nn.MaxPool2D(2)))
        )
        if num_classes > 0:
            self.fc = nn.Sequential(*map(nn.Linear, (400, 120, 84), (120, 84, num_classes)))

    def forward(self, inputs: Tensor) -> Tensor:
        maps = self.features(inputs)
        return self.fc(maps.flatten(1)) if self.num_classes > 0 else maps
