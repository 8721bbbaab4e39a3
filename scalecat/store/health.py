"""A quick look at whether a store's files are still there. Only reading its arrays checks their content."""

import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from scalecat.store.files import PathLike, is_local, locate, read_attributes
from scalecat.store.folders import read_receipt
from scalecat.store.versions import not_whole, open_root

LOCAL_FILES, REMOTE_FILES = 20_000, 200  # of a larger store, this many are looked at, evenly spread


def _spread(names: Sequence[str], count: int) -> Sequence[str]:
    return names[:: len(names) // count + 1]


def _files_without_receipt(data: str, count: int) -> list[str]:
    """The files that the metadata speaks of, in a store from before there were receipts."""
    state = json.dumps((read_attributes(data) or {}).get("state"))
    groups = [f"{block}/" for block in re.findall(r'\["url", "(\d+/\d+/\d+)"\]', state)]
    for shelf, rows in re.findall(r'\{"shelf": \["(\d+)", (\[[\d, ]*\])', state):
        groups += [f"{shelf}/{piece}/" for piece in range(len(json.loads(rows)))]
    fs, place = locate(data)
    names = []
    for group in ["", *_spread(groups, count // 20)]:
        names.append(f"{group}zarr.json")
        for array in (read_attributes(f"{data}/{group}".rstrip("/")) or {}).get("checksums", ()):
            try:
                shape = json.loads(fs.cat_file(f"{place}/{group}{array}/zarr.json"))["shape"]
            except (FileNotFoundError, ValueError):
                names.append(f"{group}{array}/zarr.json")
                continue
            if all(shape):  # an empty array has no chunk
                names.append(f"{group}{array}/c" + "/0" * len(shape))
    return names


def check_present(path: PathLike) -> None:
    root = open_root(path)
    data, count = root["data"], LOCAL_FILES if is_local(path) else REMOTE_FILES
    fs, place = locate(data)
    receipt = read_receipt(data) or {}
    names = _spread(sorted(receipt), count) if receipt else _files_without_receipt(data, count)

    def is_present(name: str) -> bool:
        if name.endswith("zarr.json") or name not in receipt:  # JSON may be reformatted and stay sound
            return bool(fs.isfile(f"{place}/{name}"))
        return bool(fs.isfile(f"{place}/{name}") and fs.size(f"{place}/{name}") == receipt[name].size)

    with ThreadPoolExecutor(16) as threads:
        missing = [name for name, present in zip(names, threads.map(is_present, names)) if not present]
    if missing:
        raise not_whole(path, root["kind"], f"{data}/{missing[0]}")
