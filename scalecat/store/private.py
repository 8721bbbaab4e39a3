"""Folders that other users of the machine cannot read."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import locket

from scalecat.errors import ScalecatError

_PREFIX = "scalecat-"
_LOCK, _LOCKED = ".lock", ".remove-when-unlocked"


def _is_own(path: str | Path) -> bool:
    """Whether this user owns `path` itself, wherever a link there may lead. Windows has no user ids."""
    return not hasattr(os, "getuid") or os.lstat(path).st_uid == os.getuid()


def make_private(path: str) -> None:
    """Make a folder that only this user can enter, or close one that exists."""
    os.makedirs(path, mode=0o700, exist_ok=True)
    # In a folder such as /tmp anybody can take a name first. Elsewhere, some disks show one owner for all files.
    if not _is_own(path) and os.stat(os.path.dirname(path)).st_mode & stat.S_ISVTX:
        raise ScalecatError(f"{path} belongs to another user. Choose another place with --work-dir.")
    with suppress(OSError):  # a disk without permissions
        os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) & ~0o077)


def make_ordinary(path: str) -> None:
    """Give a private folder the permissions that the umask, or an inherited access list, gives a new one."""
    probe = Path(path, ".probe")
    probe.mkdir(exist_ok=True)
    mode = stat.S_IMODE(probe.stat().st_mode)
    probe.rmdir()
    with suppress(OSError):
        os.chmod(path, mode)


def remove_abandoned() -> None:
    """Remove this user's private folders whose processes were killed. A lock ends with its process."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError, locket.LockError):
            if _is_own(folder) and not folder.is_symlink() and (folder / _LOCKED).exists():
                with locket.lock_file(str(folder / _LOCK), timeout=0):
                    _remove(folder)


def _remove(folder: Path) -> None:
    """The files go before the mark, so that the next run finishes a removal that was interrupted."""
    shutil.rmtree(folder / "files", ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def private_folder() -> Iterator[str]:
    """An empty folder in the temporary folder. It is removed at the end or, after a kill, by the next run."""
    remove_abandoned()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).absolute()
    with locket.lock_file(str(folder / _LOCK)):
        try:
            (folder / _LOCKED).touch()  # only now, or another run could find the folder before it is locked
            (folder / "files").mkdir(mode=0o700)
            yield (folder / "files").as_posix()
        finally:
            _remove(folder)
