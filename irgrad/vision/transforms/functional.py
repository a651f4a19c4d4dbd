"""Functions of one image. Unless they say otherwise, they return the kind that they are given."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from irgrad.frontend.arguments import as_list, require_choice, require_count
from irgrad.frontend.tensor import Tensor
from irgrad.io.batches import adopt, array_in
from irgrad.tensor import creation
from irgrad.vision.backends import pillow
from irgrad.vision.transforms.pixels import (
    by_pillow,
    is_pillow,
    like,
    pixels_of,
    resampled,
    size_of,
)

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "center_crop",
    "crop",
    "erase",
    "hflip",
    "normalize",
    "pad",
    "resize",
    "rotate",
    "to_grayscale",
    "to_tensor",
    "vflip",
]

_INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
_FILTERS = ("box", "hamming", "lanczos")
"""These only resize, and only Pillow's images."""


def to_size(size: Any) -> tuple[int, int]:
    """A height and a width. One number stands for both."""
    if len(both := as_list(size)) not in (1, 2):
        raise ValueError(f"a size is one number, or a height and a width, but this is {size}")
    require_count(height=both[0], width=both[-1])
    return both[0], both[-1]


def to_tensor(pic: Any, data_format: str = "CHW") -> Tensor:
    """A tensor of three axes. Bytes become floats from 0 to 1."""
    require_choice("data_format", data_format, ("CHW", "HWC"))
    pixels = np.atleast_3d(pixels_of(pic))
    pixels = pixels.transpose(2, 0, 1) if data_format == "CHW" else pixels
    if pixels.dtype == np.uint8:
        return adopt(np.divide(pixels, np.float32(255), order="C"))
    wider = {"b": np.float32, "u": np.int32}.get(pixels.dtype.kind)
    return adopt(creation.to_array(pixels if wider is None else pixels.astype(wider)))


