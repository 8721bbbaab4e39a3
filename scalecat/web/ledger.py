"""The page's files and their history, kept in step. Nothing else writes a label."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Protocol

from scalecat.web.durable import ChangedMeanwhile, NotSaved
from scalecat.web.history import Change, Edit, History, Values
from scalecat.web.rows import BrokenFile


class Kept(Protocol):
    """A file that holds some of the history's sheets, and that other programs may edit."""

    name: str
    version: int  # grows whenever the content changes

    def refresh(self, trust_stamp: bool = True) -> None: ...

    def values(self) -> Mapping[str, Values]: ...

    def write(self, edits: Sequence[Edit]) -> None:
        """Make those of the edits that are to this file. If one's `before` is not there, raise `NotSaved`."""


class Ledger:
    """The files have the last word. Whatever they hold that the history does not explain becomes a change of its own.

    A change is written to the files first. So if a kill keeps it from the history, the next start finds it.
    """

    def __init__(self, history: History, files: Sequence[Kept]) -> None:
        self.history, self.files = history, files
        self._compared = {file.name: -1 for file in files}
        if not history.changes:
            edits = tuple(edit for file in files for edit in self._differences(file))
            if edits:
                history.add(Change(uuid.uuid4().hex, "start", "What the files held when the history began", edits))

    def _differences(self, file: Kept) -> list[Edit]:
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
