"""The rule for every output: replace only what scalecat wrote and nobody has changed.

A hidden receipt beside each output holds a hash of its content. It names no path and no time, so it
stays true when the folder is copied. Call `check_file` before the long work, and write with `write_file`,
which checks again.

A folder that is deleted whole, such as a store's generation, has its receipt inside. That lists its files with
their sizes and hashes.
"""

import hashlib
import io
import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import IO, NamedTuple, cast

import xxhash

from scalecat.errors import ScalecatError, warn
from scalecat.store import files
from scalecat.store.files import PathLike

_force = ContextVar("force", default=False)
RECEIPT = "scalecat-receipt"  # a Zarr group, so that Zarr's tools do not stumble over it
_RECEIPT_FILE = f"{RECEIPT}/zarr.json"
HASHED_BYTES = 256 * 2**20  # the client cannot read a large corpus back, so there most files are known by size

# Zarr's metadata and chunks, and either while it is being written.
_ZARR_FILE = re.compile(r"(^|/)(zarr\.json|c(/\d+)*|[^/]*\.[0-9a-f]{8,32}\.partial)$")
_LEFT_BY_FILE_BROWSERS = re.compile(r"(^|/)(\.DS_Store|Thumbs\.db|desktop\.ini)$")


@dataclass(frozen=True)
class FileKind:
    """What an output is. `recognise` says whether a file without a receipt could be one."""

    name: str
    recognise: Callable[[PathLike], bool] = lambda path: False


BAD_RECORDS = FileKind("list of bad records", lambda path: files.head(path).startswith(b'{"file": '))


@contextmanager
def forced(force: bool = True) -> Iterator[None]:
    """Within this block, outputs replace what a person made or changed, as with `--force`."""
    token = _force.set(force or _force.get())
    try:
        yield
    finally:
        _force.reset(token)


def is_forced() -> bool:
    return _force.get()


def refusal(problem: str) -> ScalecatError:
    return ScalecatError(
        f"{problem}, so it will not be overwritten. Move it, choose another output path, or give --force to replace it."
    )


def real_path(path: PathLike) -> str:
    """One name for a place, however it was spelt and whatever links lead to it."""
    fs, place = files.locate(path)
    return os.path.realpath(place) if files.is_local(path) else str(fs.unstrip_protocol(place))


