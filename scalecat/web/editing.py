"""What a person can change on the page. A change applies only to what its maker saw, and only once.

Taking a change back never overwrites what somebody did afterwards.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from scalecat.errors import ScalecatError
from scalecat.labels.classes import ancestors, moved, plain, some_of
from scalecat.web.answers import Answers
from scalecat.web.guards import Conflict
from scalecat.web.history import (
    ADDED,
    AUDIT,
    DELETED,
    LABELS,
    RENAMED,
    REVIEWED,
    SKIPPED,
    YES,
    Change,
    Edit,
    Place,
    Renaming,
)
from scalecat.web.labels_file import AuditSheet

ON_DOCUMENTS = (LABELS, AUDIT, SKIPPED)
KEPT = ". These documents keep their later label: "


def renamings_since(answers: Answers, seen: int) -> list[Renaming]:
    """Those that took a whole class along, after the first `seen` changes of the history."""
    renamings = (change.renaming for change in answers.history.since(seen))
    return [renaming for renaming in renamings if renaming and renaming.how != "split"]


def followed(names: Sequence[str], renamings: Iterable[Renaming]) -> tuple[str, ...]:
    for old, new, _ in renamings:
        names = [moved(old if plain(name) == plain(old) else name, old, new) for name in names]
    return tuple(dict.fromkeys(names))


def followed_cell(answers: Answers, cell: str, renamings: Iterable[Renaming]) -> str:
    """A cell that no renaming touches stays as it was typed."""
    names = answers.cells.names(cell) or ()
    present = followed(names, renamings)
    return cell if present == tuple(dict.fromkeys(names)) else answers.cells.cell(present)


def within(answers: Answers, name: str) -> set[str]:
    """The class, and the classes that it is a parent of."""
    return {other for other in answers.classes if name in (other, *ancestors(other))}


def check_changeable(answers: Answers, name: str) -> None:
    affected, shares = within(answers, name), map(str, answers.settings.class_shares or ())
    if not affected:
        raise ScalecatError(f"There is no class {name!r} any more.")
    if affected & {answers.sample.other, *answers.respelt(list(shares))}:
        raise ScalecatError(f"{name!r} is named by --other or --class-shares. Change that flag, and start again.")
    if affected.intersection(answers.respelt(answers.in_sources)):
        raise ScalecatError(
            f"The sources have more labels {name!r} than this page holds. Start again with --rename OLD=NEW."
        )


def renaming_edits(answers: Answers, old: str, new: str) -> list[Edit]:
    """The sources are not ours to change, so their labels get rows in the labels file that overrule them."""
    values, cells = answers.history.values, answers.cells

    def renamed(names: Sequence[str]) -> str | None:
        names = answers.respelt(names)
        present = tuple(moved(name, old, new) for name in names)
        return cells.cell(present) if present != names else None

    edits = []
    for id, labelled in answers.sample.source_labels.items():
        if (id, labelled.text) not in values[LABELS] and (after := renamed(labelled.labels)):
            edits.append(Edit(LABELS, id, labelled.text, "", after))
    for sheet in (LABELS, AUDIT):
        for place, cell in values[sheet].items():
            if after := renamed(cells.names(cell) or ()):
                edits.append(Edit(sheet, *place, cell, after))
    for name in dict.fromkeys(name for name, _ in answers.described):
        before = values[RENAMED].get((name, ""), "")
        if (after := moved(before or name, old, new)) != (before or name):
            edits.append(Edit(RENAMED, name, "", before, "" if after == name else after))
    added = [name for name, _ in values[ADDED]]
    present = [moved(name, old, new) for name in added]
    edits += [Edit(ADDED, name, "", YES, "") for name in added if name not in present]
    edits += [Edit(ADDED, name, "", "", YES) for name in dict.fromkeys(present) if name not in added]
    return edits


class Undoing(NamedTuple):
    edits: list[Edit]
    renaming: Renaming | None
    left: list[str]  # the ids of the documents that keep what they were given later


def _reversed(answers: Answers, change: Change) -> list[Edit]:
    """The opposite of each edit whose place has not been changed or confirmed since, in today's class names."""
    history = answers.history
    seen = history.positions[change.id] + 1
    renamings = renamings_since(answers, seen)
    later = (other for other in history.since(seen) if other.kind != "undo" and other.renaming is None)
    answered = {edit[:3] for since in later for edit in since.edits}
    edits = []
    for edit in change.edits:
        before, after = edit.before, edit.after
        if edit.sheet in (LABELS, AUDIT):
            before, after = (followed_cell(answers, cell, renamings) for cell in (before, after))
        if edit[:3] not in answered and history.values[edit.sheet].get(edit.place, "") == after:
            edits.append(edit._replace(before=after, after=before))
    return edits


