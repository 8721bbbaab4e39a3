"""What a labels file cannot tell: the classes that have no label yet, and what became of those of `--classes`."""

import json
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from scalecat.errors import ScalecatError
from scalecat.sources.label_sets import NO_LABEL, joined, split_cell
from scalecat.web.durable import ChangedMeanwhile, DurableFile, kept_busy
from scalecat.web.history import ADDED, DELETED, RENAMED, YES, Edit, Values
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
        self.file, self.name = DurableFile(path), path
        self.added: list[str] = []
        self.renamed: dict[str, str] = {}  # from a name in --classes to the present one
        self.deleted: list[str] = []  # names in --classes
        self.version = 0
        self._parsed = b""
        self.refresh()

    def refresh(self, trust_stamp: bool = True) -> None:
        self.file.reread(trust_stamp)
        if self.file.content == self._parsed:
            return
        try:
            found = json.loads(self.file.content or b'{"added": [], "renamed": {}}')
            added, deleted = list(map(str, found["added"])), list(map(str, found.get("deleted", [])))
            renamed = {old: str(new) for old, new in found["renamed"].items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            raise BrokenFile(f"{self.name} is not a list of classes as scalecat writes it. Move it.") from None
        self.added, self.renamed, self.deleted, self._parsed = added, renamed, deleted, self.file.content
        self.version += 1

    def values(self) -> dict[str, Values]:
        return {
            ADDED: {(name, ""): YES for name in self.added},
            RENAMED: {(name, ""): new for name, new in self.renamed.items()},
            DELETED: {(name, ""): YES for name in self.deleted},
        }

    def write(self, edits: Sequence[Edit]) -> None:
        if not (mine := [edit for edit in edits if edit.sheet in (ADDED, RENAMED, DELETED)]):
            return
        self.refresh(trust_stamp=False)
        values = self.values()
        for edit in mine:
            if values[edit.sheet].get(edit.place, "") != edit.before:
                raise kept_busy(self.name)
            values[edit.sheet][edit.place] = edit.after
        added, renamed, deleted = ({name: own for (name, _), own in part.items() if own} for part in values.values())
        # A new name stands where the old one stood, so that the classes keep their number keys.
        successors = dict(zip((n for n in self.added if n not in added), (n for n in added if n not in self.added)))
        in_order = dict.fromkeys([*(successors.get(name, name) for name in self.added), *added])
        content = {"added": [name for name in in_order if name in added], "renamed": renamed, "deleted": list(deleted)}
        try:
            self.file.replace(json.dumps(content, ensure_ascii=False, indent=2).encode())
        except ChangedMeanwhile:
            raise kept_busy(self.name) from None
        self.refresh()
