"""Paths, whole-file writes and checked JSON metadata, on any fsspec file system."""

import glob
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any

import fsspec
import xxhash
from fsspec.implementations.local import LocalFileSystem

from scalecat.errors import ScalecatError
from scalecat.store.faults import Denied, explained, read_only, storage_options

PathLike = str | os.PathLike[str]

# As in `zip://a.csv::b.zip` and `simplecache::s3://bucket/a.csv`.
_CHAIN = re.compile(r"(zip|tar)://.*::|(simple|file|block)cache::|\w+(://.*)?::\w+://")

CHECKSUM = "metadata_checksum"
# What scalecat reads of a group or a root. Other programs may add attributes of their own.
_COVERED = ("state", "checksums", "encoding-type", "shape", "rows", "kind", "format_version", "generation", "summary")


def is_web(url: PathLike) -> bool:
    return os.fspath(url).startswith(("http://", "https://"))


def locate(url: PathLike) -> tuple[fsspec.AbstractFileSystem, str]:
    url = os.fspath(url)
    if is_web(url):
        from scalecat.store.web import WebFileSystem  # aiohttp is slow to import

        return WebFileSystem(), url.replace(" ", "%20")
    # fsspec takes every `::` for a chain of file systems, but a file's name may hold one too. No name holds a NUL.
    disguised = url if _CHAIN.match(url) else url.replace("::", "\0")
    try:
        fs, path = fsspec.core.url_to_fs(disguised, **(storage_options(url) or {}))
    except (ImportError, ValueError) as error:
        raise ScalecatError(f"Cannot open {url}: {error}. Check the URL's scheme.") from None
    return fs, path.replace("\0", "::")


@contextmanager
def _reaching(url: PathLike) -> Iterator[tuple[fsspec.AbstractFileSystem, str]]:
    """`locate`, for a fresh look at the store. Its failures are explained."""
    fs, path = locate(url)
    fs.invalidate_cache()
    with explained(url):
        yield fs, path


