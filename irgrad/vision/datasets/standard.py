"""The small labelled images of MNIST and CIFAR."""

import gzip
import re
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from irgrad.frontend.downloads import Download
from irgrad.frontend.dtypes import get_default_dtype
from irgrad.io.datasets import Dataset
from irgrad.io.files import PathLike, checked_mode, path_or_download, reading, tar_files
from irgrad.serialization import load
from irgrad.vision.backends import checked_backend, pillow

Transform = Callable[[Any], Any]

_HOST = "https://dataset.bj.bcebos.com"


class _LabelledImages(Dataset[tuple]):
    """`images` are bytes, with any channels last."""

    images: np.ndarray
    labels: np.ndarray

    def __init__(self, mode: str, transform: Transform | None, backend: str | None) -> None:
        self.mode, self.backend = checked_mode(mode), checked_backend(backend)
        self.transform, self.dtype = transform, get_default_dtype()
        if self.backend == "pil":
            pillow()  # if it is missing, say so before a download

    def __getitem__(self, idx: int) -> tuple:
        pixels = self.images[idx]
        image = pillow().fromarray(pixels) if self.backend == "pil" else pixels.copy()
        if self.transform is not None:
            image = self.transform(self._for_transform(image))
        if self.backend == "cv2":
            image = image.astype(self.dtype)
        return image, np.array(self.labels[idx], np.int64)

    def _for_transform(self, image: Any) -> Any:
        return image

    def __len__(self) -> int:
        return len(self.labels)


def _read_idx(path: str, rank: int) -> np.ndarray:
    """An IDX file has a tag, the size of each axis, and then the bytes."""
    with reading(path, "a file of images" if rank > 1 else "a file of labels"):
        data = Path(path).read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        if not data.startswith(bytes([0, 0, 8, rank])):
            raise ValueError("it does not start as an IDX file of that rank does")
        shape = np.frombuffer(data, ">u4", rank, 4).tolist()
        return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape)


def _idx_sources(folder: str, *sums: str) -> dict[str, list[Download]]:
    """The sums are for the images and the labels, first of training and then of testing."""
    stems = [
        f"{part}-{kind}" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
    ]
    urls = [f"{_HOST}/{folder}/{stem}-ubyte.gz" for stem in stems]
    found = list(map(Download, urls, sums))
    return {"train": found[:2], "test": found[2:]}


class MNIST(_LabelledImages):
    """Handwritten digits of 28×28 pixels, each with a label of the shape `[1]`."""

    SOURCES: ClassVar = _idx_sources(
        "mnist",
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )

    def __init__(
        self,
        image_path: PathLike | None = None,
        label_path: PathLike | None = None,
        mode: str = "train",
        transform: Transform | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        images, labels = self.SOURCES[self.mode]
        self.image_path = path_or_download(image_path, images, download)
        self.label_path = path_or_download(label_path, labels, download)
        self.images = _read_idx(self.image_path, 3)
        self.labels = _read_idx(self.label_path, 1).astype(np.int64)[:, None]
        with reading(self.label_path, f"the labels for {self.image_path}"):
            if len(self.labels) != len(self.images):
                raise ValueError(f"{len(self.labels)} labels for {len(self.images)} images")

    def _for_transform(self, image: Any) -> Any:
        """As in Paddle, these arrays are floats, which `ToTensor` does not scale."""
        return image.astype(np.float32) if self.backend == "cv2" else image


class FashionMNIST(MNIST):
    """Pictures of clothes, in the format of `MNIST`."""

    SOURCES: ClassVar = _idx_sources(
        "fashion_mnist",
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )


class Cifar10(_LabelledImages):
    """Colour photographs of 32×32 pixels in 10 classes, each with a label of the shape `[]`."""

    SOURCE = Download(f"{_HOST}/cifar/cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a")
    _PARTS: ClassVar = {"train": r"data_batch_\d+", "test": "test_batch"}
    _LABELS = "labels"

    def __init__(
        self,
        data_file: PathLike | None = None,
        mode: str = "train",
        transform: Transform | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        self.data_file = path_or_download(data_file, self.SOURCE, download)
        with reading(self.data_file, f"an archive of {type(self).__name__}"):
            parts = tar_files(
                self.data_file, re.compile(f"(.*/)?{self._PARTS[self.mode]}").fullmatch
            )
            if not parts:
                raise ValueError(f"it has no images for the mode {self.mode!r}")
            images, labels = zip(*(self._read(parts[name]) for name in sorted(parts)), strict=True)
        self.images, self.labels = np.concatenate(images), np.concatenate(labels)

    def _read(self, pickled: bytes) -> tuple[np.ndarray, np.ndarray]:
        loaded = dict(load(BytesIO(pickled), return_numpy=True))
        part = {key.decode() if isinstance(key, bytes) else key: x for key, x in loaded.items()}
        labels = np.fromiter(part[self._LABELS], np.int64)
        if getattr(pixels := part["data"], "dtype", None) != np.uint8:
            raise ValueError("its pixels are not an array of bytes")
        return pixels.reshape(len(labels), 3, 32, 32).transpose(0, 2, 3, 1).copy(), labels


class Cifar100(Cifar10):
    """As `Cifar10`, in 100 classes."""

    SOURCE = Download(f"{_HOST}/cifar/cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85")
    _PARTS: ClassVar = {"train": "train", "test": "test"}
    _LABELS = "fine_labels"
