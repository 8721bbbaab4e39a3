"""The page's files, which are replaced whole and durably, and their history, in which a line of JSON is a change.

Other programs may edit the files meanwhile. The `Ledger` keeps files and history in step. Nothing else writes a label.
"""

import errno
import json
import os
import stat
import time
import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from scalecat.errors import ScalecatError
from scalecat.store.files import PathLike, write_whole

SETTLE_SECONDS = 0.2  # a file that changed more recently may be only half saved
VERSION = 1
HEADER = json.dumps({"scalecat": "history", "version": VERSION}).encode() + b"\n"

# What an edit can be made to. The values of the first two are the cells of a CSV file.
LABELS, AUDIT = "labels", "audit"
SKIPPED, REVIEWED = "skipped", "reviewed"  # marks on documents, which the history alone keeps
ADDED, RENAMED, DELETED = "added", "renamed", "deleted"  # the parts of the file of classes
YES = "yes"

Place = tuple[str, str]  # a document's id and text, or a class's name and nothing
Values = dict[Place, str]


class NotSaved(ScalecatError):
    """The disk refused. The file is as it was."""


class BrokenFile(ScalecatError):
    """The file cannot be read as labels, so it is left as it is."""


class ChangedMeanwhile(NotSaved):
    def __init__(self, name: str) -> None:
        super().__init__(f"Another program is writing {name}. Close it, then try again.")


def not_written(name: str, error: OSError) -> NotSaved:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "Free some space" if is_full else "Check its permissions, close it in other programs"
    return NotSaved(f"Cannot write {name} ({error.strerror}). Earlier answers are safe. {remedy}, then try again.")


def sync_folder(path: Path) -> None:
    """So that the file's name survives a power cut too."""
    with suppress(OSError):  # Windows and some network disks cannot
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class DurableFile:
    def __init__(self, path: PathLike) -> None:
        self.name = os.fspath(path)
        self.path = Path(os.path.realpath(path))  # a link stays a link
        self.content = b""  # as last read or written; empty if there was no file
        self._stamp: tuple[int, ...] | None = None  # of the file when it was last found to hold `content`
        self._is_new = True

    def _stamp_now(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _on_disk(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""

    def reread(self, trust_stamp: bool = True) -> bool:
        """Bring `content` up to date, and say whether it changed. A clock's tick can hide an edit from the stamp."""
        is_new, self._is_new = self._is_new, False
        try:
            stamp = self._stamp_now()
            if (trust_stamp and stamp == self._stamp) or self._on_disk() == self.content:
                self._stamp = stamp
                return False
            for _ in range(0 if is_new else 10):
                time.sleep(SETTLE_SECONDS)
                earlier, stamp = stamp, self._stamp_now()
                if stamp == earlier:
                    break
            self.content, self._stamp = self._on_disk(), stamp
        except OSError as error:
            raise NotSaved(f"Cannot read {self.name} ({error.strerror}). Check the path and its permissions.") from None
        return True

    def replace(self, content: bytes) -> None:
        """Returns once `content` would survive a power cut. A kill at any moment leaves the old file or the new."""

        def check_unchanged() -> None:
            stamp = self._stamp_now()
            if self._on_disk() != self.content or self._stamp_now() != stamp:
                raise ChangedMeanwhile(self.name)

        try:
            if self.path.exists() and not os.access(self.path, os.W_OK):
                raise PermissionError(errno.EACCES, "it is read-only")
            with write_whole(self.path, before_replacing=check_unchanged) as file:
                with suppress(OSError):  # a new file, or a disk without permissions
                    os.chmod(file.name, stat.S_IMODE(self.path.stat().st_mode))
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise not_written(self.name, error) from None
        self.content, self._stamp = content, None
        sync_folder(self.path)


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


class LedgerFile(DurableFile, ABC):
    """A file that holds some of the history's sheets. It has the last word, so every change begins by reading it."""

    version = 0  # grows whenever the values may have changed
    _is_parsed = True

    def refresh(self, trust_stamp: bool = True) -> None:
        """Take in an outside edit. Raises for as long as the file cannot be read."""
        if self.reread(trust_stamp) or not self._is_parsed:
            self._is_parsed = False
            self._parse()
            self._is_parsed = True
            self.version += 1

    @abstractmethod
    def _parse(self) -> None: ...

    @abstractmethod
    def values(self) -> Mapping[str, Values]: ...

    @abstractmethod
    def write(self, edits: Sequence[Edit]) -> None:
        """Make those of the edits that are to this file."""

    def _check_before(self, edits: Sequence[Edit]) -> None:
        values = self.values()
        if any(values[edit.sheet].get(edit.place, "") != edit.before for edit in edits):
            raise ChangedMeanwhile(self.name)


class Ledger:
    """The files have the last word. Whatever they hold that the history does not explain becomes a change of its own.

    A change is written to the files first. So if a kill keeps it from the history, the next start finds it.
    """

    def __init__(self, history: History, files: Sequence[LedgerFile]) -> None:
        self.history, self.files = history, files
        self._compared = {file.name: -1 for file in files}
        if not history.changes:
            edits = tuple(edit for file in files for edit in self._differences(file))
            if edits:
                history.add(Change(uuid.uuid4().hex, "start", "What the files held when the history began", edits))

    def _differences(self, file: LedgerFile) -> list[Edit]:
        if self._compared[file.name] == file.version:
            return []
        self._compared[file.name], edits = file.version, []
        for sheet, now in file.values().items():
            if now != (known := self.history.values[sheet]):
                pairs = ((place, known.get(place, ""), now.get(place, "")) for place in known | now)
                edits += [Edit(sheet, *place, before, after) for place, before, after in pairs if before != after]
        return edits

    def _record(self, what: str) -> None:
        for file in self.files:
            if edits := self._differences(file):
                self.history.add(Change(uuid.uuid4().hex, "outside", what.format(file.name), tuple(edits)))

    def sync(self, trust_stamp: bool = True) -> dict[str, BrokenFile | NotSaved]:
        """Take in outside edits. Returns why a file cannot be used, by its name."""
        problems: dict[str, BrokenFile | NotSaved] = {}
        for file in self.files:
            try:
                file.refresh(trust_stamp)
            except ChangedMeanwhile:
                pass  # the next refresh reads it
            except (BrokenFile, NotSaved) as error:
                problems[file.name] = error
        self._record("{} was edited outside the page")
        try:
            self.history.save()
        except NotSaved as error:
            problems[self.history.name] = error
        return problems

    def commit(self, change: Change) -> None:
        """Returns once the files and the history are on disk. Call `sync` before the change is planned."""
        try:
            for file in self.files:
                file.write(change.edits)
        except (BrokenFile, NotSaved):
            self._record("Only {} took a change that could not be saved whole")
            raise
        self.history.add(change)
        self.history.save()
