"""Paths and whole-file writes, on any fsspec file system."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from scalecat.errors import ScalecatError

PathLike = str | os.PathLike[str]


def locate(url: PathLike) -> tuple[fsspec.AbstractFileSystem, str]:
    try:
        fs, path = fsspec.core.url_to_fs(os.fspath(url))
    except (ImportError, ValueError) as error:
        raise ScalecatError(f"Cannot open {url}: {error}. Check the URL's scheme.") from None
    return fs, path


def is_local(url: PathLike) -> bool:
    return isinstance(locate(url)[0], LocalFileSystem)


def absolute(url: PathLike) -> str:
    """The same place, named so that a worker with another working directory finds it."""
    return locate(url)[1] if is_local(url) else os.fspath(url).rstrip("/")


def remove(url: str) -> None:
    fs, path = locate(url)
    fs.invalidate_cache()
    with suppress(FileNotFoundError):
        fs.rm(path, recursive=True)


def children(url: str) -> list[str]:
    """Names directly inside a folder; none if there is no such folder."""
    fs, path = locate(url)
    fs.invalidate_cache()
    if not fs.isdir(path):
        return []
    entries = [entry for entry in fs.ls(path, detail=True) if entry["name"].rstrip("/") != path]
    if not is_local(url):  # some object stores go on listing a folder after its last file is deleted
        entries = [e for e in entries if e["type"] == "file" or any(files for _, _, files in fs.walk(e["name"]))]
    return sorted(entry["name"].rstrip("/").rsplit("/", 1)[-1] for entry in entries)


@contextmanager
def write_whole(url: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that appears, or replaces its predecessor, only if the block ends well."""
    fs, path = locate(url)
    if not isinstance(fs, LocalFileSystem):
        # An object store has no rename, but shows an upload only once it is committed.
        upload = fs.open(path, "wb", autocommit=False)
        try:
            yield upload
        except BaseException:
            upload.discard()
            upload.closed = True  # or the garbage collector would flush it
            raise
        upload.close()
        upload.commit()
        return
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    partial = os.path.join(folder, f".{name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
        os.replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)


def read_attributes(url: str) -> dict[str, Any] | None:
    """The attributes of the Zarr group at `url`, or None where there is no readable one.

    Groups are plain JSON here, not `zarr.open_group`: `scalecat info` then needs no NumPy.
    """
    fs, path = locate(url)
    try:
        return dict(json.loads(fs.cat_file(f"{path}/zarr.json"))["attributes"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


def write_attributes(url: str, attributes: dict[str, Any]) -> None:
    """Write a Zarr group's metadata in one atomic step, which is how anything is marked complete."""
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    with write_whole(f"{url}/zarr.json") as file:
        file.write(json.dumps(group).encode())
