"""What the listings of object stores and web servers mean."""

import posixpath
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from dask.base import tokenize
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

Details = dict[str, Any]
_CHANGED_BY_READING = ("atime", "time", "last_accessed_on")  # `time` is SFTP's and SMB's time of access


def is_file(fs: AbstractFileSystem, path: str) -> bool:
    """fsspec's own `isfile` answers "no" when the store fails."""
    if isinstance(fs, LocalFileSystem):
        return bool(fs.isfile(path))
    try:
        details = fs.info(path)
    except FileNotFoundError:
        return False
    return bool(details["type"] == "file")


def drop_folder_markers(found: Mapping[str, Details]) -> dict[str, Details]:
    """Consoles and Hadoop stand an empty object in for a folder: `pos/`, `pos_$folder$`, or `pos` beside `pos/1`."""
    folders = set()
    for place in found:
        while (place := place.rpartition("/")[0]) and place not in folders:
            folders.add(place)

    def is_marker(place: str, details: Details) -> bool:
        return not details["size"] and (place.endswith(("/", "_$folder$")) or place in folders)

    return {place: details for place, details in found.items() if not is_marker(place, details)}


def stamp_of(details: Details) -> str:
    """A hash of all that the store tells of a file. This is fsspec's `ukey`, without a request for each file."""
    return tokenize(sorted((key, str(value)) for key, value in details.items() if key not in _CHANGED_BY_READING))


def web_name(url: str) -> str:
    """The file's name, which goes into ids and gives the format. The query string is no part of it."""
    parts = urlsplit(url)
    return unquote(posixpath.basename(parts.path.rstrip("/"))) or str(parts.hostname)
