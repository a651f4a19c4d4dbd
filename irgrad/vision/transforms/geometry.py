"""Random changes of an image's geometry. They draw from Python's `random`, and from NumPy's."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from irgrad.frontend.tensor import Tensor
from irgrad.vision.transforms import functional as F
from irgrad.vision.transforms.base import BaseTransform
from irgrad.vision.transforms.pixels import pixels_of, size_of

__all__ = [
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
]

_ATTEMPTS = 10


def checked_range(name: str, given: Any, least: float, most: float) -> tuple[float, float]:
    if np.shape(given) != (2,) or not least <= given[0] <= given[1] <= most:
        raise ValueError(f"{name} must be a rising pair from {least} to {most}, but is {given}")
    return given[0], given[1]


class _Sometimes(BaseTransform):
    def __init__(self, prob: float = 0.5, keys: Any = None) -> None:
        super().__init__(keys)
        if not 0 <= prob <= 1:
            raise ValueError(f"prob must be from 0 to 1, but is {prob}")
        self.prob = prob

    def _is_due(self) -> bool:
        return random.random() < self.prob


class RandomHorizontalFlip(_Sometimes):
    """`hflip`, with the chance `prob`."""

    def _apply_image(self, image: Any) -> Any:
        return F.hflip(image) if self._is_due() else image


class RandomVerticalFlip(_Sometimes):
    """`vflip`, with the chance `prob`."""

    def _apply_image(self, image: Any) -> Any:
        return F.vflip(image) if self._is_due() else image


def _placed(size: Sequence[int], within: Sequence[int]) -> tuple[int, int]:
    """A random top left corner."""
    return random.randint(0, within[0] - size[0]), random.randint(0, within[1] - size[1])


def _rectangles(
    within: Sequence[int], scale: Sequence[float], ratio: Sequence[float]
) -> Iterator[tuple[int, int]]:
    """Those of a few random heights and widths that fit. `ratio` is of the width to the height."""
    for _ in range(_ATTEMPTS):
        area = np.random.uniform(scale[0], scale[1]) * math.prod(within)
        aspect = math.exp(np.random.uniform(math.log(ratio[0]), math.log(ratio[1])))
        height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < height <= within[0] and 0 < width <= within[1]:
            yield height, width


class RandomCrop(BaseTransform):
    """A random rectangle of `size`, after `pad`. With `pad_if_needed` it pads until that fits."""

    def __init__(
        self,
        size: Any,
        padding: Any = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Any = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = F.to_size(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _apply_image(self, image: Any) -> Any:
        if self.padding is not None:
            image = F.pad(image, self.padding, self.fill, self.padding_mode)
        if (lacking := np.subtract(self.size, size_of(image)).clip(0)).any():
            if not self.pad_if_needed:
                raise ValueError(
                    f"cannot crop {self.size} from {size_of(image)}: pad_if_needed pads"
                )
            image = F.pad(image, lacking[::-1].tolist(), self.fill, self.padding_mode)
        return F.crop(image, *_placed(self.size, size_of(image)), *self.size)


class RandomResizedCrop(BaseTransform):
    """Resizes a random rectangle. `scale` bounds its share of the area, and `ratio` its shape."""

    def __init__(
        self,
        size: Any,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Any = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.interpolation = F.to_size(size), interpolation
        self.scale = checked_range("scale", scale, 0, math.inf)
        self.ratio = checked_range("ratio", ratio, 0, math.inf)

    def _apply_image(self, image: Any) -> Any:
        height, width = whole = size_of(image)
        if size := next(_rectangles(whole, self.scale, self.ratio), None):
            part = F.crop(image, *_placed(size, whole), *size)
        else:  # the largest rectangle of an allowed shape
            tallest, widest = round(width / self.ratio[0]), round(height * self.ratio[1])
            part = F.center_crop(image, (min(height, tallest), min(width, widest)))
        return F.resize(part, self.size, self.interpolation)


class RandomRotation(BaseTransform):
    """`rotate` by an angle within `degrees`, which is a pair or else the most in either sense."""

    def __init__(
        self,
        degrees: Any,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Any = 0,
        keys: Any = None,
    ) -> None:
        super().__init__(keys)
        pair = degrees if np.ndim(degrees) else (-degrees, degrees)
        self.degrees = checked_range("degrees", pair, -math.inf, math.inf)
        self.interpolation, self.expand, self.center, self.fill = (
            interpolation,
            expand,
            center,
            fill,
        )

    def _apply_image(self, image: Any) -> Any:
        angle = random.uniform(*self.degrees)
        return F.rotate(image, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomErasing(_Sometimes):
    """Sets a random rectangle to `value`: a number, one for each channel, or `"random"`.

    `scale` bounds its share of the area, and `ratio` its height over its width.
    """

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Any = None,
    ) -> None:
        super().__init__(prob, keys)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"value must be numbers or 'random', but is {value!r}")
        self.scale = checked_range("scale", scale, 0, 1)
        self.ratio = checked_range("ratio", ratio, 0, math.inf)
        self.value, self.inplace = value, inplace

    def _apply_image(self, image: Any) -> Any:
        if not self._is_due():
            return image
        pixels = pixels_of(image)
        if not (turned := next(_rectangles(pixels.shape[1::-1], self.scale, self.ratio), None)):
            return image
        size = turned[::-1]
        patch = self._patch((*size, *pixels.shape[2:]), pixels.dtype)
        patch = patch.transpose(2, 0, 1) if isinstance(image, Tensor) else patch
        return F.erase(image, *_placed(size, pixels.shape), *size, patch, self.inplace)

    def _patch(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if not isinstance(self.value, str):
            return np.full(shape, self.value)
        return np.random.randint(256, size=shape) if dtype == np.uint8 else np.random.randn(*shape)