def normalize(img: Any, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Any:
    """`(img - mean) / std`, by channel, as a tensor for a tensor and otherwise as an array.

    `to_rgb` first reverses the channels.
    """
    require_choice("data_format", data_format, ("CHW", "HWC"))
    shape = (-1, 1, 1) if data_format == "CHW" else (1, 1, -1)
    mean, std = (np.asarray(each, np.float32).reshape(shape) for each in (mean, std))
    is_recorded = isinstance(img, Tensor) and not (img.is_eager and img.stop_gradient)
    pixels = img if is_recorded else np.asarray(array_in(img))
    channels = (1, *pixels.shape)[-3] if data_format == "CHW" else pixels.shape[-1]
    if not {mean.size, std.size} <= {1, channels}:
        raise ValueError(
            f"an image of the shape {list(pixels.shape)} in the format {data_format} does not "
            f"have the {max(mean.size, std.size)} channels of mean and std"
        )
    if to_rgb:
        pixels = pixels[..., ::-1, :, :] if data_format == "CHW" else pixels[..., ::-1]
    if is_recorded:
        return (pixels - creation.to_tensor(mean)) / creation.to_tensor(std)
    result = (pixels - mean) / std
    return adopt(result) if isinstance(img, Tensor) else result


def resize(img: Any, size: Any, interpolation: str = "bilinear") -> Any:
    """To a height and a width. One number is the new shorter side, and keeps the proportions."""
    height, width = to_size(size)
    if isinstance(size, Integral):
        old = size_of(img)
        height, width = (side * height // min(old) for side in old)
    if is_pillow(img):
        return img.resize((width, height), _filter(interpolation, _INTERPOLATIONS + _FILTERS))
    require_choice("interpolation", interpolation, _INTERPOLATIONS)
    return like(img, resampled(pixels_of(img), (height, width), interpolation))


def _filter(interpolation: str, choices: Sequence[str]) -> Any:
    require_choice("interpolation", interpolation, choices)
    return pillow().Resampling[interpolation.upper()]


def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """`padding` is one number, `(sides, ends)` or `(left, top, right, bottom)`."""
    require_choice("padding_mode", padding_mode, ("constant", "edge", "reflect", "symmetric"))
    if len(widths := as_list(padding)) not in (1, 2, 4) or min(widths) < 0:
        raise ValueError(f"padding must be 1, 2 or 4 numbers from 0 up, but is {padding}")
    left, top, right, bottom = widths * (4 // len(widths))
    pixels = pixels_of(img)
    if padding_mode == "constant":
        height, width = top + pixels.shape[0] + bottom, left + pixels.shape[1] + right
        return like(img, _window(pixels, -top, -left, height, width, fill))
    margins = [(top, bottom), (left, right), (0, 0)][: pixels.ndim]
    return like(img, np.pad(pixels, margins, padding_mode))  # type: ignore[call-overload]


def _window(
    pixels: np.ndarray, top: int, left: int, height: int, width: int, fill: Any = 0
) -> np.ndarray:
    inside = pixels[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    if inside.shape[:2] == (height, width):
        return inside
    window = np.full((height, width, *pixels.shape[2:]), fill, pixels.dtype)
    window[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return window


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """A rectangle of the image. Any part of it that lies outside is 0."""
    return like(img, _window(pixels_of(img), top, left, height, width))


def center_crop(img: Any, output_size: Any) -> Any:
    """The rectangle of that size in the middle."""
    size = to_size(output_size)
    top, left = (round((old - new) / 2) for old, new in zip(size_of(img), size, strict=True))
    return crop(img, top, left, *size)


def hflip(img: Any) -> Any:
    """Swaps left and right."""
    return like(img, pixels_of(img)[:, ::-1])


def vflip(img: Any) -> Any:
    """Swaps top and bottom."""
    return like(img, pixels_of(img)[::-1])


def erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    """Sets `h` rows from `i` and `w` columns from `j` to `v`. Pillow's images are always copied."""
    pixels, is_tensor = pixels_of(img).copy(), isinstance(img, Tensor)
    patch = pixels[i : i + h, j : j + w]
    (patch.transpose(2, 0, 1) if is_tensor else patch)[...] = v
    if not inplace or is_pillow(img):
        return like(img, pixels)
    img[...] = like(img, pixels)
    return img


def rotate(
    img: Any,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Any = 0,
) -> Any:
    """Turns it anticlockwise by `angle` degrees around `(x, y)`. With `expand` nothing is cut."""

    def turned(image: Any) -> Any:
        colour = np.broadcast_to(fill, len(image.getbands())).tolist()
        method = _filter(interpolation, _INTERPOLATIONS)
        fillcolor = tuple(colour) if len(colour) > 1 else colour[0]
        return image.rotate(angle, method, expand, center, fillcolor=fillcolor)

    return by_pillow(img, turned)


def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The brightness, in one channel or in three equal ones."""
    require_choice("num_output_channels", num_output_channels, (1, 3))
    mode = "L" if num_output_channels == 1 else "RGB"
    return by_pillow(img, lambda image: image.convert("L").convert(mode))


def _enhanced(img: Any, quality: str, factor: float) -> Any:
    enhancer = getattr(pillow("ImageEnhance"), quality)
    return by_pillow(img, lambda image: enhancer(image).enhance(factor))


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """A factor of 0 gives black, and 1 changes nothing."""
    return _enhanced(img, "Brightness", brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """A factor of 0 gives an even grey, and 1 changes nothing."""
    return _enhanced(img, "Contrast", contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """A factor of 0 takes the colour out, and 1 changes nothing."""
    return _enhanced(img, "Color", saturation_factor)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Moves each colour by that share of the colour wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor must be from -0.5 to 0.5, but is {hue_factor}")

    def moved(image: Any) -> Any:
        if image.mode in ("1", "L", "I", "F"):
            return image
        levels = np.arange(256)
        table = [*(levels + int(hue_factor * 255)) % 256, *levels, *levels]
        return image.convert("HSV").point(table).convert(image.mode)

    return by_pillow(img, moved)
