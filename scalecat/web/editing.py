"""What a person can change on the page. A change applies only to what its maker saw, and only once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scalecat.errors import ScalecatError
from scalecat.labels.levels import moved
from scalecat.labels.spelling import plain
from scalecat.web.answers import Answers
from scalecat.web.auditing import AuditSheet
from scalecat.web.guards import Conflict
from scalecat.web.history import ADDED, AUDIT, DELETED, LABELS, REVIEWED, SKIPPED, YES, Change, Edit, Place, Renaming
from scalecat.web.renaming import check_changeable, followed, renaming_edits, renamings_since, within
from scalecat.web.undoing import undoing


class Maker(NamedTuple):
    change: str  # the change's id. The page sends a change again if its reply was lost
    tab: str
    seen: int  # how many changes of the history the class names on its screen reflect


class Answer(NamedTuple):
    key: str
    labels: Sequence[str] | None  # None takes the label away
    expected: Sequence[str] | None  # what the document had on the maker's screen
    add: bool = False  # to the labels that it has, whatever they are


def in_words(labels: Sequence[str] | None) -> str:
    return "Label removed" if labels is None else ", ".join(labels) or "No label applies"


def _are_same(one: Sequence[str] | None, other: Sequence[str] | None) -> bool:
    return one is other if one is None or other is None else set(one) == set(other)


class Editor:
    def __init__(self, answers: Answers, audit: AuditSheet) -> None:
        self.answers, self.audit, self.history = answers, audit, answers.history
        self.passed_over: set[str] = set()  # changes that could not be taken back, which Undo no longer offers

    def _is_new(self, maker: Maker, *files: str) -> bool:
        """Take in outside edits first. Raises if the history or one of the `files` cannot be used."""
        problems = self.answers.sync(trust_stamp=False)
        for name in (*files, self.history.name):
            if name in problems:
                raise problems[name]
        return maker.change not in self.history.positions

    def _all_files(self) -> list[str]:
        return [file.name for file in self.answers.ledger.files]

    def _commit(self, change: Change) -> None:
        try:
            self.answers.ledger.commit(change)
        finally:
            self.answers.follow()

    def _set(self, sheet: str, place: Place, after: str) -> Edit:
        return Edit(sheet, *place, self.history.values[sheet].get(place, ""), after)

    def _mark(self, sheet: str, place: Place, is_marked: bool) -> Iterator[Edit]:
        if (place in self.history.values[sheet]) != is_marked:
            yield self._set(sheet, place, YES if is_marked else "")

    def answer(self, maker: Maker, sheet: str, given: Sequence[Answer]) -> None:
        """All of the answers, or none. One that only confirms a label is recorded too, so that no undo removes it."""
        answers = self.answers
        if not self._is_new(maker, (self.audit if sheet == AUDIT else answers.file).name):
            return
        renamings, known = renamings_since(answers, maker.seen), list(answers.classes)
        edits: list[Edit] = []
        present: dict[str, Sequence[str] | None] = {}
        chosen = None
        now: Sequence[str] | None
        for key, typed, expected, add in {answer.key: answer for answer in given}.values():
            if sheet == AUDIT:
                place, now = self.audit.place(key), answers.audited.get(key)
            else:
                place, now = answers.document(key), answers.labels[key].labels if key in answers.labels else None
            answers.cells.cell(typed)
            chosen = labels = None if typed is None else answers.named(followed(typed, renamings), known)
            if add and labels:
                labels = [*(now or ()), *labels]
            elif not _are_same(now, labels) and not _are_same(now, expected and followed(expected, renamings)):
                present[key] = now
            edits.append(self._set(sheet, place, answers.cells.cell(labels)))
            if sheet == LABELS:
                edits += self._mark(REVIEWED, place, expected is not None and labels is not None)
                edits += self._mark(SKIPPED, place, False)
        if present:
            now = next(iter(present.values()))
            found = "has no label now" if now is None else f"is now labelled {in_words(now)}"
            sentence = f"The document {found}." if len(given) == 1 else f"{len(present):,} of the documents changed."
            raise Conflict(f"{sentence} That was done in another tab or in the file.", present)
        new = [Edit(ADDED, name, "", "", YES) for name in known[len(answers.classes) :]]
        what = in_words(chosen) if len(given) == 1 else f"{len(given):,} documents: {in_words(chosen)}"
        self._commit(Change(maker.change, "page", what, (*edits, *new), maker.tab))

    def skip(self, maker: Maker, key: str, is_skipped: bool) -> None:
        if self._is_new(maker):
            edit = self._set(SKIPPED, self.answers.document(key), YES if is_skipped else "")
            self._commit(Change(maker.change, "page", "Skipped" if is_skipped else "Put back", (edit,), maker.tab))

    def add_class(self, maker: Maker, typed: str) -> str:
        is_new = self._is_new(maker, self.answers.classes_file.name)
        (name,) = self.answers.named([typed], list(self.answers.classes))
        if is_new and name not in self.answers.classes:
            edit = self._set(ADDED, (name, ""), YES)
            self._commit(Change(maker.change, "page", f"Added the class {name}", (edit,), maker.tab))
        return name

    def rename(self, maker: Maker, old: str, typed: str, may_merge: bool) -> None:
        answers = self.answers
        if not self._is_new(maker, *self._all_files()):
            return
        check_changeable(answers, old)
        affected = within(answers, old)
        others = [name for name in answers.classes if name not in affected]
        (new,) = answers.named([typed], list(others))
        if new == old:
            return
        present = {plain(moved(name, old, new)) for name in affected if moved(name, old, new) != name}
        joined = [
            name
            for name in answers.classes
            if name != old and plain(name) in present and (name in others or name == new)
        ]
        if joined and not may_merge:
            raise Conflict(f"There is a class {joined[0]!r} already. To merge the two, choose Merge.")
        what = f"Merged {old} into {new}" if joined else f"Renamed {old} to {new}"
        renaming, edits = Renaming(old, new, "merge" if joined else "rename"), renaming_edits(answers, old, new)
        self._commit(Change(maker.change, "page", what, tuple(edits), maker.tab, renaming=renaming))

    def delete(self, maker: Maker, name: str) -> None:
        answers = self.answers
        if not self._is_new(maker, *self._all_files()):
            return
        check_changeable(answers, name)
        labels = [*(given.labels for given in answers.labels.values()), *answers.audited.values()]
        if used := sum(name in names for names in labels):
            raise Conflict(f"{name!r} is in use: {used:,} of the labels and audit answers. Merge it, or change those.")
        edits = [
            self._set(ADDED, place, "") for place in self.history.values[ADDED] if name in answers.respelt(place[:1])
        ]
        described = {first for first, _ in answers.described if answers.present_name(first) == name}
        edits += [self._set(DELETED, (first, ""), YES) for first in sorted(described)]
        self._commit(Change(maker.change, "page", f"Deleted the class {name}", tuple(edits), maker.tab))

    def undo(self, maker: Maker, id: str) -> int:
        """Returns how many documents keep a later label. A change that never arrived needs no undoing."""
        change = self.history.find(id)
        sheets = {edit.sheet for edit in change.edits} if change else set()
        is_simple = change is not None and change.renaming is None and AUDIT not in sheets
        files = [self.answers.file.name] if is_simple else self._all_files()
        if not self._is_new(maker, *files) or change is None or not self.history.stands(change):
            return 0
        if change.kind == "start":
            raise ScalecatError("The history began with these labels, so there is nothing earlier to go back to.")
        try:
            edits, renaming, left = undoing(self.answers, change)
        except Conflict:
            self.passed_over.add(id)
            raise
        verb, _, first = change.what.partition(": ") if change.kind == "undo" else ("", "", change.what)
        what = f"{'Did again' if verb == 'Took back' else 'Took back'}: {first}"
        self._commit(Change(maker.change, "undo", what, tuple(edits), maker.tab, id, renaming))
        self.passed_over.clear()
        return left
