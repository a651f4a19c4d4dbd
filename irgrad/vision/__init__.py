"""Data sets, transforms and networks for images."""

from irgrad.vision import datasets, models, transforms
from irgrad.vision.backends import get_image_backend, image_load, set_image_backend
from irgrad.vision.models import *

__all__ = [
    "datasets",
    "get_image_backend",
    "image_load",
    "models",
    "set_image_backend",
    "transforms",
]
