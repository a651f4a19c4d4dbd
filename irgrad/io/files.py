"""Reads the files of standard data sets. Archives are read in place, and never extracted."""

import os
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from irgrad.dialects.errors import IRError
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.downloads import Download

PathLike = str | os.PathLike[str]


class DataFileError(ValueError):
    """A file is damaged, or is not of the expected kind."""


def checked_mode(mode: str, *others: str) -> str:
    require_choice("mode", mode.lower(), ("train", "test", *others))
    return mode.lower()


def path_or_download(path: PathLike | None, source: Download, download: bool) -> str:
    return os.path.expanduser(source.fetch(download) if path is None else path)


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[None]:
    """An error of parsing inside the block names the file. One of the system already does."""
    try:
        yield
    except Exception as error:  # the libraries tell of damage by many kinds of error
        if isinstance(error, ImportError | MemoryError) or getattr(error, "filename", None):
            raise
        reason = error.message if isinstance(error, IRError) else f"{type(error).__name__}: {error}"
        raise DataFileError(f"{path} is damaged, or is not {kind} ({reason[:300]})") from None


def tar_files(path: PathLike, is_wanted: Callable[[str], object]) -> dict[str, bytes]:
    """The contents of some plain files, by name."""
    with tarfile.open(path) as archive:
        found = {
            member.name: _contents(archive, member)
            for member in archive
            if member.isfile() and is_wanted(member.name)
        }
        while archive.fileobj.read(1 << 20):  # gzip compares its checksum only at the very end
            pass
    return found


def _contents(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    """Takes memory only for the bytes that are there, whatever size the header claims."""
    if member.issparse() or not (file := archive.extractfile(member)):
        raise ValueError(f"{member.name} is a sparse file")
    return b"".join(iter(lambda: file.read(1 << 20), b""))
