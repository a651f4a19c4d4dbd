"""Whether data sets give Pillow's images or arrays. Pillow is optional."""

from typing import Any

import numpy as np

from irgrad.frontend.arguments import require_choice
from irgrad.io.files import PathLike, reading
from irgrad_runtime.extras import import_extra

_backend = "pil"


def pillow(module: str = "Image") -> Any:
    return import_extra(f"PIL.{module}", "vision")


def checked_backend(backend: str | None) -> str:
    """None stands for the one that is set."""
    require_choice("backend", backend := backend or _backend, ("pil", "cv2"))
    return backend


def set_image_backend(backend: str) -> None:
    """`pil` gives Pillow's images. `cv2` gives arrays, channels last, and needs no OpenCV."""
    global _backend
    _backend = checked_backend(backend)


def get_image_backend() -> str:
    """What `set_image_backend` has chosen."""
    return _backend


def read_image(path: PathLike) -> Any:
    with reading(path, "an image"), pillow().open(path) as image:
        image.load()
    return image


def image_load(path: PathLike, backend: str | None = None) -> Any:
    """The image in a file. With the backend `cv2` it is an array, in the order blue, green, red."""
    if checked_backend(backend) == "pil":
        return read_image(path)
    return np.asarray(read_image(path).convert("RGB"))[..., ::-1].copy()
