"""Replaces files whole or not at all, even if the process is killed or the power fails.

New files are written in a hidden folder of drafts, flushed to the disk, and then renamed. That
folder has a fixed name, so the next save clears whatever a killed one has left.
"""

import errno
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

Writer: TypeAlias = Callable[[Path], object]
"""Writes a file at the path that it is given."""

DRAFTS = ".irgrad-drafts"
COMMITTED = ".committed"
"""Once a folder of drafts holds a file of this name, they count as saved."""


def replace_file(path: Path, write: Writer) -> None:
    """Through a symbolic link, it is the file at the far end that is replaced."""
    with _naming(path):
        target = Path(os.path.realpath(path))
        tag = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
        with _drafting(target.with_name(f"{DRAFTS}-{tag}")) as drafts:
            _write_draft(draft := drafts / "draft", target, write)
            draft.replace(target)
            _flush(target.parent)


def replace_files(folder: Path, writers: Mapping[str, Writer]) -> None:
    """Replaces some files of a folder, all or none, as `current_files` sees them."""
    with _naming(folder), _locked(folder), _drafting(folder / DRAFTS) as drafts:
        for name, write in writers.items():
            _write_draft(drafts / name, folder / name, write)
        _flush(drafts)
        (drafts / COMMITTED).touch()
        _flush(drafts)
        _flush(folder)
        _publish(drafts)


@contextmanager
def current_files(folder: Path) -> Iterator[dict[str, Path]]:
    """Where each file of a folder is, by name. `replace_files` waits until the block ends."""
    with _locked(folder, is_shared=True):
        paths = sorted(folder.iterdir())
        if (folder / DRAFTS / COMMITTED).exists():
            paths += sorted((folder / DRAFTS).iterdir())
        yield {path.name: path for path in paths}


def make_folder(folder: Path) -> None:
    """Makes it and its missing parents, so that they too outlast a power cut."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for each in missing:
        _flush(each.parent)


def _write_draft(draft: Path, target: Path, write: Writer) -> None:
    if target.exists() and not target.is_file():
        raise OSError(errno.EEXIST, f"'{target.name}' is there already, and is not a plain file")
    draft.touch()  # shows the permissions that a new file gets, which `write` may not keep
    mode = (target if target.exists() else draft).stat().st_mode
    write(draft)
    draft.chmod(mode)
    _flush(draft)


def _publish(drafts: Path) -> None:
    """Moves the drafts into place if they are committed, and otherwise deletes them."""
    marker = drafts / COMMITTED
    is_committed = marker.exists()
    for draft in list(drafts.iterdir()):
        if not is_committed:
            draft.unlink()
        elif draft != marker:
            draft.replace(drafts.parent / draft.name)
    if is_committed:
        _flush(drafts.parent)
        marker.unlink()
        _flush(drafts)


@contextmanager
def _drafting(drafts: Path) -> Iterator[Path]:
    """An empty folder that no other save uses meanwhile."""
    while True:
        with suppress(FileExistsError):
            drafts.mkdir()
        if drafts.is_symlink():
            raise OSError(errno.ELOOP, f"'{drafts.name}' must not be a symbolic link")
        with _locked(drafts, missing_ok=True) as is_held:
            if not is_held:  # the save that this one waited for has removed the folder
                continue
            try:
                _publish(drafts)
                yield drafts
            finally:
                if not (drafts / COMMITTED).exists():
                    shutil.rmtree(drafts, ignore_errors=True)
            return


@contextmanager
def _locked(folder: Path, is_shared: bool = False, missing_ok: bool = False) -> Iterator[bool]:
    """Waits for a lock, and tells whether the folder that it is on is still in its place."""
    import fcntl  # not every platform has it

    try:
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        if not missing_ok:
            raise
        handle = None
    if handle is None:
        yield False
        return
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(handle, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX)
        is_held = False
        with suppress(FileNotFoundError):
            is_held = os.path.samestat(os.fstat(handle), folder.stat())
        yield is_held
    finally:
        with suppress(OSError):  # a child that was forked meanwhile would keep the lock
            fcntl.flock(handle, fcntl.LOCK_UN)
        os.close(handle)


def _flush(path: Path) -> None:
    import fcntl

    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
        if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, `fsync` leaves the data in the drive's cache
            with suppress(OSError):
                fcntl.fcntl(handle, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # not every file system can
            raise
    finally:
        os.close(handle)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Makes an error name the user's path, and not a draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
