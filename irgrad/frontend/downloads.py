"""Downloads files into the user's cache, whole and checked or not at all."""

import hashlib
import shutil
from pathlib import Path
from typing import NamedTuple

from irgrad.engine import atomic, cache

TIMEOUT_SECONDS = 60


class DownloadError(RuntimeError):
    """A file cannot be fetched, or is not the one that its checksum calls for."""


class Download(NamedTuple):
    url: str
    md5: str

    @property
    def path(self) -> Path:
        """Named by the checksum, so that no part of an address ends up in a path."""
        return cache.folder() / "downloads" / self.md5

    def fetch(self, allowed: bool = True) -> Path:
        """The cached file, which is first downloaded if it is missing or damaged."""
        path = self.path
        if path.exists() and _md5_of(path) == self.md5:
            return path
        if not allowed:
            raise FileNotFoundError(
                f"there is no sound copy of {self.url} at {path}: give its path, or download=True"
            )
        atomic.make_folder(path.parent)
        atomic.replace_file(path, self._write)
        return path

    def _write(self, draft: Path) -> None:
        from http.client import HTTPException
        from urllib.request import urlopen

        from tqdm import tqdm

        try:
            with (
                urlopen(self.url, timeout=TIMEOUT_SECONDS) as reply,
                tqdm.wrapattr(reply, "read", reply.length, desc=self.url, disable=None) as shown,
                draft.open("wb") as file,
            ):
                shutil.copyfileobj(shown, file)
        except (OSError, HTTPException) as error:
            advice = f"fetch it by hand, and save it as {self.path}"
            raise DownloadError(f"cannot download {self.url} ({error}): {advice}") from None
        if (found := _md5_of(draft)) != self.md5:
            raise DownloadError(f"{self.url} has the MD5 sum {found}, but should have {self.md5}")


def _md5_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
