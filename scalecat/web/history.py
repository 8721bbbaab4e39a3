"""Every change to what the page keeps, in a file that only grows. One line of JSON is one change."""

import json
import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from scalecat.web.durable import DurableFile, not_written, sync_folder
from scalecat.web.rows import BrokenFile

VERSION = 1
HEADER = json.dumps({"scalecat": "history", "version": VERSION}).encode() + b"\n"

# What an edit can be made to. The values of the first two are the cells of a CSV file.
LABELS, AUDIT = "labels", "audit"
SKIPPED, REVIEWED = "skipped", "reviewed"  # marks on documents, which the history alone keeps
ADDED, RENAMED, DELETED = "added", "renamed", "deleted"  # the parts of the file of classes
YES = "yes"

Place = tuple[str, str]  # a document's id and text, or a class's name and nothing
Values = dict[Place, str]


class Edit(NamedTuple):
    sheet: str
    id: str
    text: str
    before: str  # empty if there was nothing
    after: str

    @property
    def place(self) -> Place:
        return self.id, self.text


class Renaming(NamedTuple):
    old: str
    new: str
    how: str  # "rename", "merge", or "split" where a merge is taken back and only some of `old` become `new`


@dataclass(frozen=True)
class Change:
    id: str
    kind: str  # "page", "undo", "outside", or "start" for what was there before any history
    what: str  # for people
    edits: tuple[Edit, ...]
    tab: str = ""
    undoes: str | None = None
    renaming: Renaming | None = None
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    def line(self) -> bytes:
        return json.dumps(vars(self)).encode() + b"\n"

    @classmethod
    def of_line(cls, line: bytes) -> "Change":
        fields = json.loads(line)
        edits = tuple(Edit(*edit) for edit in fields["edits"])
        return cls(**fields | {"edits": edits, "renaming": fields["renaming"] and Renaming(*fields["renaming"])})


class History:
    """`values` is what the changes add up to, by sheet. `like` is the file whose permissions a new history gets."""

    def __init__(self, path: str, like: str) -> None:
        self.name, self._like = path, like
        self.changes: list[Change] = []
        self.positions: dict[str, int] = {}
        self.values: defaultdict[str, Values] = defaultdict(dict)
        self._undone: set[str] = set()
        self._saved_changes = self._saved_bytes = 0
        self._read()
        self.inherited = len(self.changes)  # so many were made before this start

    def _read(self) -> None:
        file = DurableFile(self.name)
        file.reread()
        # A kill may have cut the last line short. `Ledger` finds that change again.
        lines = file.content.split(b"\n")[:-1]
        if lines and lines[0].rstrip() != HEADER.rstrip():
            raise BrokenFile(f"{self.name} is no history that this release can read. Upgrade scalecat, or move it.")
        for number, line in enumerate(lines[1:], start=2):
            try:
                self.add(Change.of_line(line))
            except (ValueError, KeyError, TypeError):
                raise BrokenFile(
                    f"{self.name}, line {number}: the change is damaged. Move the file to start a new history. "
                    "The labels stay as they are."
                ) from None
        self._saved_changes, self._saved_bytes = len(self.changes), sum(len(line) + 1 for line in lines)

    def find(self, id: str) -> Change | None:
        return self.changes[self.positions[id]] if id in self.positions else None

    def stands(self, change: Change) -> bool:
        """Whether it has not been taken back, or the taking back has."""
        return change.id not in self._undone

    def since(self, seen: int) -> Iterator[Change]:
        """The changes after the first `seen` that still have an effect. An undo cancels out with one of these."""
        for change in self.changes[seen:]:
            if self.stands(change) and (change.undoes is None or self.positions[change.undoes] < seen):
                yield change

    def add(self, change: Change) -> None:
        """In memory. `save` puts it on disk."""
        undone, is_taken_back = change.undoes, True
        while undone is not None:
            (self._undone.add if is_taken_back else self._undone.discard)(undone)
            undone, is_taken_back = self.changes[self.positions[undone]].undoes, not is_taken_back
        self.positions[change.id] = len(self.changes)
        self.changes.append(change)
        for edit in change.edits:
            self.values[edit.sheet].pop(edit.place, None)
            if edit.after:
                self.values[edit.sheet][edit.place] = edit.after

    def save(self) -> None:
        """Returns once every change would survive a power cut. A file that was deleted or cut is written again."""
        if self._saved_changes == len(self.changes):
            return
        mode = stat.S_IMODE(os.stat(self._like).st_mode) | stat.S_IWUSR if os.path.exists(self._like) else 0o666
        try:
            with open(self.name, "ab", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                if file.tell() < self._saved_bytes:
                    self._saved_changes = self._saved_bytes = 0
                lines = [b"" if self._saved_bytes else HEADER, *map(Change.line, self.changes[self._saved_changes :])]
                file.truncate(self._saved_bytes)  # what a failed write left
                file.write(b"".join(lines))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise not_written(self.name, error) from None
        if not self._saved_bytes:
            sync_folder(Path(self.name).absolute())
        self._saved_changes, self._saved_bytes = len(self.changes), self._saved_bytes + sum(map(len, lines))