def printable(name: str) -> str:
    r"""A file name as text that can be stored. A byte that is not UTF-8 becomes an escape, as in `caf\xe9`."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def is_local(url: PathLike) -> bool:
    return isinstance(locate(url)[0], LocalFileSystem)


def absolute(url: PathLike) -> str:
    """The same place, named so that a worker with another working directory finds it."""
    return locate(url)[1] if is_local(url) else os.fspath(url).rstrip("/")


def is_file(url: PathLike) -> bool:
    with _reaching(url) as (fs, path):
        return bool(fs.isfile(path))


def exists(url: PathLike) -> bool:
    if is_local(url):
        return os.path.lexists(absolute(url))
    return is_file(url) or bool(children(os.fspath(url)))


def head(url: PathLike) -> bytes:
    """The first few kilobytes of a file."""
    with _reaching(url) as (fs, path):
        return bytes(fs.head(path, 4096))


def read_bytes(url: PathLike, start: int | None = None, end: int | None = None) -> bytes:
    with _reaching(url) as (fs, path):
        return bytes(fs.cat_file(path, start=start, end=end))


def move(url: str, target: str) -> None:
    """Move a file or a folder within one file system. An object store copies, then deletes."""
    destination = locate(target)[1]
    with _reaching(url) as (fs, path):
        if isinstance(fs, LocalFileSystem):
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            os.rename(path, destination)
            return
        # File by file, because fsspec's own `mv` takes brackets in a name for a pattern.
        for name in fs.find(path):
            fs.cp_file(name, destination + name.removeprefix(path))
            fs.rm_file(name)


def file_sizes(url: str) -> dict[str, int]:
    """The files at any depth in a folder, by their paths within it. A link counts as a file."""
    with _reaching(url) as (fs, path):
        listing = fs.find(path, detail=True)
    inside = [name for name in listing if name.startswith(f"{path}/") and not name.endswith("/")]
    return {name.removeprefix(f"{path}/"): listing[name]["size"] for name in inside}


def remove(url: str) -> None:
    with _reaching(url) as (fs, path), suppress(FileNotFoundError):
        if isinstance(fs, LocalFileSystem) or not glob.has_magic(path):
            fs.rm(path, recursive=True)
            return
        # File by file, because a remote `rm` takes `run[1]` for a pattern, and would delete `run1` in its place.
        for name in fs.find(path):
            fs.rm_file(name)


def children(url: str) -> list[str]:
    """Names directly inside a folder; none if there is no such folder."""
    with _reaching(url) as (fs, path):
        if not fs.isdir(path):
            return []
        entries = [entry for entry in fs.ls(path, detail=True) if entry["name"].rstrip("/") != path]
        if not is_local(url):  # some object stores go on listing a folder after its last file is deleted
            entries = [e for e in entries if e["type"] == "file" or any(files for _, _, files in fs.walk(e["name"]))]
    return sorted(entry["name"].rstrip("/").rsplit("/", 1)[-1] for entry in entries)


def is_draft(name: str) -> bool:
    """Whether `write_whole` or Zarr gives this name to a file while it is being written."""
    return re.search(r"\.[0-9a-f]{8,32}\.partial$", name) is not None


@contextmanager
def write_whole(url: PathLike, before_replacing: Callable[[], None] = lambda: None) -> Iterator[IO[bytes]]:
    """Open a file that appears, or replaces its predecessor, only if the block and `before_replacing` end well.

    This replaces anything. For a path that the user chose, use `overwriting.write_file`.
    """
    if is_web(url):
        raise read_only(os.fspath(url))
    fs, path = locate(url)
    if fs.async_impl:
        # An object store has no rename, but shows an upload only once it is committed.
        with explained(url):
            upload = fs.open(path, "wb", autocommit=False)
            try:
                yield upload
                before_replacing()
            except BaseException:
                upload.discard()
                upload.closed = True  # or the garbage collector would flush it
                raise
            upload.close()
            upload.commit()
        return
    if not isinstance(fs, LocalFileSystem):
        # The others, such as `memory://`, may empty the old file as soon as it is opened.
        with tempfile.TemporaryFile() as draft:
            yield draft
            before_replacing()
            draft.seek(0)
            with fs.open(path, "wb") as target:
                shutil.copyfileobj(draft, target)
        return
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    partial = os.path.join(folder, f".{name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
        before_replacing()
        os.replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)


def write_bytes(url: PathLike, content: bytes | memoryview) -> None:
    with write_whole(url) as file:
        file.write(content)


def read_attributes(url: str) -> dict[str, Any] | None:
    """The attributes of the Zarr group at `url`, or None where there is no readable one.

    Groups are plain JSON here, not `zarr.open_group`: `scalecat info` then needs no NumPy.
    """
    fs, path = locate(url)
    if is_web(url) and "?" in url:  # nothing lies below a query string
        return None
    try:
        with explained(url):
            # With a start, s3fs sends no HEAD first, whose answer has no body to say why it failed.
            content = fs.cat_file(f"{path}/zarr.json", start=0)
    except Denied:
        # Without the right to list, a store answers "denied" for a key that does not exist.
        if fs.isfile(path):
            return None
        raise
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        return dict(json.loads(content)["attributes"])
    except (ValueError, KeyError, TypeError):
        return None


def write_attributes(url: str, attributes: Mapping[str, object]) -> None:
    """Write a Zarr group's metadata in one atomic step, which is how anything is marked complete."""
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    write_bytes(f"{url}/zarr.json", json.dumps(group).encode())


def _checksum(attributes: Mapping[str, Any]) -> str:
    """It is of the values, so the file may be reformatted."""
    as_read = json.loads(json.dumps([attributes.get(name) for name in _COVERED]))
    return xxhash.xxh3_64_hexdigest(json.dumps(as_read, sort_keys=True).encode())


def with_checksum(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {**attributes, CHECKSUM: _checksum(attributes)}


def is_intact(attributes: Mapping[str, Any], required: bool = False) -> bool:
    """Earlier releases wrote no checksum, so its absence is a fault only where it is `required`."""
    return attributes[CHECKSUM] == _checksum(attributes) if CHECKSUM in attributes else not required
