"""The disk cache of compiled code. A damaged, full or read-only cache only costs time."""

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import platformdirs

import irgrad_runtime
from irgrad.dialects.plugins import foreign_modules

MAX_BYTES = 256 * 2**20
_DIGEST_BYTES = hashlib.sha256().digest_size
_SUFFIX = ".irgrad"


def folder() -> Path:
    return Path(os.environ.get("IRGRAD_CACHE_DIR") or platformdirs.user_cache_dir("irgrad"))


@cache
def _compiler_digest() -> bytes:
    """Changes with anything that could change the code that a module compiles to."""
    digest = hashlib.sha256(llvmlite.__version__.encode())
    package = Path(__file__).parents[1]
    roots = [package / part for part in ("dialects", "passes", "codegen", "engine")]
    for root in (*roots, Path(irgrad_runtime.__file__).parent):
        for path in sorted(root.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


@cache
def _module_digest(name: str) -> bytes:
    """Of a package's source, or a module's. With no file to read, it holds for this process."""
    module = sys.modules.get(name)
    folders = map(Path, getattr(module, "__path__", ()))
    paths = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    try:
        sources = [path.read_bytes() for path in paths or [Path(vars(module)["__file__"])]]
    except (OSError, KeyError, TypeError):
        return os.urandom(_DIGEST_BYTES)
    return hashlib.sha256(b"".join(sources)).digest()


def make_key(*parts: str) -> str:
    sources = b"".join([_compiler_digest(), *map(_module_digest, foreign_modules())])
    return hashlib.sha256(sources + repr(parts).encode()).hexdigest()


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def read(key: str) -> bytes | None:
    path = folder() / f"{key}{_SUFFIX}"
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # marks it as recently used
    payload = entry[_DIGEST_BYTES:]
    return payload if entry[:_DIGEST_BYTES] == _checksum(key, payload) else None


def write(key: str, payload: bytes) -> None:
    directory = folder()
    with suppress(OSError):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A draft that a crash leaves behind has the suffix too, so it is evicted in its turn.
        handle, draft = tempfile.mkstemp(_SUFFIX, "draft-", directory)
        try:
            with open(handle, "wb") as file:
                file.write(_checksum(key, payload) + payload)
            os.replace(draft, directory / f"{key}{_SUFFIX}")
        except BaseException:  # a draft must not take the last of a full disk
            with suppress(OSError):
                os.remove(draft)
            raise
        _evict(directory)


def _evict(directory: Path) -> None:
    """Deletes the entries that were used longest ago, until the rest fit."""
    entries = []
    with os.scandir(directory) as listed:
        for entry in listed:
            if entry.name.endswith(_SUFFIX):
                try:
                    entries.append((entry.stat(), entry.path))
                except FileNotFoundError:  # another process has renamed or evicted it
                    continue
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += max(status.st_size, MAX_BYTES // 4096)  # this also bounds their number
        if total > MAX_BYTES:
            Path(path).unlink(missing_ok=True)
