"""The rule of `overwriting.py` for a folder that is deleted whole, such as a store's generation.

The receipt lies inside the folder, and lists its files with their sizes and hashes.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from scalecat.store.files import file_sizes, is_draft, read_attributes, remove, write_attributes
from scalecat.store.overwriting import content_hash, is_forced, refusal

RECEIPT = "scalecat-receipt"  # a Zarr group, so that Zarr's tools do not stumble over it
_RECEIPT_FILE = f"{RECEIPT}/zarr.json"
HASHED_BYTES = 256 * 2**20  # the client cannot read a large corpus back, so there most files are known by size

# Zarr's metadata and chunks, and either while it is being written.
_ZARR_FILE = re.compile(r"(^|/)(zarr\.json|c(/\d+)*|[^/]*\.[0-9a-f]{8,32}\.partial)$")
_LEFT_BY_FILE_BROWSERS = re.compile(r"(^|/)(\.DS_Store|Thumbs\.db|desktop\.ini)$")


class Entry(NamedTuple):
    size: int
    hash: str | None


def zarr_files(url: str) -> dict[str, int]:
    """The sizes of the files that Zarr could have written."""
    return {name: size for name, size in file_sizes(url).items() if _ZARR_FILE.search(name)}


def remove_drafts(url: str, names: Iterable[str]) -> None:
    """Remove those of a folder's files that a killed process left half-written."""
    for name in filter(is_draft, names):
        remove(f"{url}/{name}")


def _hashes(url: str, names: Sequence[str]) -> dict[str, str]:
    with ThreadPoolExecutor(16) as threads:  # an object store is slow to answer
        return dict(zip(names, threads.map(content_hash, [f"{url}/{name}" for name in names])))


def write_receipt(url: str, sizes: Mapping[str, int]) -> None:
    """Record these files of the folder as scalecat's. Up to HASHED_BYTES are hashed, from the top down."""
    names = sorted(set(sizes) - {_RECEIPT_FILE}, key=lambda name: (name.count("/"), name))
    hashed, total = [], 0
    for name in names:
        cost = max(sizes[name], 2**16)  # opening a file takes time, however small it is
        if total + cost <= HASHED_BYTES:
            hashed.append(name)
            total += cost
    hashes = _hashes(url, hashed)
    write_attributes(f"{url}/{RECEIPT}", {"files": {name: Entry(sizes[name], hashes.get(name)) for name in names}})


def read_receipt(url: str) -> dict[str, Entry] | None:
    attributes = read_attributes(f"{url}/{RECEIPT}")
    if attributes is None or "files" not in attributes:
        return None
    return {name: Entry(*entry) for name, entry in attributes["files"].items()}


def added_or_changed(url: str) -> list[str]:
    """The files in a folder that are a person's work. Without a receipt, those that are no part of a Zarr store."""
    sizes, receipt = file_sizes(url), read_receipt(url)
    names = sorted(name for name in sizes if name != _RECEIPT_FILE and not _LEFT_BY_FILE_BROWSERS.search(name))
    if receipt is None:
        return [name for name in names if not _ZARR_FILE.search(name)]
    hashes = _hashes(url, [name for name in names if name in receipt and receipt[name].hash])
    return [name for name in names if receipt.get(name) != Entry(sizes[name], hashes.get(name))]


def check_folder(url: str) -> None:
    """Refuse to go on if deleting this folder would lose a person's work."""
    if not is_forced() and (names := added_or_changed(url)):
        others = f" (like {len(names) - 1:,} more in {url})" if len(names) > 1 else ""
        raise refusal(f"{url}/{names[0]} was added or changed after scalecat wrote its folder{others}")
