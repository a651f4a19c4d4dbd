"""Random changes of an image's colours."""

import math
import random
from typing import Any

import numpy as np

from irgrad.vision.transforms import functional as F
from irgrad.vision.transforms.base import BaseTransform, Compose
from irgrad.vision.transforms.geometry import checked_range

__all__ = [
    "BrightnessTransform",
    "ColorJitter",
    "ContrastTransform",
    "HueTransform",
    "SaturationTransform",
]


class _Adjustment(BaseTransform):
    """`value` is the range of the factor, or how far it may be from the one that does nothing."""

    _adjust: Any
    _NEUTRAL, _LEAST, _MOST = 1.0, 0.0, math.inf

    def __init__(self, value: Any, keys: Any = None) -> None:
        super().__init__(keys)
        if not np.ndim(value):
            value = max(self._NEUTRAL - value, self._LEAST), self._NEUTRAL + value
        self.value = checked_range("the range of the factor", value, self._LEAST, self._MOST)

    def _apply_image(self, image: Any) -> Any:
        if self.value == (self._NEUTRAL, self._NEUTRAL):
            return image
        return self._adjust(image, random.uniform(*self.value))


class BrightnessTransform(_Adjustment):
    """`adjust_brightness` by a random factor within `value` of 1."""

    _adjust = staticmethod(F.adjust_brightness)


class ContrastTransform(_Adjustment):
    """`adjust_contrast` by a random factor within `value` of 1."""

    _adjust = staticmethod(F.adjust_contrast)


class SaturationTransform(_Adjustment):
    """`adjust_saturation` by a random factor within `value` of 1."""

    _adjust = staticmethod(F.adjust_saturation)


class HueTransform(_Adjustment):
    """`adjust_hue` by a random share within `value` of 0."""

    _adjust = staticmethod(F.adjust_hue)
    _NEUTRAL, _LEAST, _MOST = 0.0, -0.5, 0.5


class ColorJitter(BaseTransform):
    """The four random adjustments, in a random order."""

    def __init__(
        self,
        brightness: Any = 0,
        contrast: Any = 0,
        saturation: Any = 0,
        hue: Any = 0,
        keys: Any = None,
    ) -> None:
        super().__init__(keys)
        self.adjustments = [
            BrightnessTransform(brightness),
            ContrastTransform(contrast),
            SaturationTransform(saturation),
            HueTransform(hue),
        ]

    def _apply_image(self, image: Any) -> Any:
        random.shuffle(order := list(self.adjustments))
        return Compose(order)(image)