def check_not_input(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse to replace an input, a folder that holds one, or a part of one. Force changes nothing here."""
    if not files.exists(path):
        return
    target = f"{real_path(path)}/"
    for input_path in inputs:
        source = f"{real_path(input_path)}/"
        if source.startswith(target) or target.startswith(source):
            raise ScalecatError(f"{path} is also an input, so it will not be overwritten. Choose another output path.")


def content_hash(path: PathLike) -> str:
    fs, place = files.locate(path)
    with fs.open(place, "rb") as file:
        return stream_hash(file)


def stream_hash(file: IO[bytes]) -> str:
    return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]


def unused_name(path: PathLike) -> str:
    """Where to move `out.csv` aside: `out.old.csv`, or else `out.old-2.csv`, and so on."""
    stem, suffix = posixpath.splitext(files.absolute(path))
    candidate, number = f"{stem}.old{suffix}", 1
    while files.exists(candidate):
        number += 1
        candidate = f"{stem}.old-{number}{suffix}"
    return candidate


def warn_moved(path: PathLike, aside: str) -> None:
    warn(f"There is no record of whether {path} was changed after it was written, so it was moved to {aside}.")


def _receipt_url(path: PathLike) -> str:
    folder, name = posixpath.split(files.absolute(path))
    return posixpath.join(folder, f".{name}.scalecat")


def _recorded_hashes(path: PathLike, kind: FileKind) -> list[str]:
    try:
        receipt = json.loads(files.read_bytes(_receipt_url(path)))
        return list(receipt["xxh3_128"]) if receipt["kind"] == kind.name else []
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return []


def _write_receipt(path: PathLike, kind: FileKind, hashes: list[str]) -> None:
    files.write_bytes(_receipt_url(path), json.dumps({"kind": kind.name, "xxh3_128": hashes}).encode())


def is_as_written(path: PathLike, kind: FileKind, content: bytes) -> bool:
    """Whether the receipt of the output at `path` vouches for this content."""
    return xxhash.xxh3_128_hexdigest(content) in _recorded_hashes(path, kind)


def check_file(path: PathLike, kind: FileKind, inputs: Iterable[PathLike] = ()) -> bool:
    """Whether the file now at `path` must be moved aside, and not replaced. Raises if it has to stay."""
    if not files.exists(path):
        return False
    check_not_input(path, inputs)
    fs, place = files.locate(path)
    if not fs.isfile(place):
        raise ScalecatError(f"{path} is not a file, so it will not be overwritten. Choose another output path.")
    if is_forced() or fs.size(place) == 0:
        return False
    recorded = _recorded_hashes(path, kind)
    if recorded and content_hash(path) in recorded:
        return False
    recognised = kind.recognise(path)  # first, since it may raise with a more telling reason
    if recorded:
        raise refusal(f"{path} has been changed since scalecat wrote it")
    if not recognised:
        raise refusal(f"{path} exists and is not a {kind.name} as scalecat writes it")
    return True


class _Hashing(io.RawIOBase):
    """Hashes what passes through it to `file`, which saves reading an upload back."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.digest = file, xxhash.xxh3_128()

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.digest.update(data)
        return self.file.write(data)

    def tell(self) -> int:
        return self.file.tell()


@contextmanager
def write_file(path: PathLike, kind: FileKind) -> Iterator[IO[bytes]]:
    """Open an output, which cannot seek. If the block ends well and the rule allows, it replaces `path`."""

    def make_way() -> None:
        if check_file(path, kind):
            aside = unused_name(path)
            files.move(files.absolute(path), aside)
            warn_moved(path, aside)
        # The receipt vouches for both files while one replaces the other, in case the run is killed.
        _write_receipt(path, kind, [hashing.digest.hexdigest(), *_recorded_hashes(path, kind)])

    with files.write_whole(path, before_replacing=make_way) as file:
        hashing = _Hashing(file)
        yield cast(IO[bytes], hashing)
    _write_receipt(path, kind, [hashing.digest.hexdigest()])


class ReceiptEntry(NamedTuple):
    size: int
    hash: str | None


def zarr_files(url: str) -> dict[str, int]:
    """The sizes of the files that Zarr could have written."""
    return {name: size for name, size in files.file_sizes(url).items() if _ZARR_FILE.search(name)}


def _hashes(url: str, names: Sequence[str]) -> dict[str, str]:
    with ThreadPoolExecutor(16) as threads:  # an object store is slow to answer
        return dict(zip(names, threads.map(content_hash, [f"{url}/{name}" for name in names])))


def write_receipt(url: str) -> None:
    """Record the folder's Zarr files as scalecat's. Up to HASHED_BYTES are hashed, from the top down."""
    sizes = zarr_files(url)
    names = sorted(set(sizes) - {_RECEIPT_FILE}, key=lambda name: (name.count("/"), name))
    hashed, total = [], 0
    for name in names:
        cost = max(sizes[name], 2**16)  # opening a file takes time, however small it is
        if total + cost <= HASHED_BYTES:
            hashed.append(name)
            total += cost
    hashes = _hashes(url, hashed)
    entries = {name: ReceiptEntry(sizes[name], hashes.get(name)) for name in names}
    files.write_attributes(f"{url}/{RECEIPT}", {"files": entries})


def read_receipt(url: str) -> dict[str, ReceiptEntry] | None:
    attributes = files.read_attributes(f"{url}/{RECEIPT}")
    if attributes is None or "files" not in attributes:
        return None
    return {name: ReceiptEntry(*entry) for name, entry in attributes["files"].items()}


def added_or_changed(url: str) -> list[str]:
    """The files in a folder that are a person's work. Without a receipt, those that are no part of a Zarr store."""
    sizes, receipt = files.file_sizes(url), read_receipt(url)
    names = sorted(name for name in sizes if name != _RECEIPT_FILE and not _LEFT_BY_FILE_BROWSERS.search(name))
    if receipt is None:
        return [name for name in names if not _ZARR_FILE.search(name)]
    hashes = _hashes(url, [name for name in names if name in receipt and receipt[name].hash])
    return [name for name in names if receipt.get(name) != ReceiptEntry(sizes[name], hashes.get(name))]


def check_folder(url: str) -> None:
    """Refuse to go on if deleting this folder would lose a person's work."""
    if not is_forced() and (names := added_or_changed(url)):
        others = f" (like {len(names) - 1:,} more in {url})" if len(names) > 1 else ""
        raise refusal(f"{url}/{names[0]} was added or changed after scalecat wrote its folder{others}")
