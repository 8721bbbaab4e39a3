"""What a labels file cannot tell: the classes that have no label yet, and the new names of those of `--classes`."""

import json
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache

from scalecat.errors import ScalecatError
from scalecat.labels.levels import moved
from scalecat.sources.label_sets import NO_LABEL, joined, split_cell
from scalecat.web.durable import ChangedMeanwhile, DurableFile, NotSaved
from scalecat.web.rows import BrokenFile

LONGEST_NAME = 200


class Cells:
    """Class names to the cell of a labels file and back, as `train` reads it."""

    def __init__(self, multi_label: bool, separator: str | None) -> None:
        self.multi_label, self.separator = multi_label, separator
        self.names = lru_cache(2**16)(self._names)

    def _names(self, cell: str) -> tuple[str, ...] | None:
        if not self.multi_label:
            return (cell,) if cell.strip() else None
        names = split_cell(cell, self.separator)
        return None if names is None else tuple(names)

    def cell(self, names: Sequence[str] | None) -> str:
        if names is None:
            return ""
        if not self.multi_label and len(names) != 1:
            raise ScalecatError("Choose exactly one class. For any number of them, start with --multi-label.")
        return joined(dict.fromkeys(names)) if self.multi_label else names[0]

    def checked(self, typed: str) -> str:
        """A new class's name, tidied, if a cell can hold it."""
        name = " ".join(typed.split())
        if not 0 < len(name) <= LONGEST_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
            raise ScalecatError(f"A class needs a name of 1 to {LONGEST_NAME} printable characters. Type another.")
        if self.multi_label and any(self.names(joined([name] * n)) != (name,) * n for n in (1, 2)):
            raise ScalecatError(f"{name!r} would be read back as a list of labels, or as {NO_LABEL}. Type another.")
        return name


class ClassesFile:
    def __init__(self, path: str) -> None:
        self.file = DurableFile(path)
        self.added: list[str] = []
        self.renamed: dict[str, str] = {}
        self._read()

    def _read(self) -> None:
        self.file.reread(trust_stamp=False)
        try:
            found = json.loads(self.file.content or b'{"added": [], "renamed": {}}')
            self.added = [str(name) for name in found["added"]]
            self.renamed = {old: str(new) for old, new in found["renamed"].items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            raise BrokenFile(f"{self.file.name} is not a list of classes as scalecat writes it. Move it.") from None

    def add(self, names: Sequence[str]) -> None:
        self._read()
        self._write([*self.added, *names], self.renamed)

    def rename(self, old: str, new: str, described: Collection[str]) -> None:
        """`described` has the names in `--classes`."""
        self._read()
        present = {name: self.renamed.get(name, name) for name in described}
        changed = {name: moved(now, old, new) for name, now in present.items() if moved(now, old, new) != now}
        self._write([*(moved(name, old, new) for name in self.added), new], self.renamed | changed)

    def _write(self, added: list[str], renamed: dict[str, str]) -> None:
        added = list(dict.fromkeys(added))
        try:
            self.file.replace(json.dumps({"added": added, "renamed": renamed}, ensure_ascii=False, indent=2).encode())
        except ChangedMeanwhile:
            raise NotSaved(f"Another program is writing {self.file.name}. Try again.") from None
        self.added, self.renamed = added, renamed
