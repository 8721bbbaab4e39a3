"""What the listings of object stores and web servers mean."""

import os
import posixpath
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from dask.base import tokenize
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

Details = dict[str, Any]
_CHANGED_BY_READING = ("atime", "time", "last_accessed_on")  # `time` is SFTP's and SMB's time of access
_VERSIONS = ("version", "ETag", "etag", "mtime", "created")  # as stores call it, the most telling first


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


def local_details(status: os.stat_result) -> Details:
    """A program can put the time of modification back, as `cp -p` does, but not the time of change."""
    return {"size": status.st_size, "version": f"{status.st_mtime_ns} {status.st_ctime_ns}"}


def version_of(details: Details) -> str:
    """Unlike the stamp, this is the same in a folder's listing and in the answer about one file. It may be empty."""
    version = next((details[key] for key in _VERSIONS if details.get(key)), "")
    return str(version.timestamp() if isinstance(version, datetime) else version).strip('"')


def web_name(url: str) -> str:
    """The file's name, which goes into ids and gives the format. The query string is no part of it."""
    parts = urlsplit(url)
    return unquote(posixpath.basename(parts.path.rstrip("/"))) or str(parts.hostname)
