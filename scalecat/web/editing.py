"""The labels and classes in force, which are the sources' overruled by the page's files, and a person's changes.

A change applies only to what its maker saw, and only once. Taking it back never overwrites what was done afterwards.
"""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import xxhash

from scalecat.errors import ScalecatError
from scalecat.labels.classes import Classes, ancestors, moved, plain, some_of
from scalecat.labels.sheet import ClassChanges
from scalecat.sources.label_sets import NO_LABEL, joined, split_cell, stored_set
from scalecat.web.history import (
    ADDED,
    AUDIT,
    DELETED,
    LABELS,
    RENAMED,
    REVIEWED,
    SKIPPED,
    YES,
    BrokenFile,
    Change,
    Edit,
    History,
    Ledger,
    LedgerFile,
    NotSaved,
    Place,
    Renaming,
    Values,
)
from scalecat.web.labels_file import AuditSheet, LabelsFile
from scalecat.web.live import LiveModel
from scalecat.web.sample import Document, Labelled

LONGEST_NAME = 200
NONE_OF_THESE = "other"  # unless --other names it
ON_DOCUMENTS = (LABELS, AUDIT, SKIPPED)
KEPT = ". These documents keep their later label: "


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

    def stored(self, cell: str) -> str | None:
        names = self.names(cell)
        return None if names is None else stored_set(names) if self.multi_label else cell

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


class ClassesFile(LedgerFile):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.changes = ClassChanges([], {}, [])
        self.refresh()

    def _parse(self) -> None:
        try:
            self.changes = ClassChanges.parse(self.content, self.name)
        except ScalecatError as error:
            raise BrokenFile(str(error)) from None

    def values(self) -> dict[str, Values]:
        return {
            ADDED: {(name, ""): YES for name in self.changes.added},
            RENAMED: {(name, ""): new for name, new in self.changes.renamed.items()},
            DELETED: {(name, ""): YES for name in self.changes.deleted},
        }

    def write(self, edits: Sequence[Edit]) -> None:
        if not (mine := [edit for edit in edits if edit.sheet in (ADDED, RENAMED, DELETED)]):
            return
        self.refresh(trust_stamp=False)
        self._check_before(mine)
        values = self.values()
        for edit in mine:
            values[edit.sheet][edit.place] = edit.after
        added, renamed, deleted = (
            {name: value for (name, _), value in part.items() if value} for part in values.values()
        )
        # A new name stands where the old one stood, so that the classes keep their number keys.
        before = self.changes.added
        successors = dict(zip((n for n in before if n not in added), (n for n in added if n not in before)))
        in_order = dict.fromkeys([*(successors.get(name, name) for name in before), *added])
        content = {"added": [name for name in in_order if name in added], "renamed": renamed, "deleted": list(deleted)}
        self.replace(json.dumps(content, ensure_ascii=False, indent=2).encode())
        self._parse()
        self.version += 1


def check_one_label_each(file: LabelsFile, classes: Iterable[str]) -> None:
    """Refuse a file that was written with --multi-label. One of the known `classes` may have a bar in its name."""
    known = set(classes)
    parts = {cell: split_cell(cell) or [] for cell in {row.label for row in file.rows if row.label.strip()}}
    uses = Counter([*known, *(name for names in parts.values() for name in set(names))])
    for row in file.rows:
        names = parts.get(row.label, [])
        is_set = row.label == NO_LABEL or (len(names) > 1 and any(uses[name] > 1 for name in names))
        if is_set and row.label not in known:
            raise ScalecatError(
                f"{file.name} holds sets of labels, such as {row.label!r} for the id {row.id!r}. "
                "Start again with --multi-label."
            )


