"""One view of the three kinds of image: Pillow's, arrays, and tensors with channels first."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from irgrad.frontend.tensor import Tensor
from irgrad.io.batches import adopt, array_in
from irgrad.vision.backends import pillow


def is_pillow(img: Any) -> bool:
    """It imports nothing: whoever has such an image has imported Pillow."""
    return isinstance(img, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def pixels_of(img: Any) -> np.ndarray:
    """An array of rows, columns and maybe channels, which must not be changed."""
    if isinstance(img, Tensor):
        if not img.stop_gradient:
            raise ValueError("no gradient passes through this transform: detach the image first")
        if img.ndim == 3:
            return array_in(img).transpose(1, 2, 0)
    elif is_pillow(img) or (isinstance(img, np.ndarray) and img.ndim in (2, 3)):
        return np.asarray(img)
    raise TypeError(
        "an image is Pillow's, an array of [H, W] or [H, W, C], or a tensor of [C, H, W], "
        f"but this is a {type(img).__name__} {getattr(img, 'shape', '')}"
    )


def size_of(img: Any) -> tuple[int, int]:
    """The height and the width."""
    return img.size[::-1] if is_pillow(img) else pixels_of(img).shape[:2]


def like(img: Any, pixels: np.ndarray) -> Any:
    """A copy of `pixels`, as the same kind of image as `img`."""
    if isinstance(img, Tensor):
        return adopt(np.atleast_3d(pixels).transpose(2, 0, 1).copy())
    if isinstance(img, np.ndarray):
        return pixels.copy()
    layout = "1;8" if img.mode == "1" else img.mode  # a byte for each pixel, not a bit
    result = pillow().frombytes(img.mode, pixels.shape[1::-1], pixels.tobytes(), "raw", layout)
    if img.mode == "P":
        result.putpalette(img.getpalette())
    return result


def by_pillow(img: Any, change: Callable[[Any], Any]) -> Any:
    """Applies a function of Pillow's images to any image of bytes."""
    if is_pillow(img):
        return change(img)
    if (pixels := pixels_of(img)).dtype != np.uint8:
        raise TypeError(
            f"this transform needs bytes, but the image is {pixels.dtype}: "
            "put it before ToTensor and Normalize"
        )
    is_grey = pixels.shape[2:] == (1,)
    changed = np.asarray(change(pillow().fromarray(pixels[..., 0] if is_grey else pixels)))
    return like(img, np.atleast_3d(changed) if pixels.ndim == 3 else changed)


def _cubic(distance: np.ndarray, sharpness: float = -0.75) -> np.ndarray:
    """Keys' kernel, for distances up to 2."""
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, sharpness * (distance - 1) * (distance - 2) ** 2)


def _resampled_axis(pixels: np.ndarray, axis: int, count: int, method: str) -> np.ndarray:
    size = pixels.shape[axis]
    if method == "nearest":
        return pixels.take(np.arange(count) * size // count, axis)
    centres = (np.arange(count) + 0.5) * size / count - 0.5
    total: Any = 0
    for offset in (0, 1) if method == "bilinear" else (-1, 0, 1, 2):
        distance = np.abs((taps := np.floor(centres) + offset) - centres)
        weights = 1 - distance if method == "bilinear" else _cubic(distance)
        weights = weights.astype(np.float32).reshape(-1, *[1] * (pixels.ndim - axis - 1))
        total = total + weights * pixels.take(taps.astype(int), axis, mode="clip")
    return total


def resampled(pixels: np.ndarray, size: tuple[int, int], method: str) -> np.ndarray:
    """Interpolates between the centres of pixels, and does not blur before it shrinks."""
    result = _resampled_axis(_resampled_axis(pixels, 0, size[0], method), 1, size[1], method)
    if pixels.dtype.kind in "iu" and method != "nearest":
        result = result.round().clip(np.iinfo(pixels.dtype).min, np.iinfo(pixels.dtype).max)
    return result.astype(pixels.dtype, copy=False)
