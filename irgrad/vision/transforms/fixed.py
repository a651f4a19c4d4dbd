"""The transforms that always do the same."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from irgrad.frontend.tensor import Tensor
from irgrad.vision.transforms import functional as F
from irgrad.vision.transforms.base import BaseTransform
from irgrad.vision.transforms.pixels import pixels_of

__all__ = ["CenterCrop", "Grayscale", "Normalize", "Pad", "Resize", "ToTensor", "Transpose"]


class ToTensor(BaseTransform):
    """`to_tensor` as a transform."""

    def __init__(self, data_format: str = "CHW", keys: Any = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, image: Any) -> Any:
        return F.to_tensor(image, self.data_format)


class Normalize(BaseTransform):
    """`normalize` as a transform."""

    def __init__(
        self,
        mean: Any = 0.0,
        std: Any = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Any = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std, self.data_format, self.to_rgb = mean, std, data_format, to_rgb

    def _apply_image(self, image: Any) -> Any:
        return F.normalize(image, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """Reorders the axes, by default so that channels come first. Pillow's images become arrays."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Any = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, image: Any) -> Any:
        axes = image if isinstance(image, Tensor) else np.atleast_3d(pixels_of(image))
        return axes.transpose(self.order)


class Resize(BaseTransform):
    """`resize` as a transform."""

    def __init__(self, size: Any, interpolation: str = "bilinear", keys: Any = None) -> None:
        super().__init__(keys)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, image: Any) -> Any:
        return F.resize(image, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    """`center_crop` as a transform."""

    def __init__(self, size: Any, keys: Any = None) -> None:
        super().__init__(keys)
        self.size = F.to_size(size)

    def _apply_image(self, image: Any) -> Any:
        return F.center_crop(image, self.size)


class Pad(BaseTransform):
    """`pad` as a transform."""

    def __init__(
        self, padding: Any, fill: Any = 0, padding_mode: str = "constant", keys: Any = None
    ) -> None:
        super().__init__(keys)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, image: Any) -> Any:
        return F.pad(image, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    """`to_grayscale` as a transform."""

    def __init__(self, num_output_channels: int = 1, keys: Any = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, image: Any) -> Any:
        return F.to_grayscale(image, self.num_output_channels)