def _opposite(answers: Answers, change: Change, renaming: Renaming) -> Renaming:
    old, new, how = renaming
    for later in answers.history.since(answers.history.positions[change.id] + 1):
        names = later.renaming[:2] if later.renaming else ()
        if any(a in (b, *ancestors(b)) or b in ancestors(a) for a in names for b in (old, new)):
            raise Conflict(f"The class was changed again later. Take that back first: {later.what}.")
    if how == "split":
        return Renaming(new, old, "merge")
    return Renaming(new, old, "rename" if how == "rename" and old not in answers.classes else "split")


def undoing(answers: Answers, change: Change) -> Undoing:
    opposite = change.renaming and _opposite(answers, change, change.renaming)
    edits = _reversed(answers, change)
    if opposite and opposite.how != "split":  # the labels that were given since go along
        done = {edit[:3] for edit in edits}
        others = [edit for edit in renaming_edits(answers, opposite.old, opposite.new) if edit[:3] not in done]
        later = answers.history.since(answers.history.positions[change.id] + 1)
        given_since = {edit[:3] for since in later for edit in since.edits}
        if all(edit[:3] in given_since for edit in others if edit.sheet in ON_DOCUMENTS):
            return Undoing(edits + others, opposite, [])
        opposite = opposite._replace(how="split")  # the class had labels of its own before

    def documents(some: tuple[Edit, ...] | list[Edit]) -> set[tuple[str, str]]:
        return {edit.place for edit in some if edit.sheet in ON_DOCUMENTS}

    left = documents(change.edits) - documents(edits)
    is_as_before = all(answers.history.values[edit.sheet].get(edit.place, "") == edit.before for edit in change.edits)
    if (left and not documents(edits)) or not (edits or is_as_before):
        which = "The document was" if len(left) == 1 else "The documents were" if left else "The class was"
        raise Conflict(f"{which} changed again later, so nothing was taken back. History shows both changes.")
    # A class that other labels have come to use keeps its place among the numbered ones.
    reverted = {edit.place for edit in edits if edit.sheet == LABELS}
    cells = (cell for place, cell in answers.history.values[LABELS].items() if place not in reverted)
    if not opposite and any(edit.sheet == ADDED for edit in edits) and documents(edits):
        used = {name for cell in set(cells) for name in answers.cells.names(cell) or ()}
        edits = [edit for edit in edits if edit.sheet != ADDED or edit.after or edit.id not in used]
    return Undoing(edits, opposite, sorted(id for id, _ in left))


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

    def answer(self, maker: Maker, sheet: str, batch: Sequence[Answer]) -> None:
        """All of the answers, or none. One that only confirms a label is recorded too, so that no undo removes it."""
        answers = self.answers
        if not self._is_new(maker, (self.audit if sheet == AUDIT else answers.file).name):
            return
        renamings, known = renamings_since(answers, maker.seen), list(answers.classes)
        edits: list[Edit] = []
        present: dict[str, Sequence[str] | None] = {}
        chosen = None
        now: Sequence[str] | None
        for key, typed, expected, add in {answer.key: answer for answer in batch}.values():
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
            state = "has no label now" if now is None else f"is now labelled {in_words(now)}"
            sentence = f"The document {state}." if len(batch) == 1 else f"{len(present):,} of the documents changed."
            raise Conflict(f"{sentence} That was done in another tab or in the file.", present)
        new = [Edit(ADDED, name, "", "", YES) for name in known[len(answers.classes) :]]
        what = in_words(chosen) if len(batch) == 1 else f"{len(batch):,} documents: {in_words(chosen)}"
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
        labels = [*(labelled.labels for labelled in answers.labels.values()), *answers.audited.values()]
        if used := sum(name in names for names in labels):
            raise Conflict(f"{name!r} is in use: {used:,} of the labels and audit answers. Merge it, or change those.")
        edits = [
            self._set(ADDED, place, "") for place in self.history.values[ADDED] if name in answers.respelt(place[:1])
        ]
        described = {first for first, _ in answers.described if answers.classes_file.changes.present(first) == name}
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
        what = f"{'Did again' if verb == 'Took back' else 'Took back'}: {first.partition(KEPT)[0]}"
        what += KEPT + some_of(left) if left else ""
        self._commit(Change(maker.change, "undo", what, tuple(edits), maker.tab, id, renaming))
        self.passed_over.clear()
        if left and renaming:
            self.answers.file.announce(f"{what}.")
        return len(left)
