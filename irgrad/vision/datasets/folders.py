"""Data sets of the files in a folder."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irgrad.frontend.arguments import as_list
from irgrad.io.datasets import Dataset
from irgrad.io.files import PathLike
from irgrad.vision.backends import get_image_backend, read_image

IMAGE_EXTENSIONS = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def default_loader(path: str) -> Any:
    image = read_image(path).convert("RGB")
    return image if get_image_backend() == "pil" else np.array(image)


def _raise(error: OSError) -> None:
    raise error


class _Folder(Dataset[Any]):
    def __init__(
        self,
        root: PathLike,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.transform = os.path.expanduser(root), transform
        self.loader, self._is_valid_file = loader or default_loader, is_valid_file
        self.extensions = tuple(map(str.lower, as_list(extensions)))
        if not self.extensions and is_valid_file is None:
            self.extensions = IMAGE_EXTENSIONS
        self.samples = self._find_samples()
        if not self.samples:
            endings = " ".join(self.extensions) or "anything"
            raise RuntimeError(
                f"{type(self).__name__} finds no file in {root} that ends in {endings}"
            )

    def _find_samples(self) -> list[Any]:
        return self._files_in(self.root)

    def _files_in(self, folder: str) -> list[str]:
        walk = sorted(os.walk(folder, onerror=_raise, followlinks=True))
        paths = (os.path.join(parent, name) for parent, _, names in walk for name in sorted(names))
        named = (path for path in paths if path.lower().endswith(self.extensions or ""))
        return list(filter(self._is_valid_file, named))

    def _load(self, path: str) -> Any:
        sample = self.loader(path)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Folder):
    """`[image]` for each file at any depth that has one of `extensions` and `is_valid_file`."""

    def __getitem__(self, index: int) -> list[Any]:
        return [self._load(self.samples[index])]


class DatasetFolder(_Folder):
    """As `ImageFolder`, with `(image, label)`. Each folder in `root` is one of the `classes`."""

    def _find_samples(self) -> list[Any]:
        self.classes = sorted(entry.name for entry in os.scandir(self.root) if entry.is_dir())
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        samples = [
            (path, label)
            for name, label in self.class_to_idx.items()
            for path in self._files_in(os.path.join(self.root, name))
        ]
        self.targets = [label for _, label in samples]
        return samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.samples[index]
        return self._load(path), label
