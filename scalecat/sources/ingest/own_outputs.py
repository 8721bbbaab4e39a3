"""Which files of a folder or an archive are scalecat's own outputs, and so no input."""

import json
import posixpath
from collections.abc import Callable, Collection, Mapping
from pathlib import PurePosixPath

from scalecat.sources.spreadsheet import AUDIT_COLUMNS, AUDIT_SHEET

MARKER_BYTES = 2**26  # a model's summary names all its classes
EXPORTS = "{:,} exports or unfilled sheets that scalecat wrote were passed over. To read one, give it as a source"
_FOLDER_MARKS = {"scalecat", "scalecat_work", "scalecat_cache"}  # a model or a corpus, a work folder, a cache


def is_receipt(name: str) -> bool:
    return name.endswith(".scalecat") and posixpath.basename(name).startswith(".")


def may_mark_output(name: str) -> bool:
    """Whether the file may say that its folder, or the file beside it, is ours."""
    return posixpath.basename(name) == "zarr.json" or is_receipt(name)


def own_outputs(
    names: Collection[str], read: Callable[[str], bytes], hashes: Callable[[list[str]], Mapping[str, str]]
) -> tuple[set[str], int]:
    """The names to pass over, and how many of them are exports, which a user may have meant to be read.

    A table that has changed since it was written is a person's work, and is read. So are our tables
    where there is nothing else, as in a folder of exports.
    """
    folders: set[PurePosixPath] = set()
    receipts: dict[str, tuple[str, list[str]]] = {}

    def in_our_folder(name: str) -> bool:
        return bool(folders) and not folders.isdisjoint(PurePosixPath(name).parents)

    for name in sorted(filter(may_mark_output, names), key=lambda name: name.count("/")):
        folder, last = posixpath.split(name)
        try:
            if is_receipt(name):
                receipt, output = json.loads(read(name)), posixpath.join(folder, last[1:].removesuffix(".scalecat"))
                if output in names:
                    receipts[output] = str(receipt["kind"]), list(receipt["xxh3_128"])
            elif not in_our_folder(name) and _FOLDER_MARKS & set(json.loads(read(name))["attributes"]):
                folders.add(PurePosixPath(folder))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            continue  # somebody else's file of that name

    tables = [name for name, (kind, _) in receipts.items() if kind.startswith("table of ")]
    unchanged = {name for name, digest in hashes(tables).items() if digest in receipts[name][1]} if tables else set()
    others = {name for name in names if name in receipts or is_receipt(name) or in_our_folder(name)} - set(tables)
    if len(others) + len(unchanged) == len(names):
        return others, 0
    exports = {f"table of {', '.join(columns)}" for columns in (AUDIT_SHEET, AUDIT_COLUMNS)}
    return others | unchanged, sum(receipts[name][0] in exports for name in unchanged)
