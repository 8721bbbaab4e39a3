"""Notice that a file is no longer the one that was listed. Pieces of two versions would lose and repeat records."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from fsspec.implementations.local import LocalFileSystem

from scalecat.errors import RunError, ScalecatError
from scalecat.sources.ingest.listing import File
from scalecat.sources.ingest.remote import local_details, version_of
from scalecat.store.faults import explained
from scalecat.store.files import locate, printable


def _check(file: File) -> None:
    fs, path = locate(file.url)
    fs.invalidate_cache(path)
    try:
        with explained(file.url):
            details = local_details(os.stat(path)) if isinstance(fs, LocalFileSystem) else fs.info(path)
    except (FileNotFoundError, NotADirectoryError):
        change = "changed while it was being read: it is gone, or a worker cannot see it"
    else:
        if (details["size"] or 0) == file.size and file.version in ("", version_of(details)):
            return
        change = "changed while it was being read"
    raise ScalecatError(
        f"{printable(file.url)} {change}. Run the command again when nothing writes to it, or give a copy of it."
    ) from None


@contextmanager
def unchanged(file: File) -> Iterator[None]:
    """Raise unless the file is still as it was listed once the block has read it.

    One look afterwards covers the whole time since the listing, and costs a remote store only one request.
    """
    try:
        yield
    except RunError:
        raise
    except Exception:
        _check(file)  # a file that is half rewritten looks damaged, and the change is the cause to name
        raise
    _check(file)