class Answers:
    """One thread changes this. Any may read `labels`, `classes` and the like, which are replaced and never altered.

    The page knows a document by a key. That is its id, unless the file has another text under the same id.
    """

    def __init__(
        self, live: LiveModel, history: History, file: LabelsFile, audit: AuditSheet, classes: ClassesFile, cells: Cells
    ) -> None:
        self.live, self.sample, self.settings = live, live.sample, live.sample.settings
        self.file, self.audit, self.classes_file, self.cells = file, audit, classes, cells
        self.history, self.ledger = history, Ledger(history, [file, audit, classes])
        self.other = NONE_OF_THESE if self.sample.other is None else self.sample.other
        self.described = list(self.sample.descriptions)  # as --classes has them
        self.labels: dict[str, Labelled] = {}  # the oldest first
        self.audited: dict[str, tuple[str, ...]] = {}  # the audit's answers, by id
        self.classes: list[str] = []
        self.skipped: dict[str, None] = {}
        self.reviewed: dict[str, None] = {}  # labelled twice, and so no longer suspect
        self.version = 0  # grows with each change that the model must learn
        self._outside: dict[str, Document] = {}  # the file's documents that the sample lacks
        self._spelt: Mapping[str, str] = {}
        self._followed = (-1, -1)
        self.sync()

    def document(self, key: str) -> Document:
        if (document := self.sample.document(key) or self._outside.get(key)) is None:
            raise ScalecatError(f"There is no document {key!r}. Reload the page.")
        return document

    def key(self, place: Place) -> str:
        id, text = place
        document = self.sample.document(id) or self._outside.get(id)
        if document is not None and document.text == text:
            return id
        key = f"{id}#{xxhash.xxh32_hexdigest(text.encode())}" if document is not None or not id else id
        self._outside[key] = Document(id, text)
        return key

    def sync(self, trust_stamp: bool = True) -> dict[str, BrokenFile | NotSaved]:
        """Take in outside edits. Returns why a file cannot be used, by its name."""
        problems = self.ledger.sync(trust_stamp)
        self.follow()
        return problems

    def follow(self) -> None:
        if self._followed == (now := (len(self.history.changes), self.file.version)):
            return
        labels = dict(self.sample.source_labels)
        for row in self.file.rows:
            if (names := self.cells.names(row.label)) is not None:
                labels.pop(key := self.key((row.id, row.text)), None)
                labels[key] = Labelled(row.text, names)
        changes = self.classes_file.changes
        described = [(name, text) for first, text in self.described if (name := changes.present(first))]
        fixed = [name for name, _ in described] + ([] if self.sample.other is None else [self.other])
        counts = Counter(name for labelled in labels.values() for name in labelled.labels)
        spelt = self._meant(counts, fixed)
        used = set(spelt.values())
        added = self._meant(changes.added, [*fixed, *used])
        added_classes = [added[name] for name in changes.added]
        self.classes = list(dict.fromkeys([*fixed, *sorted(used - set(added_classes)), *added_classes]))
        self._spelt = spelt | added
        if any(name != spelt[name] for name in counts):
            labels = {key: labelled._replace(labels=self.respelt(labelled.labels)) for key, labelled in labels.items()}
        if labels != self.labels or described != self.sample.descriptions or self.version == 0:
            self.sample.descriptions, self.sample.rename = described, self._renames()
            self.live.set_labels(labels)
            self.version += 1
        values = self.history.values
        self.audited = {id: self.respelt(self.cells.names(cell) or ()) for (id, _), cell in values[AUDIT].items()}
        self.skipped, self.reviewed = (dict.fromkeys(map(self.key, values[sheet])) for sheet in (SKIPPED, REVIEWED))
        self.labels, self._followed = labels, now

    def _renames(self) -> Mapping[str, str] | None:
        """--rename, and with --weak-labels also the page's renamings, since those files keep the old names."""
        renamings = (change.renaming for change in self.history.since(0)) if self.settings.weak_labels else ()
        on_page = {
            renaming.old: renaming.new for renaming in renamings if renaming and renaming.old not in self.classes
        }
        renames = {**(self.settings.rename or {}), **on_page}
        return Classes.renaming(renames).direct() if on_page else self.settings.rename

    def _meant(self, typed: Iterable[str], known: Sequence[str]) -> dict[str, str]:
        return Classes(known, self.settings.rename or {}).meant(typed)

    def respelt(self, names: Sequence[str]) -> tuple[str, ...]:
        """Each name as its class is spelt."""
        unseen = [name for name in names if name not in self._spelt]
        spelt = {**self._spelt, **self._meant(unseen, self.classes)} if unseen else self._spelt
        self._spelt = spelt
        return tuple(dict.fromkeys(spelt[name] for name in names))

    def named(self, typed: Sequence[str], known: list[str]) -> list[str]:
        """The classes that a person means. New ones are appended to `known`."""
        names = []
        for name in typed:
            if name not in known:
                name = self.cells.checked(name)
                name = self._meant([name], known)[name]
            if name not in known:
                known.append(name)
            names.append(name)
        return names


class Conflict(ScalecatError):
    """A change whose maker saw something else than what is there. `present` has the documents' labels now."""

    def __init__(self, sentence: str, present: Mapping[str, Sequence[str] | None] | None = None) -> None:
        super().__init__(sentence)
        self.present = present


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
    if affected.intersection(answers.respelt(answers.sample.partly_held)):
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
    def __init__(self, answers: Answers) -> None:
        self.answers, self.audit, self.history = answers, answers.audit, answers.history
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
